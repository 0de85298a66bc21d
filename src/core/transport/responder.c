#include "core/transport/responder.h"

#include "check/diagnosis/diagnosis.h"
#include "core/transport/intercept.h"
#include "core/violation.h"
#include "datapath/admission.h"
#include "datapath/operation.h"

/* A fault of the receive shows in its completion, and any other in an event. */
static const struct consequence {
	enum response response;
	enum ibv_event_type event;
	enum ibv_wc_status status;
} consequences[PLACEMENTS] = {
	[PLACEMENT_DONE] = { RESPONSE_ACK },
	[PLACEMENT_BUSY] = { RESPONSE_BUSY },
	[PLACEMENT_GONE] = { RESPONSE_NONE },
	[PLACEMENT_DATA_FAULT] = { RESPONSE_NONE },
	[PLACEMENT_NO_RECEIVE] = { RESPONSE_RNR },
	[PLACEMENT_MALFORMED] = { RESPONSE_INVALID_REQUEST, IBV_EVENT_QP_REQ_ERR },
	[PLACEMENT_DISABLED] = { RESPONSE_INVALID_REQUEST, IBV_EVENT_QP_REQ_ERR },
	[PLACEMENT_INVALID] = { RESPONSE_INVALID_REQUEST, IBV_EVENT_QP_ACCESS_ERR },
	[PLACEMENT_BAD_KEY] = { RESPONSE_ACCESS_ERROR, IBV_EVENT_QP_ACCESS_ERR },
	[PLACEMENT_RECEIVE_MALFORMED] = { RESPONSE_OPERATION_ERROR,
					  .status = IBV_WC_LOC_QP_OP_ERR },
	[PLACEMENT_RECEIVE_TOO_SHORT] = { RESPONSE_INVALID_REQUEST, .status = IBV_WC_LOC_LEN_ERR },
	[PLACEMENT_RECEIVE_BAD_KEY] = { RESPONSE_OPERATION_ERROR, .status = IBV_WC_LOC_PROT_ERR },
	[PLACEMENT_BAD_INVALIDATION] = { RESPONSE_ACCESS_ERROR, .status = IBV_WC_LOC_ACCESS_ERR },
};

static void fail_receive(struct view *view, struct qp *qp, enum ibv_wc_status status)
{
	receiver_complete(view, qp, &(struct ibv_wc){ .status = status, .opcode = IBV_WC_RECV },
			  false);
}

/* Fails the claimed receive if that is what a rule has in store for it. */
static enum response intercept(struct view *view, struct qp *qp)
{
	const enum ibv_wc_status status =
		qp_is_intercepted(qp) ? intercept_receive(view, qp) : IBV_WC_SUCCESS;

	if (status == IBV_WC_SUCCESS)
		return RESPONSE_ACK;
	fail_receive(view, qp, status);
	switch (status) {
	case IBV_WC_LOC_LEN_ERR:
	case IBV_WC_REM_INV_REQ_ERR:
		return RESPONSE_INVALID_REQUEST;
	case IBV_WC_LOC_ACCESS_ERR:
		return RESPONSE_ACCESS_ERROR;
	case IBV_WC_WR_FLUSH_ERR:
		return RESPONSE_NONE;
	default:
		return RESPONSE_OPERATION_ERROR;
	}
}

static enum response refuse(struct view *view, struct qp *qp, const struct inbound *inbound,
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
		return placement == PLACEMENT_BAD_KEY ? consequence->response : RESPONSE_NONE;
	} else if (consequence->event) {
		diagnose_refusal(view, qp, inbound);
		/* A bad request ends a reliable connection (class C); UC only drops it (class D).
		 */
		if (qp_responds_to_itself(view, qp))
			service_request_event(view, &qp->service_flags, consequence->event);
		else if (qp->type == IBV_QPT_RC)
			qp_fail_with_event(view, qp, consequence->event);
	}
	return consequence->response;
}

static enum response finish_receive(struct view *view, struct qp *qp, const struct inbound *inbound)
{
	const struct remote_operation *remote = inbound->remote;
	const struct key_user user = qp_key_user(view, qp, 0);
	const struct ibv_wc wc = placement_completion(view, qp, inbound);
	const enum response response = intercept(view, qp);

	if (response != RESPONSE_ACK)
		return response;
	if (remote->operation == OP_SEND_INV &&
	    !mw_invalidate_remote(view, &user, remote->immediate))
		return refuse(view, qp, inbound, PLACEMENT_BAD_INVALIDATION);
	receiver_complete(view, qp, &wc, remote->solicited);
	return RESPONSE_ACK;
}

void responder_establish(struct view *view, struct qp *qp)
{
	qp->receiver.established = true;
	service_request_event(view, &qp->service_flags, IBV_EVENT_COMM_EST);
}

enum response responder_execute(struct view *view, struct qp *qp, const struct inbound *inbound)
{
	if (responder_awaits_first(qp))
		responder_establish(view, qp);

	const enum placement placement = placement_execute(&view->executor, qp, inbound);

	executor_drop_keys(&view->executor, 0);
	if (unlikely(placement != PLACEMENT_DONE))
		return refuse(view, qp, inbound, placement);
	return inbound->last && operation_rules[inbound->remote->operation].takes_receive
		       ? finish_receive(view, qp, inbound)
		       : RESPONSE_ACK;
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
	if (placement == PLACEMENT_DONE && intercept(view, qp) == RESPONSE_ACK) {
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
	struct executor *executor = &view->executor;
	enum placement placement = PLACEMENT_DONE;

	if (receiver_lock(executor, qp, qp->number) != RECEIVER_LOCKED)
		return false;
	if (has_right_keys(view, qp, port, datagram)) {
		placement = datagram_place(executor, qp, datagram, data);
		executor_drop_keys(executor, 0);
		finish_datagram(view, qp, datagram, placement);
	}
	receiver_unlock(executor, qp);
	return placement != PLACEMENT_BUSY;
}
