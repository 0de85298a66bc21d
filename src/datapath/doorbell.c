#include "datapath/doorbell.h"

#include "datapath/direct.h"

/* The most that a poster copies under one hold of the peer's lock and keys. */
#define STEP_BYTES (UINT32_C(1) << 20)
#define MOST_TRIES 2 /* the first may lack a descriptor */

static bool is_ours(const struct qp *qp)
{
	return atomic_load_explicit(&qp->sender.owner, memory_order_relaxed) == OWNER_POSTERS;
}

static bool may_send(const struct qp *qp)
{
	return qp_state(qp) == IBV_QPS_RTS && is_ours(qp) && !qp_is_intercepted(qp) &&
	       !qp->sender.awaited_slot && !qp->watch.held_until_ns && !qp->sender.lock.is_reserved;
}

/* False if something is left for the service. */
static bool drain(struct executor *executor, struct qp *qp)
{
	struct queue *queue = &qp->sender.queue;
	void *ring = queue_ring(executor, queue);

	/* The budget keeps other threads' posts from holding this one for ever. */
	for (uint32_t budget = queue->mask + 2; budget; budget -= !qp->sender.placed) {
		if (unlikely(!ring || !may_send(qp) ||
			     stage_phase(&qp->sender.pending.stage) != PHASE_IDLE))
			return false;
		if (!queue_has_request(executor, queue, ring))
			return true;
		if (unlikely(direct_send(executor, qp, ring, STEP_BYTES) != DIRECT_ADVANCED))
			return false;
	}
	/* What is left was posted since, so a polled doorbell has changed and will ring again,
	 * unless its 16 bits can have come full circle. */
	return queue_is_polled(queue) && queue->mask < INT16_MAX;
}

/* Another poster soon lets go, but the service would go on with our requests anyway. */
static bool lock_sender(struct executor *executor, struct lock *lock)
{
	if (likely(lock_take_free(executor, lock)))
		return true;

	const uint32_t holder = atomic_load(&lock->word);

	return (!holder || holder % JOURNAL_SLOTS != SERVICE_SLOT) &&
	       lock_take_contended(executor, lock);
}

static bool run_queue(struct executor *executor, struct qp *qp)
{
	if (unlikely(!lock_sender(executor, &qp->sender.lock)))
		return false;

	/* Once the service has gone, nobody else may be left to flush. */
	const bool is_done = drain(executor, qp) ||
			     (executor->view->root->is_abandoned && sender_flush(executor, qp));

	lock_release(executor, &qp->sender.lock);
	return is_done;
}

/* As calls, the thirty small functions below a doorbell would cost a third of its time. */
__attribute__((flatten)) void doorbell_ring(struct view *view, struct qp *qp)
{
	struct executor executor;
	bool is_done = false;

	if (unlikely(!is_ours(qp))) {
		/* This pairs with the service's fence, between ceasing to watch and its last look.
		 */
		atomic_thread_fence(memory_order_seq_cst);
		is_done = atomic_load(&qp->sender.owner) == OWNER_SERVICE_WATCHING;
	} else if (likely(executor_begin(&executor, view))) {
		executor.journal->qp = arena_ref(&view->arena, qp);
		for (uint32_t tries = MOST_TRIES; !is_done && tries; tries--) {
			is_done = run_queue(&executor, qp);
			if (likely(!executor.wish.id) || !peer_cache_fetch_wish(&executor))
				break;
		}
		executor_end(&executor);
	}
	if (unlikely(!is_done))
		service_request_post(view, &qp->service_flags);
}
