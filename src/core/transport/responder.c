#include "core/transport/responder.h"

#include "check/diagnosis/diagnosis.h"
#include "core/transport/intercept.h"
#include "core/violation.h"
#include "datapath/admission.h"
#include "datapath/operation.h"

/* A fault of the receive shows in its completion, and any other in an event. */
static const struct consequence {
	enum answer answer;
	enum ibv_event_type event;
	enum ibv_wc_status status;
} consequences[PLACEMENTS] = {
	[PLACEMENT_DONE] = { ANSWER_ACK },
	[PLACEMENT_BUSY] = { ANSWER_BUSY },
	[PLACEMENT_GONE] = { ANSWER_NONE },
	[PLACEMENT_DATA_FAULT] = { ANSWER_NONE },
	[PLACEMENT_NO_RECEIVE] = { ANSWER_NOT_READY },
	[PLACEMENT_MALFORMED] = { ANSWER_INVALID_REQUEST, IBV_EVENT_QP_REQ_ERR },
	[PLACEMENT_DISABLED] = { ANSWER_INVALID_REQUEST, IBV_EVENT_QP_REQ_ERR },
	[PLACEMENT_INVALID] = { ANSWER_INVALID_REQUEST, IBV_EVENT_QP_ACCESS_ERR },
	[PLACEMENT_BAD_KEY] = { ANSWER_ACCESS_ERROR, IBV_EVENT_QP_ACCESS_ERR },
	[PLACEMENT_RECEIVE_MALFORMED] = { ANSWER_OPERATION_ERROR, .status = IBV_WC_LOC_QP_OP_ERR },
	[PLACEMENT_RECEIVE_TOO_SHORT] = { ANSWER_INVALID_REQUEST, .status = IBV_WC_LOC_LEN_ERR },
	[PLACEMENT_RECEIVE_BAD_KEY] = { ANSWER_OPERATION_ERROR, .status = IBV_WC_LOC_PROT_ERR },
	[PLACEMENT_BAD_INVALIDATION] = { ANSWER_ACCESS_ERROR, .status = IBV_WC_LOC_ACCESS_ERR },
};

static void fail_receive(struct view *view, struct qp *qp, enum ibv_wc_status status)
{
	receiver_complete(view, qp, &(struct ibv_wc){ .status = status, .opcode = IBV_WC_RECV },
			  false);
}

/* Fails the claimed receive if that is what a rule has in store for it. */
static enum answer screen(struct view *view, struct qp *qp)
{
	const enum ibv_wc_status status =
		qp_is_screened(qp) ? screen_receive(view, qp) : IBV_WC_SUCCESS;

	if (status == IBV_WC_SUCCESS)
		return ANSWER_ACK;
	fail_receive(view, qp, status);
	switch (status) {
	case IBV_WC_LOC_LEN_ERR:
	case IBV_WC_REM_INV_REQ_ERR:
		return ANSWER_INVALID_REQUEST;
	case IBV_WC_LOC_ACCESS_ERR:
		return ANSWER_ACCESS_ERROR;
	case IBV_WC_WR_FLUSH_ERR:
		return ANSWER_NONE;
	default:
		return ANSWER_OPERATION_ERROR;
	}
}

static enum answer refuse(struct view *view, struct qp *qp, const struct inbound *inbound,
			  enum placement placement)
{
	const struct consequence *consequence = &consequences[placement];

	if (consequence->status) {
		diagnose_receive(view, qp, consequence->status,
				 (uint64_t)inbound->offset + inbound->length);
		fail_receive(view, qp, consequence->status);
	} else if (placement == PLACEMENT_NO_RECEIVE && qp->type == IBV_QPT_UC) {
		diagnose_no_receive(view, qp, NULL);
	} else if (inbound->repeated && consequence->event == IBV_EVENT_QP_ACCESS_ERR) {
		return placement == PLACEMENT_BAD_KEY ? consequence->answer : ANSWER_NONE;
	} else if (consequence->event) {
		diagnose_refusal(view, qp, inbound);
		/* A bad request ends a reliable connection (class C); UC only drops it (class D).
		 */
		if (qp_answers_itself(view, qp))
			attention_raise_event(view, &qp->attention, consequence->event);
		else if (qp->type == IBV_QPT_RC)
			qp_fail_with_event(view, qp, consequence->event);
	}
	return consequence->answer;
}

static enum answer finish_receive(struct view *view, struct qp *qp, const struct inbound *inbound)
{
	const struct remote_operation *remote = inbound->remote;
	const struct key_user user = qp_key_user(view, qp, 0);
	const struct ibv_wc wc = placement_completion(view, qp, inbound);
	const enum answer answer = screen(view, qp);

	if (answer != ANSWER_ACK)
		return answer;
	if (remote->operation == OP_SEND_INV &&
	    !window_invalidate_remote(view, &user, remote->immediate))
		return refuse(view, qp, inbound, PLACEMENT_BAD_INVALIDATION);
	receiver_complete(view, qp, &wc, remote->solicited);
	return ANSWER_ACK;
}

void responder_establish(struct view *view, struct qp *qp)
{
	qp->receiver.established = true;
	attention_raise_event(view, &qp->attention, IBV_EVENT_COMM_EST);
}

enum answer responder_execute(struct view *view, struct qp *qp, const struct inbound *inbound)
{
	if (responder_awaits_first(qp))
		responder_establish(view, qp);

	const enum placement placement = placement_execute(&view->worker, qp, inbound);

	worker_drop_keys(&view->worker, 0);
	if (unlikely(placement != PLACEMENT_DONE))
		return refuse(view, qp, inbound, placement);
	return inbound->last && operation_rules[inbound->remote->operation].takes_receive
		       ? finish_receive(view, qp, inbound)
		       : ANSWER_ACK;
}

static bool has_right_keys(struct view *view, struct qp *qp, uint8_t port,
			   const struct datagram *datagram)
{
	const struct packet_source source = { datagram->slid, datagram->source_qpn, datagram->sl };
	const enum admission admission = admission_at_port(view, qp, port, datagram->pkey);

	if (likely(admission == ADMISSION_GRANTED && datagram->qkey == qp->attr.qkey))
		return true;
	if (admission == ADMISSION_REFUSED)
		return false;
	diagnose_packet_keys(view, qp, datagram);
	if (admission == ADMISSION_WRONG_PARTITION)
		violation_record(view, qp, PARTITION_KEY, datagram->pkey, source);
	else
		violation_record(view, qp, QUEUE_KEY, datagram->qkey, source);
	return false;
}

static void finish_datagram(struct view *view, struct qp *qp, const struct datagram *datagram,
			    enum placement placement)
{
	if (placement == PLACEMENT_DONE && screen(view, qp) == ANSWER_ACK) {
		const struct ibv_wc wc = datagram_completion(view, qp, datagram);

		receiver_complete(view, qp, &wc, datagram->remote->solicited);
	} else if (placement == PLACEMENT_NO_RECEIVE) {
		diagnose_no_receive(view, qp, datagram);
	} else if (placement == PLACEMENT_RECEIVE_TOO_SHORT) {
		/* As in Linux's rxe, the queue pair goes on. Its own receive waits for the next
		 * datagram (class D), but an SRQ's cannot be put back, and fails (class E). */
		diagnose_short_receive(view, qp, datagram);
		if (qp->shares_queue)
			fail_receive(view, qp, IBV_WC_REM_INV_REQ_ERR);
	} else if (consequences[placement].status) {
		refuse(view, qp, &(struct inbound){ .length = GRH_BYTES + datagram->length },
		       placement);
	}
}

bool responder_take_datagram(struct view *view, struct qp *qp, uint8_t port,
			     const struct datagram *datagram, const struct span *data)
{
	struct worker *worker = &view->worker;
	enum placement placement = PLACEMENT_DONE;

	if (receiver_lock(worker, qp, qp->number) != RECEIVER_LOCKED)
		return false;
	if (has_right_keys(view, qp, port, datagram)) {
		placement = datagram_place(worker, qp, datagram, data);
		worker_drop_keys(worker, 0);
		finish_datagram(view, qp, datagram, placement);
	}
	receiver_unlock(worker, qp);
	return placement != PLACEMENT_BUSY;
}
