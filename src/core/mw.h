/* core/mw.h: binds and invalidates memory windows, as work requests ask.
 * Only the service does. */
#pragma once

#include "datapath/key.h"

struct window_bind {
	uint64_t iova, length;
	uint32_t region_key, window_key, new_key;
	uint32_t access;
};

enum window_result {
	WINDOW_DONE,
	WINDOW_BUSY, /* the old key is still in use: repeat the call later */
	WINDOW_REFUSED,
};

/* What the region must allow (C10-73, C10-74). */
static inline uint32_t window_bind_needs(const struct window_bind *bind)
{
	const bool writable = bind->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);

	return IBV_ACCESS_MW_BIND | (writable ? IBV_ACCESS_LOCAL_WRITE : 0);
}

/* The worker must hold no key. */
enum window_result window_bind(struct worker *worker, const struct key_user *user,
			       const struct window_bind *bind);
enum window_result window_invalidate_local(struct view *view, const struct key_user *user,
					   uint32_t key);

/* For a send with invalidate. The caller holds the receiver of `user->qpn`, the only way into the
 * window, so nothing has to be waited for. False if the key may not be invalidated. */
RARE bool window_invalidate_remote(struct view *view, const struct key_user *user, uint32_t key);
