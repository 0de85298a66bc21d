#include "datapath/srq.h"

#include "datapath/scratch.h"

inline void srq_finish_claim(struct executor *executor, struct queue *queue, void *ring,
			     struct stage *stage, uint32_t cursor)
{
	queue_set_cursor(executor, queue, ring, queue_after(queue, cursor));
	stage_set(executor, stage, PHASE_CLAIMED);
}

static enum claim_result claim_locked(struct executor *executor, struct srq *srq, void *ring,
				      struct stage *stage, struct recv_request *request)
{
	struct view *view = executor->view;
	struct queue *queue = &srq->guarded.queue;
	struct recv_request *copy = &journal_scratch(executor->journal)->receive;
	const uint32_t cursor = queue_cursor(queue);

	if (!queue_has_request(executor, queue, ring))
		return CLAIM_EMPTY;

	const bool reaches_limit =
		unlikely(srq->limit) && queue_count(executor, queue, ring) <= srq->limit;

	/* Events are the service's. To a fenced poster, the ring may no longer be the queue's. */
	if ((reaches_limit && !view->is_service) || executor_is_fenced(executor) ||
	    unlikely(!queue_format(view, queue)->read_recv(queue, ring, cursor, copy)))
		return CLAIM_BUSY;
	executor_copy(executor, request, copy,
		      offsetof(struct recv_request, sges) + copy->sge_count * sizeof(*copy->sges));
	if (!guarded_queue_begin(executor, &srq->guarded, stage, cursor))
		return CLAIM_BUSY;
	srq_finish_claim(executor, queue, ring, stage, cursor);
	guarded_queue_end(executor);
	if (reaches_limit) {
		srq->limit = 0;
		service_request_event(view, &srq->service_flags, IBV_EVENT_SRQ_LIMIT_REACHED);
	}
	return CLAIM_DONE;
}

enum claim_result srq_claim(struct executor *executor, struct srq *srq, struct stage *stage,
			    struct recv_request *request)
{
	void *ring = guarded_queue_lock(executor, &srq->guarded);

	if (unlikely(!ring))
		return CLAIM_BUSY;

	const enum claim_result result = claim_locked(executor, srq, ring, stage, request);

	lock_release(executor, &srq->guarded.lock);
	return result;
}
