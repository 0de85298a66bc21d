/* core/transport/replies.c: sends ACKs, NAKs and the responses to reads and atomics. */
#include "check/attributes.h"
#include "core/transport/flow.h"

#include "base/clock.h"
#include "datapath/request.h"

#include <assert.h>

/* Nothing acknowledges a response, so its rate is halved whenever one is asked for again, and
 * doubles with about every 90 packets. Hardware does not do that, and neither does a timed fabric.
 */
#define FIRST_PACE_NS UINT64_C(1000)
#define MAX_PACE_NS (32 * NS_PER_US)
#define PACE_DECAY 128
#define PACED_BURST 16U
#define PACE_SLACK_NS (30 * NS_PER_US) /* a shorter sleep costs more than it saves */

struct saved_request {
	union {
		uint64_t iova;	   /* of a read */
		uint64_t original; /* what an atomic found */
	};
	uint32_t rkey, length;
	uint32_t psn, xrc_srq;
	uint32_t msn : 24, is_read : 1, is_repeated : 1;
	uint32_t first, next; /* packets: where the present response began, and where it is */
};

static_assert(sizeof(struct saved_request) <= HCA_RESPONDER_ENTRY_BYTES, "it is a table's entry");

static void set_acknowledgement(struct flow *flow, uint8_t opcode, uint32_t psn, uint8_t syndrome)
{
	struct replies *replies = &flow->replies;

	replies->acknowledgement_due = true;
	replies->opcode = opcode;
	replies->psn = psn & flow->qp->psn_mask;
	replies->syndrome = syndrome;
}

void replies_acknowledge(struct flow *flow, enum opcode_operation opcode, uint32_t psn)
{
	set_acknowledgement(flow, (uint8_t)opcode, psn, SYNDROME_ACK);
}

void replies_refuse(struct flow *flow, uint32_t psn, enum response response)
{
	uint8_t syndrome = SYNDROME_NAK | NAK_REMOTE_OPERATION;

	if (response == RESPONSE_RNR) {
		syndrome = SYNDROME_RNR_NAK | flow->qp->attr.min_rnr_timer;
		qp_count(flow->view, flow->qp, HW_RNR_SENT);
		inspect_rnr_timer(flow->view, flow->qp, psn);
	} else if (response == RESPONSE_INVALID_REQUEST) {
		syndrome = SYNDROME_NAK | NAK_INVALID_REQUEST;
	} else if (response == RESPONSE_ACCESS_ERROR) {
		syndrome = SYNDROME_NAK | NAK_REMOTE_ACCESS;
		qp_count(flow->view, flow->qp, HW_ACCESS_NAK_SENT);
	}
	set_acknowledgement(flow, OPCODE_ACK, psn, syndrome);
}

void replies_report_gap(struct flow *flow)
{
	set_acknowledgement(flow, OPCODE_ACK, flow->qp->receiver.psn,
			    SYNDROME_NAK | NAK_PSN_SEQUENCE);
}

/* A change of max_dest_rd_atomic forgets what was saved. */
static void follow_extent(struct flow *flow)
{
	struct replies *replies = &flow->replies;
	const struct qp *qp = flow->qp;

	if (replies->start == qp->responder_start && replies->depth == qp->attr.max_dest_rd_atomic)
		return;
	replies->start = qp->responder_start;
	replies->depth = qp->attr.max_dest_rd_atomic;
	replies->saved = 0;
	replies->first_unsent = 0;
}

static struct saved_request *saved_at(const struct flow *flow, uint64_t number)
{
	if (flow->replies.own_table)
		return (struct saved_request *)flow->replies.own_table +
		       number % flow->replies.depth;
	return table_find(&flow->view->arena, &qp_hca(flow->view, flow->qp)->responder,
			  flow->replies.start + (uint32_t)(number % flow->replies.depth));
}

static uint32_t response_packets(const struct flow *flow, const struct saved_request *saved)
{
	return packet_count(saved->length, flow->qp->attr.path_mtu);
}

bool replies_have_room(struct flow *flow)
{
	follow_extent(flow);
	return flow->replies.saved - flow->replies.first_unsent < flow->replies.depth;
}

void replies_save(struct flow *flow, const struct packet *request, uint64_t original)
{
	const bool is_read = OPCODES[request->opcode].kind == PACKET_READ_REQUEST;

	follow_extent(flow);
	*saved_at(flow, flow->replies.saved++) = (struct saved_request){
		.iova = is_read ? request->iova : original,
		.rkey = request->rkey,
		.length = is_read ? request->dma_length : 0,
		.psn = request->psn,
		.xrc_srq = request->xrc_srq,
		.msn = flow->qp->receiver.msn & PSN_MASK,
		.is_read = is_read,
	};
	/* The response acknowledges all before it. */
	flow->replies.acknowledgement_due = false;
}

/* A read may be asked for again from any of its packets on. */
static bool repeats(const struct flow *flow, const struct saved_request *saved,
		    const struct packet *request, uint32_t index)
{
	const uint64_t offset = (uint64_t)index * mtu_bytes(flow->qp->attr.path_mtu);

	if (OPCODES[request->opcode].kind != PACKET_READ_REQUEST)
		return !saved->is_read;
	return saved->is_read && request->rkey == saved->rkey &&
	       request->iova == saved->iova + offset &&
	       offset + request->dma_length <= saved->length;
}

/* One that is no longer saved gets no response (C9-113). */
static void repeat_response(struct flow *flow, const struct packet *request)
{
	struct replies *replies = &flow->replies;

	follow_extent(flow);
	for (uint64_t age = 1; age <= MIN(replies->saved, replies->depth); age++) {
		struct saved_request *saved = saved_at(flow, replies->saved - age);
		const uint32_t index = (request->psn - saved->psn) & flow->qp->psn_mask;

		if (index >= response_packets(flow, saved))
			continue;
		if (!repeats(flow, saved, request, index))
			return;
		saved->is_repeated = true;
		saved->first = index;
		saved->next = index;
		replies->first_unsent = MIN(replies->first_unsent, replies->saved - age);
		/* Those that are asked for from the start mostly follow one loss further back. */
		if (index && !flow->output.is_timed)
			replies->pace_ns =
				backoff_double(replies->pace_ns, FIRST_PACE_NS, MAX_PACE_NS);
		return;
	}
}

void replies_repeat(struct flow *flow, const struct packet *request)
{
	const enum packet_kind kind = OPCODES[request->opcode].kind;

	qp_count(flow->view, flow->qp, HW_DUPLICATE_REQUEST);
	if (kind == PACKET_READ_REQUEST || opcode_has(request->opcode, HAS_ATOMIC_ETH))
		repeat_response(flow, request);
	else if (flow->replies.acknowledgement_due)
		return;
	else if (kind == PACKET_ATOMIC_WRITE)
		replies_acknowledge(flow, OPCODE_READ_RESPONSE_ONLY, request->psn);
	else
		replies_acknowledge(flow, OPCODE_ACK, flow_expected_psn(flow) - 1);
}

static struct packet blank_response(const struct flow *flow, const struct saved_request *saved)
{
	struct packet packet =
		packet_blank(flow->view, flow->qp, &flow->qp->path, flow->output.sends_ect);

	packet.msn = saved->msn;
	packet.syndrome = receiver_credit_syndrome(&flow->view->executor, flow->qp);
	return packet;
}

static bool send_original(struct flow *flow, struct saved_request *saved)
{
	struct packet packet = blank_response(flow, saved);

	packet.opcode = (uint8_t)(flow->qp->service.transport | OPCODE_ATOMIC_ACK);
	packet.psn = saved->psn;
	packet.original = saved->original;
	saved->next = outlet_transmit(flow, &packet, 1);
	return saved->next;
}

static void keep_pace(struct flow *flow, uint32_t packets)
{
	struct replies *replies = &flow->replies;

	if (!replies->pace_ns)
		return;
	replies->not_before_ns =
		MAX(replies->not_before_ns, flow_now_ns(flow)) + packets * replies->pace_ns;
	replies->pace_ns -= MIN(replies->pace_ns, replies->pace_ns * packets / PACE_DECAY + 1);
}

/* A duplicate may come after the requester is done and the key has gone, so it fails nothing. */
static enum response load(struct flow *flow, const struct saved_request *saved, uint32_t offset,
			  uint32_t length, uint8_t *payloads)
{
	const struct remote_operation remote = { OP_READ, .rkey = saved->rkey,
						 .xrc_srq = saved->xrc_srq, .iova = saved->iova };
	const struct span data = span_of_own(payloads, length);
	const struct inbound inbound = { .remote = &remote,
					 .total = saved->length,
					 .offset = offset,
					 .length = length,
					 .repeated = saved->is_repeated,
					 .data = &data };

	return responder_execute(flow->view, flow->qp, &inbound);
}

static bool send_data(struct flow *flow, struct saved_request *saved, uint32_t room)
{
	const uint32_t mtu = mtu_bytes(flow->qp->attr.path_mtu);
	const uint32_t total = response_packets(flow, saved);
	const uint32_t most = flow->replies.pace_ns ? MIN(room, PACED_BURST) : room;
	const uint32_t count = MIN(total - saved->next, MIN(most, burst_room(flow->qp, 0)));
	const uint32_t length = MIN(count * mtu, saved->length - saved->next * mtu);
	uint8_t spare[BURST_BYTES];
	uint8_t *payloads = outlet_choose_buffer(flow, length, spare);
	struct packet packets[BURST_PACKETS];
	const enum response response = load(flow, saved, saved->next * mtu, length, payloads);

	flow->receiver_busy |= response == RESPONSE_BUSY;
	if (response == RESPONSE_BUSY)
		return false;
	if (response != RESPONSE_ACK) {
		if (response != RESPONSE_NONE)
			replies_refuse(flow, saved->psn + saved->next, response);
		saved->next = total;
		return true;
	}
	for (uint32_t i = 0, index = saved->next; i < count; i++, index++) {
		packets[i] = i ? packets[0] : blank_response(flow, saved);
		packets[i].opcode =
			(uint8_t)(flow->qp->service.transport |
				  response_opcode(index == saved->first, index + 1 == total));
		packets[i].psn = (saved->psn + index) & flow->qp->psn_mask;
		packets[i].payload = flow->qp->moves_no_bytes ? NULL : payloads + (size_t)i * mtu;
		packets[i].payload_bytes = MIN(mtu, length - i * mtu);
	}

	const uint32_t taken = outlet_transmit(flow, packets, count);

	saved->next += taken;
	keep_pace(flow, taken);
	return taken == count;
}

static bool send_acknowledgement(struct flow *flow)
{
	struct replies *replies = &flow->replies;
	struct packet packet =
		packet_blank(flow->view, flow->qp, &flow->qp->path, flow->output.sends_ect);

	packet.opcode = (uint8_t)(flow->qp->service.transport | replies->opcode);
	packet.psn = replies->psn;
	packet.msn = flow->qp->receiver.msn;
	packet.syndrome = replies->syndrome == SYNDROME_ACK
				  ? receiver_credit_syndrome(&flow->view->executor, flow->qp)
				  : replies->syndrome;
	packet.becn = replies->becn_due;
	replies->acknowledgement_due = !outlet_transmit(flow, &packet, 1);
	replies->becn_due &= replies->acknowledgement_due;
	return !replies->acknowledgement_due;
}

/* The oldest response that is not all sent, or NULL. */
static struct saved_request *next_response(struct flow *flow)
{
	for (; replies_have_response(flow); flow->replies.first_unsent++) {
		struct saved_request *saved = saved_at(flow, flow->replies.first_unsent);

		if (qp_state(flow->qp) != IBV_QPS_ERR &&
		    saved->next < response_packets(flow, saved))
			return saved;
	}
	return NULL;
}

void replies_send(struct flow *flow)
{
	struct replies *replies = &flow->replies;
	const uint64_t now_ns = flow_now_ns(flow);
	struct saved_request *saved;
	bool taken = true;

	follow_extent(flow);
	if (!replies_are_free(flow->record))
		return;
	for (uint32_t left = BURSTS_PER_TURN; taken && (saved = next_response(flow)); left--) {
		const uint32_t room = outlet_room(flow, OUTLET_RESPONSES);

		if (!left || !room || replies->not_before_ns > now_ns + PACE_SLACK_NS)
			return;
		taken = saved->is_read ? send_data(flow, saved, room) : send_original(flow, saved);
	}
	if (taken && replies->acknowledgement_due)
		taken = send_acknowledgement(flow);
	if (!taken)
		replies->not_before_ns = now_ns + LINK_RETRY_NS;
}
