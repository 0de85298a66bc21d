/* datapath/executor.h: a thread while it executes work requests: a poster, or the service.
 * A poster can be stopped at any instruction, so it changes what others see only through these
 * functions. Once its fence is raised they do nothing, and it runs on to its end without effect.
 * What it reads from then on may be stale, so it must not trust that to be consistent. */
#pragma once

#include "datapath/view.h"

struct mmsghdr;

/* Returns false if this thread has no fence, or every slot is taken. The service has an executor of
 * its own.
 */
bool executor_begin(struct executor *executor, struct view *view);
/* The same, for a poster at that queue pair's doorbell. */
bool executor_begin_on(struct executor *executor, struct view *view, shm_ref qp);
void executor_end(struct executor *executor);
/* Makes `view->executor`, for the service and its guardian. */
void executor_begin_service(struct view *view);

static ALWAYS_INLINE bool executor_is_fenced(const struct executor *executor)
{
	return fence_is_raised(executor->fenced.fence);
}

/* The service finishes the step that the poster is in. */
static inline void executor_give_up(struct executor *executor)
{
	atomic_store(&executor->journal->fence.is_raised, true);
}

/* Stores into a scalar in shared memory. False behind a raised fence. */
#define executor_set(executor, place, value)                                                       \
	fenced_store((executor)->fenced, &(place), (uint64_t)(value), sizeof(place))
/* The same, and whoever sees the value sees all earlier stores too. */
#define executor_publish(executor, place, value)                                                   \
	(atomic_thread_fence(memory_order_release), executor_set(executor, place, value))
#define executor_copy(executor, to, from, length) fenced_copy((executor)->fenced, to, from, length)

/* A poster shows progress before each request, and each part of a long one. */
static inline void executor_step(struct executor *executor)
{
	struct journal *journal = executor->journal;
	const uint32_t steps = atomic_load_explicit(&journal->steps, memory_order_relaxed);

	journal->fence.patience = FENCE_PATIENCE;
	atomic_store_explicit(&journal->steps, steps + 1, memory_order_relaxed);
	atomic_store_explicit(&journal->widenings, atomic_load(&executor->view->root->widenings),
			      memory_order_relaxed);
}

/* Makes a system call that copies `journal->call`, whose first address is still to be set to
 * `first`. Returns what the call does, or -errno; -EFAULT behind a raised fence. */
long executor_call(struct executor *executor, void *first, long number, long target,
		   unsigned long count, uint64_t fourth, unsigned long fifth);

/* The same for sendmmsg or recvmmsg, whose first message has `journal->call` as its pieces. */
long executor_call_messages(struct executor *executor, void *first, long number, int fd,
			    struct mmsghdr *messages, uint32_t count);

/* Announce first, check the key afterwards: whoever retires it does the reverse. */
static inline void executor_hold_key(struct executor *executor, shm_ref entry)
{
	_Atomic shm_ref *next = &executor->journal->keys[executor->key_count];

	/* The writes of a list mostly repeat a pair of keys, and this store is a full barrier. */
	if (executor->key_count >= 2 && (next[-1] == entry || next[-2] == entry))
		return;
	executor->key_count++;
	atomic_store_explicit(next + 1, 0, memory_order_relaxed);
	atomic_store(next, entry);
}

/* The same, but the key stays for the slot's next poster, whose claim is barrier enough. */
static inline void executor_keep_key(struct executor *executor, enum kept_key which, shm_ref entry)
{
	_Atomic shm_ref *kept = &executor->journal->kept_keys[which];

	if (unlikely(atomic_load_explicit(kept, memory_order_relaxed) != entry))
		atomic_store(kept, entry);
}

/* A key that was kept through other work could keep its region from being deregistered. */
static inline void executor_drop_kept_keys(struct executor *executor)
{
	for (enum kept_key which = 0; which < KEPT_KEYS; which++)
		if (atomic_load_explicit(&executor->journal->kept_keys[which],
					 memory_order_relaxed))
			executor_publish(executor, executor->journal->kept_keys[which], 0);
}

/* Lets go of all but the first `keep` keys. Behind a raised fence they stay, for the service. */
static inline void executor_drop_keys(struct executor *executor, uint32_t keep)
{
	if (executor->key_count > keep) {
		executor->key_count = keep;
		executor_publish(executor, executor->journal->keys[keep], 0);
	}
}

/* The service asks these again later: a poster that keeps it waiting is soon relieved. */
bool executors_hold_key(struct view *view, shm_ref entry);
/* Whether a poster still uses memory in a step that began before the last widening. */
bool executors_lag(struct view *view);

/* Whether any thread of this process is in the middle of a post. */
RARE bool executors_are_at_work(const struct view *view);

/* Locks in shared memory that nobody sleeps on, and that no poster can keep.
 * The word is the holder's token. Once the service has relieved the holder, and finished what it
 * left, that token is stale and the lock counts as free.
 * The order is: a wire's inlet, sender, receiver, then a receive queue, a CQ or atomic stripes.
 *
 * A lock can be biased to the doorbells of one queue pair in one slot. Their poster claims the slot
 * and then looks at the word, and anyone else takes the word and then looks at the slot. So one of
 * them sees the other, and the claim is that poster's only locked instruction. It holds the lock
 * until it leaves the slot. */

/* The slot of the executor that holds the lock, or that last did. */
uint32_t lock_holder(const struct lock *lock);
/* The executor has taken the word of a biased lock. It loses that again, and gets false, if the
 * lock's poster may be at work. */
bool lock_end_bias(struct executor *executor, struct lock *lock);

static inline bool lock_swap(struct executor *executor, struct lock *lock, uint32_t word)
{
	return atomic_compare_exchange_strong(&lock->word, &word, executor->token) &&
	       (likely(!atomic_load(&lock->bias)) || lock_end_bias(executor, lock));
}

/* Spares the next doorbells of this queue pair the taking of a lock that the executor holds. */
static inline void lock_set_bias(struct executor *executor, struct lock *lock)
{
	if (unlikely(executor->bias != atomic_load_explicit(&lock->bias, memory_order_relaxed)))
		executor_set(executor, lock->bias, executor->bias);
}

/* For an executor that holds no lock yet. While its slot is taken, the locks that are biased to
 * that would count as held. */
static inline void executor_drop_bias(struct executor *executor)
{
	if (atomic_load_explicit(&executor->journal->usual_qp, memory_order_relaxed))
		executor_publish(executor, executor->journal->usual_qp, 0);
}

/* Looks once, and takes a lock that is free or whose holder has been relieved. */
bool lock_try(struct executor *executor, struct lock *lock);
NOINLINE bool lock_take_contended(struct executor *executor, struct lock *lock, bool fairly);

/* It does not wait. A poster that is fenced may have found the lock by a stale reference. */
static inline bool lock_take_free(struct executor *executor, struct lock *lock)
{
	atomic_signal_fence(memory_order_seq_cst);
	if (executor_is_fenced(executor) ||
	    unlikely(atomic_load_explicit(&lock->is_reserved, memory_order_relaxed)))
		return false;
	return (executor->bias && !atomic_load(&lock->word) &&
		atomic_load(&lock->bias) == executor->bias) ||
	       lock_swap(executor, lock, 0);
}

/* Tries for some microseconds. If the service fails, it has the holder watched. */
static inline bool lock_take(struct executor *executor, struct lock *lock)
{
	return likely(lock_take_free(executor, lock)) || lock_take_contended(executor, lock, false);
}

/* Posters leave a reserved lock alone until the service has had its turn. */
static inline void lock_reserve(struct lock *lock)
{
	atomic_store(&lock->is_reserved, true);
}

/* The same as lock_take, but the service's next try wins. */
static inline bool lock_take_fairly(struct executor *executor, struct lock *lock)
{
	return likely(lock_take_free(executor, lock)) || lock_take_contended(executor, lock, true);
}

static inline void lock_release(struct executor *executor, struct lock *lock)
{
	if (atomic_load_explicit(&lock->word, memory_order_relaxed) == executor->token)
		executor_publish(executor, lock->word, 0);
}
