/* core/transport/responder.c: puts request packets in sequence, has them placed, and acts on
 * a refusal. */
#include "datapath/responder.h"
#include "check/check.h"
#include "core/counters.h"
#include "core/transport/flow.h"
#include "datapath/request.h"
#include "proto/ib/packet.h"

#define USUAL_ACK_TIMEOUT 14 /* 67 ms */

/* A fault of the receive shows in its completion, and any other in an event. */
static const struct consequence {
	enum response response;
	enum ibv_event_type event;
	enum ibv_wc_status status;
} consequences[PLACEMENTS] = {
	[PLACEMENT_DONE] = { .response = RESPONSE_ACK },
	[PLACEMENT_BUSY] = { .response = RESPONSE_BUSY },
	[PLACEMENT_GONE] = { .response = RESPONSE_NONE },
	[PLACEMENT_DATA_FAULT] = { .response = RESPONSE_NONE },
	[PLACEMENT_NO_RECEIVE] = { .response = RESPONSE_RNR },
	[PLACEMENT_MALFORMED] = { RESPONSE_INVALID_REQUEST, .event = IBV_EVENT_QP_REQ_ERR },
	[PLACEMENT_DISABLED] = { RESPONSE_INVALID_REQUEST, .event = IBV_EVENT_QP_REQ_ERR },
	[PLACEMENT_INVALID] = { RESPONSE_INVALID_REQUEST, .event = IBV_EVENT_QP_ACCESS_ERR },
	[PLACEMENT_BAD_KEY] = { RESPONSE_ACCESS_ERROR, .event = IBV_EVENT_QP_ACCESS_ERR },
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
static enum response intercept(struct view *view, struct qp *qp, uint64_t length)
{
	const enum ibv_wc_status status =
		qp_is_intercepted(qp) ? intercept_receive(view, qp, length) : IBV_WC_SUCCESS;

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

	if (placement == PLACEMENT_NO_RECEIVE)
		qp_count(view, qp, HW_NO_BUFFER);
	if (consequence->status) {
		diagnose_receive(view, qp, consequence->status,
				 (uint64_t)inbound->offset + inbound->length);
		fail_receive(view, qp, consequence->status);
	} else if (placement == PLACEMENT_NO_RECEIVE && !qp->service.is_reliable) {
		diagnose_no_receive(view, qp, NULL);
	} else if (inbound->repeated && consequence->event == IBV_EVENT_QP_ACCESS_ERR) {
		return placement == PLACEMENT_BAD_KEY ? consequence->response : RESPONSE_NONE;
	} else if (consequence->event) {
		diagnose_refusal(view, qp, inbound);
		/* A bad request ends a reliable connection (class C); UC only drops it (class D).
		 */
		if (qp_responds_to_itself(view, qp))
			service_request_event(view, &qp->service_flags, consequence->event);
		else if (qp->service.is_reliable && !qp->service.is_dynamic)
			qp_fail_with_event(view, qp, consequence->event);
	}
	return consequence->response;
}

static enum response finish_receive(struct view *view, struct qp *qp, const struct inbound *inbound)
{
	const struct remote_operation *remote = inbound->remote;
	const struct key_user user = responder_key_user(view, qp, receiver_queue(view, qp), 0);
	const struct ibv_wc wc = placement_completion(view, qp, inbound);
	const enum response response =
		intercept(view, qp, (uint64_t)inbound->offset + inbound->length);

	if (response != RESPONSE_ACK)
		return response;

	const enum mw_result result = remote->operation == OP_SEND_INV
					      ? mw_invalidate_remote(view, &user, remote->immediate)
					      : MW_DONE;

	if (result != MW_DONE)
		return result == MW_BUSY ? RESPONSE_BUSY
					 : refuse(view, qp, inbound, PLACEMENT_BAD_INVALIDATION);
	receiver_complete(view, qp, &wc, remote->solicited);
	return RESPONSE_ACK;
}

enum response responder_execute(struct view *view, struct qp *qp, const struct inbound *inbound)
{
	responder_establish(view, qp);

	const enum placement placement = placement_execute(&view->executor, qp, inbound);

	executor_drop_keys(&view->executor, 0);
	if (unlikely(placement != PLACEMENT_DONE))
		return inbound->overtakes_read ? RESPONSE_BUSY
					       : refuse(view, qp, inbound, placement);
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
	if (placement == PLACEMENT_DONE && intercept(view, qp, datagram->length) == RESPONSE_ACK) {
		const struct ibv_wc wc = datagram_completion(view, qp, datagram);

		receiver_complete(view, qp, &wc, datagram->remote->solicited);
	} else if (placement == PLACEMENT_NO_RECEIVE) {
		qp_count(view, qp, HW_NO_BUFFER);
		diagnose_no_receive(view, qp, datagram);
	} else if (placement == PLACEMENT_RECEIVE_TOO_SHORT &&
		   !view->adapters[qp_hca(view, qp)->adapter]->fails_short_datagram_receive) {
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

/* Offers a datagram to a queue pair. Returns false if the packet must be offered again. */
static bool responder_take_datagram(struct view *view, struct qp *qp, uint8_t port,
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

/* Behind a slow link, packets that ask for an ACK can lie further apart than the requester's
 * time-out. A responder may acknowledge unasked (9.7.5.1), and does so after half of that. One that
 * never sends has no time-out of its own to go by. */
static bool is_ack_overdue(struct flow *flow)
{
	uint64_t *since_ns = &flow->replies.owed_since_ns;
	const uint8_t timeout = MAX(flow->qp->attr.timeout, USUAL_ACK_TIMEOUT);

	*since_ns = *since_ns ?: flow_now_ns(flow);
	return flow_now_ns(flow) - *since_ns >= ack_timeout_ns(timeout) / 2;
}

static void respond_to_success(struct flow *flow, const struct packet *last,
			       const struct packet_run *run)
{
	const enum operation operation = run->remote.operation;
	const bool wanted = run->wants_ack || flow->replies.acknowledgement_due ||
			    (flow->output.is_timed && is_ack_overdue(flow));

	if (wanted)
		flow->replies.owed_since_ns = 0;
	if (operation_rules[operation].rd_atomic)
		replies_save(flow, last,
			     run->remote.is_short ? be32toh((uint32_t)run->original)
						  : run->original);
	else if (operation == OP_ATOMIC_WRITE)
		replies_acknowledge(flow, OPCODE_READ_RESPONSE_ONLY, last->psn);
	else if (wanted)
		replies_acknowledge(flow, OPCODE_ACK, last->psn);
	/* No later acknowledgement can stand for these. */
	if (operation_rules[operation].rd_atomic || operation == OP_ATOMIC_WRITE)
		replies_send(flow);
}

static void expect_again(struct flow *flow)
{
	flow->gap_reported = true;
	flow->gap_psn = flow->qp->receiver.psn;
}

/* The PSN still moves, so that a sender on this fabric can tell that the packet has arrived. */
static void drop_unreliable(struct flow *flow, uint32_t psn)
{
	flow->message.kind = PACKET_UNDEFINED;
	flow->qp->receiver.psn = (psn + 1) & flow->qp->psn_mask;
}

static void respond_to_failure(struct flow *flow, uint32_t psn, enum response response)
{
	if (!flow->qp->service.is_reliable) {
		drop_unreliable(flow, psn);
	} else if (response != RESPONSE_NONE) {
		replies_refuse(flow, psn, response);
		expect_again(flow);
	}
	if (flow->qp->service.is_dynamic && response != RESPONSE_RNR) {
		flow->has_failed = true;
		flow->message.kind = PACKET_UNDEFINED;
	}
}

static void advance(struct flow *flow, const struct packet_run *run)
{
	struct qp_receiver *receiver = &flow->qp->receiver;

	receiver->psn = run->next_psn;
	receiver->msn = (receiver->msn + run->inbound.last) & PSN_MASK;
	flow->gap_reported = false;
	flow->message = run->message;
}

/* The bytes of a send or write go to the placer. Any other request waits for those
 * before it to be placed, and so gives false while they cannot be. */
static bool choose_placer(struct flow *flow, struct inbound *inbound)
{
	const struct operation_rules *rules = &operation_rules[inbound->remote->operation];

	if (rules->rd_atomic || rules->one_word)
		return placement_finish(flow->record);
	inbound->placer = flow->output.placer;
	return true;
}

/* The first of `packets` is in sequence. A read is only checked here: its data is fetched as the
 * responses leave. */
static uint32_t execute(struct flow *flow, const struct packet *packets, uint32_t count)
{
	struct spans data;
	struct packet_run run;
	struct inbound *inbound = &run.inbound;

	sequence_collect(&run, &data, flow->qp, &flow->message, packets, count);
	inbound->overtakes_read = replies_have_response(flow);
	if (flow->output.placer && !choose_placer(flow, inbound))
		return 0;

	const struct operation_rules *rules = &operation_rules[run.remote.operation];
	const enum response response = responder_execute(flow->view, flow->qp, inbound);

	if (response == RESPONSE_BUSY)
		return 0;
	/* A card counts a request before it looks at the key. */
	if (OPCODES[packets->opcode].first && rules->remote_access &&
	    (response == RESPONSE_ACK || response == RESPONSE_ACCESS_ERROR))
		qp_count(flow->view, flow->qp, request_counter(rules));
	if (response != RESPONSE_ACK) {
		respond_to_failure(flow, packets->psn, response);
		return 1;
	}
	advance(flow, &run);
	if (unlikely(flow->qp->is_chaotic) && inbound->last)
		replies_hold(flow->record, run.remote.operation, inbound->overtakes_read);
	if (flow->qp->service.is_reliable)
		respond_to_success(flow, &packets[run.count - 1], &run);
	return run.count;
}

/* Only a fence keeps a request behind a read (10.8.3.3). Without --chaos none overtakes one, so
 * that the read sees what it would see on the direct path. In a timed fabric no cwnd bounds what
 * would have to wait, so requests overtake as on hardware. */
static bool may_overtake(struct flow *flow, const struct packet *packet)
{
	const enum operation operation = sequence_operation(packet->opcode);

	return (flow->record->chaos.replies_ns || flow->output.is_timed) &&
	       packet->psn == flow->qp->receiver.psn && operation != OP_SEND_INV &&
	       operation != OP_ATOMIC_WRITE &&
	       (!operation_rules[operation].rd_atomic || replies_have_room(flow));
}

static uint32_t take_reliable(struct flow *flow, const struct packet *packets, uint32_t count)
{
	const uint32_t expected = flow->qp->receiver.psn;

	if (flow_has_passed(flow, packets->psn)) {
		replies_repeat(flow, packets);
		return 1;
	}
	if (replies_have_response(flow))
		replies_send(flow);
	if ((replies_have_response(flow) && !may_overtake(flow, packets)) || flow_has_failed(flow))
		return 0;
	if (packets->psn == expected)
		return execute(flow, packets, count);
	/* One NAK for each gap (C9-112). */
	if (!flow->gap_reported || flow->gap_psn != expected) {
		qp_count(flow->view, flow->qp, HW_OUT_OF_SEQUENCE);
		replies_report_gap(flow);
		expect_again(flow);
	}
	return 1;
}

/* After a gap, the rest of the message is dropped, and any first packet begins anew (9.8.2.2). */
static uint32_t take_unreliable(struct flow *flow, const struct packet *packets, uint32_t count)
{
	const bool first = OPCODES[packets->opcode].first;

	if (first || packets->psn != flow->qp->receiver.psn)
		flow->message.kind = PACKET_UNDEFINED;
	if (first || flow->message.kind != PACKET_UNDEFINED)
		return execute(flow, packets, count);
	drop_unreliable(flow, packets->psn);
	return 1;
}

uint32_t packet_receiver_take(struct flow *flow, const struct packet *packets, uint32_t count)
{
	struct qp *qp = flow->qp;
	uint32_t done = 0;

	for (uint32_t run = 1; run && done < count && receiver_settle(&flow->view->executor, qp);
	     done += run) {
		if (flow_has_failed(flow))
			break;
		run = qp->service.is_reliable ? take_reliable(flow, packets + done, count - done)
					      : take_unreliable(flow, packets + done, count - done);
	}
	return flow_has_failed(flow) ? count : done;
}

/* Returns false if the packet must be offered again. */
static bool take_datagram(const struct flow *flow, const struct packet *packet)
{
	const struct network_header *network = &packet->network;
	const struct remote_operation remote = sequence_remote(packet);
	struct datagram datagram = { .remote = &remote,
				     .source_qpn = packet->source_qpn,
				     .qkey = packet->qkey,
				     .pkey = packet->pkey,
				     .slid = network->slid,
				     .dlid = network->dlid,
				     .sl = network->sl,
				     .has_grh = network->framing != FRAMING_IB_LOCAL,
				     .length = packet->payload_bytes };
	const struct span data[] = { span_of_own(datagram.grh, GRH_BYTES),
				     span_of_own(packet->payload, datagram.length) };

	if (remote.operation == OP_INVALID)
		return true;
	if (datagram.has_grh)
		network_encode_grh(network,
				   OPCODES[packet->opcode].header_bytes + ICRC_BYTES +
					   (uint32_t)align_up(datagram.length, 4),
				   datagram.grh);
	return responder_take_datagram(flow->view, flow->qp, flow->qp->attr.port_num, &datagram,
				       data + !datagram.has_grh);
}

uint32_t packet_receiver_take_datagrams(struct flow *flow, const struct packet *packets,
					uint32_t count)
{
	uint32_t done = 0;

	while (done < count && take_datagram(flow, &packets[done]))
		done++;
	return done;
}
