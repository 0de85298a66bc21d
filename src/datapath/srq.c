#include "datapath/srq.h"

#include "datapath/scratch.h"

inline void srq_finish_claim(struct worker *worker, struct queue *queue, void *ring,
			     struct stage *stage, uint32_t cursor)
{
	queue_set_cursor(worker, queue, ring, queue_after(queue, cursor));
	stage_set(worker, stage, PHASE_CLAIMED);
}

static enum claim_result claim_locked(struct worker *worker, struct srq *srq, void *ring,
				      struct stage *stage, struct recv_request *request)
{
	struct view *view = worker->view;
	struct queue *queue = &srq->guarded.queue;
	struct recv_request *copy = &actor_scratch(worker->actor)->receive;
	const uint32_t cursor = queue_cursor(queue);

	if (!queue_has_request(worker, queue, ring))
		return CLAIM_EMPTY;

	const bool reaches_limit =
		unlikely(srq->limit) && queue_count(worker, queue, ring) <= srq->limit;

	/* Events are the service's. To a fenced poster, the ring may no longer be the queue's. */
	if ((reaches_limit && !view->is_service) || worker_is_fenced(worker) ||
	    unlikely(!queue_format(view, queue)->read_recv(queue, ring, cursor, copy)))
		return CLAIM_BUSY;
	worker_copy(worker, request, copy,
		    offsetof(struct recv_request, sges) + copy->sge_count * sizeof(*copy->sges));
	if (!guarded_queue_begin(worker, &srq->guarded, stage, cursor))
		return CLAIM_BUSY;
	srq_finish_claim(worker, queue, ring, stage, cursor);
	guarded_queue_end(worker);
	if (reaches_limit) {
		srq->limit = 0;
		attention_raise_event(view, &srq->attention, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
	return CLAIM_DONE;
}

enum claim_result srq_claim(struct worker *worker, struct srq *srq, struct stage *stage,
			    struct recv_request *request)
{
	void *ring = guarded_queue_lock(worker, &srq->guarded);

	if (unlikely(!ring))
		return CLAIM_BUSY;

	const enum claim_result result = claim_locked(worker, srq, ring, stage, request);

	lock_release(worker, &srq->guarded.lock);
	return result;
}
