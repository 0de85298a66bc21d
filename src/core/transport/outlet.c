/* core/transport/outlet.c: passes a flow's packets to its link, and follows them until they leave.
 */
#include "core/transport/outlet.h"

#include "core/counters.h"
#include "core/transport/flow.h"
#include "datapath/completer.h"
#include "datapath/wire.h"

/* A queue fills up to FULL_PACKETS, or further while its adapter holds little, and is topped up at
 * LOW_PACKETS. On a crowded adapter it gets one packet at a time, which bounds their memory. */
#define LOW_PACKETS 32
#define FULL_PACKETS 64
#define DEVICE_PACKETS 256
#define CROWDED_PACKETS 4096

/* In an untimed fabric, a queue that has waited for less may only be waiting for the loop's turn.
 */
#define HELD_BACK_NS NS_PER_MS

#define LEND_BYTES 4096 /* fewer are copied in no time */

#define UNSWITCHED_MBPS 100000 /* what a port without a switch reports */
#define PACE_CREDIT_NS (4 * LINK_RETRY_NS)

static struct device *device_of(const struct flow *flow)
{
	return flow->record->resource.context->device;
}

static const struct registry_hooks *hooks_of(const struct flow *flow)
{
	return &registry_of(flow->view)->hooks;
}

static bool is_crowded(const struct outlet *outlet)
{
	return outlet->device && outlet->device->waiting_packets >= CROWDED_PACKETS;
}

static uint32_t room_at_port(const struct outlet *outlet, uint32_t waiting)
{
	const uint32_t held = outlet->device ? outlet->device->waiting_packets : waiting;

	if (is_crowded(outlet))
		return !waiting;
	return waiting < FULL_PACKETS || held < DEVICE_PACKETS ? BURST_PACKETS : 0;
}

uint32_t outlet_room(struct flow *flow, enum outlet_side side)
{
	if (!hooks_of(flow)->outlets)
		return flow->outlet.was_full ? 1 : BURST_PACKETS;

	/* Packets without bytes take next to no memory, so the adapter does not count them. */
	flow->outlet.device = flow->qp->moves_no_bytes ? NULL : device_of(flow);

	const uint32_t room = room_at_port(&flow->outlet, flow->outlet.waiting[side]);

	flow->outlet.wants_room[side] = !room;
	return room;
}

uint8_t *outlet_choose_buffer(const struct flow *flow, uint32_t bytes, uint8_t *spare)
{
	const struct registry_hooks *hooks = hooks_of(flow);
	struct qp *qp = flow->qp;

	if (!hooks->lend || bytes < LEND_BYTES || !qp->service.is_connected ||
	    qp->service.is_dynamic || !qp_local_peer(flow->view, qp))
		return spare;
	return hooks->lend(hooks->owner, bytes) ?: spare;
}

static void change_waiting(struct flow *flow, enum outlet_side side, int32_t change)
{
	flow->outlet.waiting[side] += (uint32_t)change;
	flow->output.unsent = flow->outlet.waiting[OUTLET_REQUESTS];
	if (flow->outlet.device)
		flow->outlet.device->waiting_packets += (uint32_t)change;
}

static uint32_t psn_behind(const struct qp *qp, const struct packet *request)
{
	return request->psn + (OPCODES[request->opcode].kind == PACKET_READ_REQUEST
				       ? packet_count(request->dma_length, qp->attr.path_mtu)
				       : 1);
}

bool outlet_repeats(const struct qp_record *record, const struct packet *request)
{
	const struct flow *flow = flow_of(record);

	return flow && flow->outlet.is_repeating &&
	       psn_precedes(flow->qp, request->psn, flow->outlet.repeat_end_psn);
}

static void count_sent(struct flow *flow, const struct packet *packet)
{
	struct outlet *outlet = &flow->outlet;

	traffic_add_packets(&flow->record->summary.usage.sent, packet, 1);
	if (opcode_is_response(packet->opcode))
		return;
	outlet->end_psn = psn_behind(flow->qp, packet);
	if (likely(!outlet->is_repeating))
		return;
	if (outlet_repeats(flow->record, packet))
		qp_count_retransmission(flow->view, flow->qp);
	outlet->is_repeating = psn_precedes(flow->qp, outlet->end_psn, outlet->repeat_end_psn);
}

/* An ACK need not wait, but one that overtook a response would tell of that one's loss. */
static bool is_express(const struct flow *flow, const struct packet *packet)
{
	return OPCODES[packet->opcode].kind == PACKET_ACK &&
	       !flow->outlet.waiting[OUTLET_RESPONSES];
}

static uint32_t send_at_once(struct flow *flow, const struct packet *packets, uint32_t count)
{
	const struct registry_hooks *hooks = hooks_of(flow);
	const uint32_t taken = hooks->transmit(hooks->owner, device_of(flow),
					       flow->qp->attr.port_num, packets, count);

	for (uint32_t i = 0; i < taken; i++)
		count_sent(flow, &packets[i]);
	return taken;
}

/* For a link that takes packets at once. The sender comes back only after LINK_RETRY_NS or so, and
 * may then make up for the wait. */
static RARE uint32_t send_paced(struct flow *flow, const struct packet *packets, uint32_t count)
{
	struct outlet *outlet = &flow->outlet;
	const uint64_t now_ps = flow_now_ps(flow);
	const int64_t most_credit_ps = PACE_CREDIT_NS * PS_PER_NS;
	const uint64_t waited_ps = MIN(now_ps - outlet->paced_ps, (uint64_t)INT64_MAX / 2);
	uint32_t taken = 0;

	outlet->credit_ps = MIN(outlet->credit_ps + (int64_t)waited_ps, most_credit_ps);
	outlet->paced_ps = now_ps;
	while (taken < count && outlet->credit_ps >= 0 && send_at_once(flow, &packets[taken], 1))
		outlet->credit_ps -= (int64_t)congestion_sent(
			&flow->congestion, (uint32_t)packet_traffic(&packets[taken++]).bytes,
			UNSWITCHED_MBPS, now_ps);
	return taken;
}

static uint32_t send_unqueued(struct flow *flow, const struct packet *packets, uint32_t count)
{
	if (OPCODES[packets->opcode].kind == PACKET_ACK)
		return send_at_once(flow, packets, count);
	flow->congestion.line_mbps = UNSWITCHED_MBPS;
	return unlikely(flow->congestion.is_limited) ? send_paced(flow, packets, count)
						     : send_at_once(flow, packets, count);
}

static uint32_t queue_at_port(struct flow *flow, const struct packet *packets, uint32_t count)
{
	const struct outbound *out = &flow->qp->sender.outbound;
	const uint32_t taken = hooks_of(flow)->outlets->push(
		&flow->outlet, device_of(flow), flow->qp->attr.port_num, packets, count);

	/* The PSNs may have started anew since the last ACK was asked for. */
	if (out->acked_psn == out->fresh_psn)
		flow->output.asked_ns = TIME_NEVER;
	if (outlet_side_of(packets) == OUTLET_REQUESTS)
		flow->output.completes_late = flow->output.is_timed || flow->outlet.is_filtered;
	if (!flow->output.unsent)
		flow->outlet.filled_ns = flow_now_ns(flow);
	if (flow_congestion(flow)->port->cct)
		flow->congestion.level = packets->network.sl;
	change_waiting(flow, outlet_side_of(packets), (int32_t)taken);
	return taken;
}

uint32_t outlet_transmit(struct flow *flow, const struct packet *packets, uint32_t count)
{
	const uint32_t taken = hooks_of(flow)->outlets && !is_express(flow, packets)
				       ? queue_at_port(flow, packets, count)
				       : send_unqueued(flow, packets, count);

	if (framing_is_roce(packets->network.framing))
		flow->congestion.level = traffic_class_priority(packets->network.traffic_class);
	flow->outlet.was_full = taken < count;
	if (taken)
		device_of(flow)->last_sent_ns = flow_now_ns(flow);
	if (taken && !opcode_is_response(packets->opcode))
		flow->record->backoff_ns = 0;
	return taken;
}

/* The time-out counts from the oldest packet that has asked for an ACK and has none (9.7.6.1.3). */
static void note_ack_request(struct flow *flow)
{
	if (!completer_awaits_ack(flow->qp, &flow->output))
		flow->output.asked_ns = flow_now_ns(flow);
	flow->output.asked_psn = flow->outlet.end_psn - 1;
}

static bool completes_request(const struct flow *flow, const struct packet *packet)
{
	return OPCODES[packet->opcode].last && flow->output.completes_late &&
	       !flow->qp->service.is_reliable;
}

uint64_t outlet_note_sent(struct outlet *outlet, const struct packet *packet, uint32_t wire_bytes,
			  uint32_t line_mbps, uint64_t now_ps)
{
	struct flow *flow = container_of(outlet, struct flow, outlet);
	const enum outlet_side side = outlet_side_of(packet);

	count_sent(flow, packet);
	change_waiting(flow, side, -1);
	if (packet->ack_request)
		note_ack_request(flow);
	if ((outlet->wants_room[side] &&
	     outlet->waiting[side] <= (is_crowded(outlet) ? 0 : LOW_PACKETS)) ||
	    completes_request(flow, packet)) {
		outlet->wants_room[side] = false;
		resource_schedule(&flow->record->resource);
	}
	return OPCODES[packet->opcode].kind == PACKET_ACK
		       ? 0
		       : congestion_sent(&flow->congestion, wire_bytes, line_mbps, now_ps);
}

void outlet_go_back(struct flow *flow)
{
	struct outlet *outlet = &flow->outlet;

	if (outlet->waiting[OUTLET_REQUESTS]) {
		hooks_of(flow)->outlets->withdraw(outlet->sender);
		change_waiting(flow, OUTLET_REQUESTS, -(int32_t)outlet->waiting[OUTLET_REQUESTS]);
	}
	outlet->wants_room[OUTLET_REQUESTS] = false;
	flow->output.asked_ns = TIME_NEVER;
	/* Posters may have sent further than the outlet has seen. */
	if (loan_source(flow->qp).export)
		outlet->end_psn = flow->qp->sender.psn;
	if (!outlet->is_repeating)
		outlet->repeat_end_psn = outlet->end_psn;
	outlet->is_repeating = true;
}

/* A request that has been completed must leave all the same. */
void outlet_abandon(struct flow *flow)
{
	const struct packet_output *output = &flow->output;

	if (output->unsent && (flow->qp->service.is_reliable || output->completes_late) &&
	    (output->is_timed || flow_now_ns(flow) - flow->outlet.filled_ns >= HELD_BACK_NS))
		outlet_go_back(flow);
}

void outlet_close(struct flow *flow)
{
	struct outlet *outlet = &flow->outlet;

	if (!outlet->sender)
		return;
	outlet_abandon(flow);
	for (enum outlet_side side = 0; side < OUTLET_SIDES; side++)
		change_waiting(flow, side, -(int32_t)outlet->waiting[side]);
	hooks_of(flow)->outlets->close(outlet->sender);
	outlet->sender = NULL;
}

void outlet_add_footprint(const struct outlet *outlet, struct footprint *footprint)
{
	const struct flow *flow = container_of(outlet, struct flow, outlet);

	footprint_add(footprint, flow, offsetof(struct flow, output));
	FOOTPRINT_ADD(footprint, flow->congestion);
	FOOTPRINT_ADD(footprint, flow->record->summary.usage.sent);
	FOOTPRINT_ADD(footprint, flow->qp->psn_mask);
}
