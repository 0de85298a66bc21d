/* datapath/lock.h: locks in shared memory that nobody sleeps on, and that no poster can keep.
 * The word is the holder's token. Once the service has relieved the holder, and finished what it
 * left, that token is stale and the lock counts as free.
 * The order is: sender, receiver, then a receive queue, a CQ or atomic stripes. */
#pragma once

#include "datapath/executor.h"

NOINLINE bool lock_take_contended(struct executor *executor, struct lock *lock);

/* It does not wait. A poster that is fenced may have found the lock by a stale reference. */
static inline bool lock_take_free(struct executor *executor, struct lock *lock)
{
	uint32_t free_word = 0;

	atomic_signal_fence(memory_order_seq_cst);
	return !executor_is_fenced(executor) &&
	       !atomic_load_explicit(&lock->is_reserved, memory_order_relaxed) &&
	       atomic_compare_exchange_strong(&lock->word, &free_word, executor->token);
}

/* Tries for some microseconds. If the service fails, it has the holder watched. */
static inline bool lock_take(struct executor *executor, struct lock *lock)
{
	return likely(lock_take_free(executor, lock)) || lock_take_contended(executor, lock);
}

/* For the service: posters leave the lock alone until it has had its turn. */
static inline void lock_reserve(struct lock *lock)
{
	atomic_store(&lock->is_reserved, true);
}

/* The same as lock_take, but the service's next try wins. */
static inline bool lock_take_fairly(struct executor *executor, struct lock *lock)
{
	if (likely(lock_take(executor, lock)))
		return true;
	if (executor->view->is_service)
		lock_reserve(lock);
	return false;
}

static inline void lock_release(struct executor *executor, struct lock *lock)
{
	executor_publish(executor, lock->word, 0);
}
