/* preload/bare_lock.h: a lock and a signal mask for code that libc's memory calls reach.
 * It also runs as a thread ends, when a sanitizer's pthread_mutex_lock would crash. */
#pragma once

#include "preload/signals.h"

#include <linux/futex.h>
#include <stdatomic.h>

/* Zeros are a free one. */
struct bare_lock {
	_Atomic uint32_t state;
};

enum {
	BARE_LOCK_FREE,
	BARE_LOCK_HELD,
	BARE_LOCK_WANTED
};

static inline void bare_lock_take(struct bare_lock *lock)
{
	if (atomic_compare_exchange_strong(&lock->state, &(uint32_t){ BARE_LOCK_FREE },
					   BARE_LOCK_HELD))
		return;
	while (atomic_exchange(&lock->state, BARE_LOCK_WANTED) != BARE_LOCK_FREE)
		sys_trap(SYS_futex, (long)&lock->state, FUTEX_WAIT_PRIVATE, BARE_LOCK_WANTED, 0, 0,
			 0);
}

static inline void bare_lock_release(struct bare_lock *lock)
{
	if (atomic_exchange(&lock->state, BARE_LOCK_FREE) == BARE_LOCK_WANTED)
		sys_trap(SYS_futex, (long)&lock->state, FUTEX_WAKE_PRIVATE, 1, 0, 0, 0);
}

/* Blocks signals first, since a handler may want the lock. Returns the mask as it was. */
static inline uint64_t bare_lock_enter(struct bare_lock *lock)
{
	const uint64_t mask = signals_defer();

	bare_lock_take(lock);
	return mask;
}

static inline void bare_lock_leave(struct bare_lock *lock, uint64_t mask)
{
	bare_lock_release(lock);
	signals_restore(mask);
}
