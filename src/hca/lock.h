/* hca/lock.h: locks in shared memory that nobody sleeps on and that outlive a killed holder.
 * The word names the holding process. Once the service has seen that process die, the next taker
 * inherits the lock. The order is: sender, receiver, then a receive queue, CQ, window or stripe. */
#pragma once

#include "hca/view.h"

/* Set by lock_take_or_ask: the holder is asked to do the asker's work. */
#define LOCK_ASKED (UINT32_C(1) << 31)

enum lock_result {
	LOCK_BUSY,
	LOCK_TAKEN,
	LOCK_INHERITED
};

RARE enum lock_result lock_take_contended(struct view *view, struct lock *lock);
RARE enum lock_result lock_ask_contended(struct view *view, struct lock *lock);

static inline bool lock_take_free(struct view *view, struct lock *lock)
{
	uint32_t free_word = 0;

	return atomic_compare_exchange_strong(&lock->word, &free_word, view->self);
}

/* Tries for some microseconds. */
static inline enum lock_result lock_take(struct view *view, struct lock *lock)
{
	return likely(lock_take_free(view, lock)) ? LOCK_TAKEN : lock_take_contended(view, lock);
}

static inline void lock_release(struct lock *lock)
{
	atomic_store_explicit(&lock->word, 0, memory_order_release);
}

/* For one who cannot finish what it has inherited: the next taker inherits in turn. */
static inline void lock_abandon(struct lock *lock)
{
	const uint32_t never_alive = ROOT_MAX_EXPORTS;

	atomic_store_explicit(&lock->word, never_alive, memory_order_release);
}

/* Does not wait: after LOCK_BUSY, the holder's lock_release_asked returns true. */
static inline enum lock_result lock_take_or_ask(struct view *view, struct lock *lock)
{
	return likely(lock_take_free(view, lock)) ? LOCK_TAKEN : lock_ask_contended(view, lock);
}

static inline bool lock_release_asked(struct lock *lock)
{
	return atomic_exchange(&lock->word, 0) & LOCK_ASKED;
}

/* How many times to look at something busy before giving up. The service comes back by timer. */
static inline uint32_t view_patience(const struct view *view)
{
	return view->is_service ? 64 : 1024;
}
