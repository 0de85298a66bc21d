#include "hca/qp.h"

#include "base/clock.h"

static const enum ibv_wc_opcode completion_opcodes[OPERATIONS] = {
	[OP_SEND] = IBV_WC_SEND,
	[OP_SEND_IMM] = IBV_WC_SEND,
	[OP_SEND_INV] = IBV_WC_SEND,
	[OP_WRITE] = IBV_WC_RDMA_WRITE,
	[OP_WRITE_IMM] = IBV_WC_RDMA_WRITE,
	[OP_READ] = IBV_WC_RDMA_READ,
	[OP_COMPARE_SWAP] = IBV_WC_COMP_SWAP,
	[OP_FETCH_ADD] = IBV_WC_FETCH_ADD,
	[OP_ATOMIC_WRITE] = IBV_WC_ATOMIC_WRITE,
	[OP_BIND] = IBV_WC_BIND_MW,
	[OP_LOCAL_INV] = IBV_WC_LOCAL_INV,
};

bool qp_paused(const struct view *view, const struct qp *qp)
{
	const uint64_t until_ns = atomic_load_explicit(&qp->paused_until_ns, memory_order_relaxed);

	return unlikely(until_ns) && !view->is_service && clock_now_ns() < until_ns;
}

void qp_set_active(struct view *view, struct qp *qp, bool active)
{
	const uint32_t index = qp->attention.notice.number;
	_Atomic uint64_t *word = &qp_hca(view, qp)->active_qps[index / 64];
	const uint64_t bit = UINT64_C(1) << index % 64;

	/* The bit comes first, in case this process is killed in between. */
	if (active)
		atomic_fetch_or(word, bit);
	else
		atomic_fetch_and(word, ~bit);
	atomic_store(&qp->active, active);
}

void qp_count_incident(struct view *view, const struct qp *qp, enum port_incident incident)
{
	atomic_fetch_add(&qp_port(view, qp)->incidents[incident], 1);
}

void qp_count_retransmission(struct view *view, struct qp *qp)
{
	qp->retransmissions++;
	qp_count_incident(view, qp, INCIDENT_RETRANSMISSION);
}

RARE static void count_error(struct view *view, struct qp *qp)
{
	qp->errors++;
	if (qp->attr.port_num)
		qp_count_incident(view, qp, INCIDENT_QP_ERROR);
}

/* A flush only follows from an error. */
RARE static void count_failure(struct view *view, struct qp *qp, enum ibv_wc_status status)
{
	if (status != IBV_WC_WR_FLUSH_ERR)
		count_error(view, qp);
}

bool qp_fail(struct view *view, struct qp *qp)
{
	if (atomic_exchange(&qp->state, IBV_QPS_ERR) == IBV_QPS_ERR)
		return false;
	attention_request(view, &qp->attention);
	return true;
}

void qp_fail_with_event(struct view *view, struct qp *qp, enum ibv_event_type event)
{
	if (atomic_exchange(&qp->state, IBV_QPS_ERR) == IBV_QPS_ERR)
		return;
	count_error(view, qp);
	attention_raise_event(view, &qp->attention, event);
}

bool sender_lock(struct view *view, struct qp *qp)
{
	const enum lock_result lock = lock_take(view, &qp->sender.lock);

	if (lock == LOCK_INHERITED && qp_state(qp) != IBV_QPS_RESET)
		qp_fail_with_event(view, qp, IBV_EVENT_QP_FATAL);
	return lock != LOCK_BUSY;
}

void sender_unlock(struct view *view, struct qp *qp)
{
	if (lock_release_asked(&qp->sender.lock))
		attention_request(view, &qp->attention);
}

static inline bool settle(struct view *view, struct qp *qp, shm_ref cq,
			  struct pending_completion *pending)
{
	if (stage_phase(&pending->stage) != PHASE_COMPLETED)
		return true;

	const enum cq_result result = cq_add(view, arena_at(&view->arena, cq), pending);

	if (unlikely(result == CQ_OVERRUN))
		qp_fail_with_event(view, qp, IBV_EVENT_QP_FATAL);
	else if (unlikely(result == CQ_BUSY))
		attention_request(view, &qp->attention);
	return result != CQ_BUSY;
}

bool sender_settle(struct view *view, struct qp *qp)
{
	return settle(view, qp, qp->send_cq, &qp->sender.pending);
}

bool receiver_settle(struct view *view, struct qp *qp)
{
	return settle(view, qp, qp->recv_cq, &qp->receiver.pending);
}

/* On the unreliable services a failed send stops only the send queue (C10-39). */
static void sender_fail(struct view *view, struct qp *qp, enum ibv_wc_status status)
{
	enum ibv_qp_state state = qp_state(qp);

	count_failure(view, qp, status);
	if (qp->type == IBV_QPT_RC)
		qp_fail(view, qp);
	else if (state != IBV_QPS_ERR)
		atomic_compare_exchange_strong(&qp->state, &state, IBV_QPS_SQE);
}

void sender_complete(struct view *view, struct qp *qp, void *ring,
		     const struct send_request *request, enum ibv_wc_status status)
{
	struct qp_sender *sender = &qp->sender;

	/* Whoever sees the completion must find the slot free and the state changed. */
	queue_advance(view, &sender->queue, ring);
	sender->attempt = (struct attempt){ 0 };
	if (unlikely(status != IBV_WC_SUCCESS))
		sender_fail(view, qp, status);
	else if (!request->signaled && !qp->signal_all)
		return;
	sender->pending.wc = (struct ibv_wc){
		.wr_id = request->wr_id,
		.status = status,
		.opcode = completion_opcodes[request->remote.operation],
		.byte_len = status == IBV_WC_SUCCESS ? (uint32_t)request->length : 0,
		.qp_num = qp->number,
	};
	stage_set(&sender->pending.stage, PHASE_COMPLETED);
	sender_settle(view, qp);
}

bool sender_flush(struct view *view, struct qp *qp)
{
	if (qp->xrc == XRC_TARGET)
		return true;

	struct queue *queue = &qp->sender.queue;
	void *ring = queue_ring(view, queue);
	struct send_request request;

	for (uint32_t left = queue->mask + 1; ring && left && sender_settle(view, qp); left--) {
		if (!queue_has_request(view, queue, ring))
			return true;
		sender_read(view, qp, ring, queue_cursor(queue), &request);
		sender_complete(view, qp, ring, &request, IBV_WC_WR_FLUSH_ERR);
	}
	return false;
}

enum receiver_access receiver_lock(struct view *view, struct qp *qp, uint32_t qpn)
{
	if (qp_paused(view, qp) || lock_take(view, &qp->receiver.lock) == LOCK_BUSY)
		return RECEIVER_BUSY;

	const bool gone = atomic_load_explicit(&qp->number, memory_order_acquire) != qpn;

	if (likely(!gone && receiver_settle(view, qp)))
		return RECEIVER_LOCKED;
	lock_release(&qp->receiver.lock);
	return gone ? RECEIVER_GONE : RECEIVER_BUSY;
}

enum claim_result receiver_claim(struct view *view, struct qp *qp)
{
	struct qp_receiver *receiver = &qp->receiver;

	if (stage_phase(&receiver->pending.stage) == PHASE_CLAIMED)
		return CLAIM_DONE;
	return srq_claim(view, arena_at(&view->arena, qp->srq), &receiver->pending.stage,
			 &receiver->request);
}

void receiver_complete(struct view *view, struct qp *qp, const struct ibv_wc *wc, bool solicited)
{
	struct pending_completion *pending = &qp->receiver.pending;

	pending->wc = *wc;
	pending->wc.wr_id = qp->receiver.request.wr_id;
	pending->wc.qp_num = qp->number;
	pending->solicited = solicited;
	/* A provider needs to know which SRQ's request has completed. */
	if (unlikely(qp->xrc))
		pending->wc.src_qp =
			((struct srq *)arena_at(&view->arena, qp->srq))->attention.notice.number;
	if (unlikely(wc->status != IBV_WC_SUCCESS)) {
		pending->wc.opcode |= IBV_WC_RECV;
		count_failure(view, qp, wc->status);
		/* A bad datagram is the sender's fault, and costs only the receive. */
		if (qp->type != IBV_QPT_UD || wc->status != IBV_WC_REM_INV_REQ_ERR)
			qp_fail(view, qp);
	}
	stage_set(&pending->stage, PHASE_COMPLETED);
	receiver_settle(view, qp);
}

/* An SRQ's requests stay where they are, for its other queue pairs. */
static enum claim_result claim_to_flush(struct view *view, struct qp *qp)
{
	struct srq *srq = arena_at(&view->arena, qp->srq);

	if (!qp->srq)
		return CLAIM_EMPTY;
	if (!qp->shares_queue)
		return receiver_claim(view, qp);
	/* Taking the lock brings to light a request that a killed poster had claimed. */
	if (!guarded_queue_lock(view, &srq->guarded))
		return CLAIM_BUSY;
	lock_release(&srq->guarded.lock);
	return stage_phase(&qp->receiver.pending.stage) == PHASE_CLAIMED ? CLAIM_DONE : CLAIM_EMPTY;
}

bool receiver_flush(struct view *view, struct qp *qp)
{
	static const struct ibv_wc flushed = { .status = IBV_WC_WR_FLUSH_ERR,
					       .opcode = IBV_WC_RECV };
	enum claim_result claim = CLAIM_DONE;

	for (uint32_t left = HCA_MAX_WR + 2; claim == CLAIM_DONE; left--) {
		claim = left && receiver_settle(view, qp) ? claim_to_flush(view, qp) : CLAIM_BUSY;
		if (claim == CLAIM_DONE)
			receiver_complete(view, qp, &flushed, false);
	}
	if (claim == CLAIM_EMPTY && qp->shares_queue && !qp->receiver.last_wqe_reported) {
		qp->receiver.last_wqe_reported = true;
		attention_raise_event(view, &qp->attention, IBV_EVENT_QP_LAST_WQE_REACHED);
	}
	return claim == CLAIM_EMPTY;
}
