/* datapath/executor.h: a thread while it executes work requests: a poster, or the service.
 * A poster can be stopped at any instruction, so it changes what others see only through these
 * functions. Once its fence is raised they do nothing, and it runs on to its end without effect.
 * What it reads from then on may be stale, so it must not trust that to be consistent. */
#pragma once

#include "datapath/view.h"

/* False if this thread has no fence, or every slot is taken. The service has a worker of its own.
 */
bool worker_begin(struct worker *worker, struct view *view);
void worker_end(struct worker *worker);
/* Makes `view->worker`, for the service and its guardian. */
void worker_begin_service(struct view *view);

static ALWAYS_INLINE bool worker_is_fenced(const struct worker *worker)
{
	return fence_is_raised(worker->fenced.fence);
}

/* The service finishes the step that the poster is in. */
static inline void worker_give_up(struct worker *worker)
{
	atomic_store(&worker->actor->fence.is_raised, true);
}

/* Stores into a scalar in shared memory. False behind a raised fence. */
#define worker_set(worker, place, value)                                                           \
	fenced_store((worker)->fenced, &(place), (uint64_t)(value), sizeof(place))
/* The same, and whoever sees the value sees all earlier stores too. */
#define worker_publish(worker, place, value)                                                       \
	(atomic_thread_fence(memory_order_release), worker_set(worker, place, value))
#define worker_copy(worker, to, from, length) fenced_copy((worker)->fenced, to, from, length)

/* Comes before each request, and each part of a long one. */
static inline void worker_step(struct worker *worker)
{
	struct actor *actor = worker->actor;
	const uint32_t steps = atomic_load_explicit(&actor->steps, memory_order_relaxed);

	actor->fence.patience = FENCE_PATIENCE;
	atomic_store_explicit(&actor->steps, steps + 1, memory_order_relaxed);
	atomic_store_explicit(&actor->widenings, atomic_load(&worker->view->root->widenings),
			      memory_order_relaxed);
}

/* Makes a system call that copies `actor->call`, whose first address is still to be set to `first`.
 * Returns what the call does, or -errno; -EFAULT behind a raised fence. */
long worker_call(struct worker *worker, void *first, long number, long target, unsigned long count,
		 uint64_t fourth, unsigned long fifth);

/* Announce first, check the key afterwards: whoever retires it does the reverse. */
static inline void worker_hold_key(struct worker *worker, shm_ref entry)
{
	atomic_store(&worker->actor->keys[worker->key_count++], entry);
}

/* Lets go of all but the first `keep` keys. Behind a raised fence they stay, for the service. */
static inline void worker_drop_keys(struct worker *worker, uint32_t keep)
{
	while (worker->key_count > keep) {
		worker->key_count--;
		worker_publish(worker, worker->actor->keys[worker->key_count], 0);
	}
}

/* For the service. A poster that keeps it waiting is soon relieved, so call these again. */
bool workers_hold_key(struct view *view, shm_ref entry);
/* Whether a poster still uses memory in a step that began before the last widening. */
bool workers_lag(struct view *view);

/* Whether another thread of this process has a slot. */
bool worker_has_siblings(const struct worker *worker);
