/* core/mw.h: binds and invalidates memory windows, as work requests ask.
 * Only the service does. */
#pragma once

#include "datapath/key.h"

struct mw_bind {
	uint64_t iova, length;
	uint32_t region_key, mw_key, new_key;
	uint32_t access;
};

enum mw_result {
	MW_DONE,
	MW_BUSY, /* the old key is still in use: repeat the call later */
	MW_REFUSED,
};

/* What the region must allow (C10-73, C10-74). */
static inline uint32_t mw_bind_needs(const struct mw_bind *bind)
{
	const bool writable = bind->access & (IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC);

	return IBV_ACCESS_MW_BIND | (writable ? IBV_ACCESS_LOCAL_WRITE : 0);
}

/* The worker must hold no key. */
enum mw_result mw_bind(struct executor *executor, const struct key_user *user,
		       const struct mw_bind *bind);
enum mw_result mw_invalidate_local(struct view *view, const struct key_user *user, uint32_t key);

/* For a send with invalidate. The caller holds the receiver of `user->qpn`, the only way into the
 * window, so nothing has to be waited for. False if the key may not be invalidated. */
RARE bool mw_invalidate_remote(struct view *view, const struct key_user *user, uint32_t key);
