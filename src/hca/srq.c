#include "hca/srq.h"

enum claim_result srq_claim(struct view *view, struct srq *srq, struct stage *stage,
			    struct recv_request *request)
{
	struct queue *queue = &srq->guarded.queue;
	void *ring = guarded_queue_lock(view, &srq->guarded);

	if (unlikely(!ring))
		return CLAIM_BUSY;
	/* A dead holder may have claimed one for us already. */
	if (stage_phase(stage) == PHASE_IDLE && queue_has_request(view, queue, ring)) {
		if (unlikely(!queue_format(view, queue)->read_recv(queue, ring, request))) {
			lock_release(&srq->guarded.lock);
			return CLAIM_BUSY;
		}
		guarded_queue_intend(view, &srq->guarded, stage, PHASE_CLAIMED);
		guarded_queue_advance(view, &srq->guarded, ring, stage);
		if (srq->limit && queue_count(view, queue, ring) < srq->limit) {
			srq->limit = 0;
			attention_raise_event(view, &srq->attention, IBV_EVENT_SRQ_LIMIT_REACHED);
		}
	}
	lock_release(&srq->guarded.lock);
	return stage_phase(stage) == PHASE_CLAIMED ? CLAIM_DONE : CLAIM_EMPTY;
}
