#include "core/transport/flow.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/util.h"
#include "check/check.h"
#include "core/counters.h"
#include "core/dialogue.h"
#include "core/gathering.h"
#include "core/mcast.h"
#include "core/qp_state.h"
#include "core/transport/dc_target.h"
#include "core/transport/engine.h"
#include "datapath/completer.h"
#include "datapath/framing.h"
#include "datapath/responder.h"
#include "proto/ib/packet.h"

#include <stdlib.h>

#define FIRST_CAPACITY 16U
#define MAX_CAPACITY 8192

/* Warns once. A retry brings the packet again, unless its queue pair never times out. */
static void warn_of_packet_lost_for_memory(void)
{
	static bool has_warned;

	if (!has_warned)
		log_warning("the service is out of memory, and loses packets; free some memory");
	has_warned = true;
}

static bool make_room(struct backlog *backlog)
{
	if (backlog->count < backlog->capacity)
		return true;
	if (backlog->capacity == MAX_CAPACITY)
		return false;

	const uint32_t capacity = MAX(2 * backlog->capacity, FIRST_CAPACITY);
	struct packet *packets = reallocarray(backlog->packets, capacity, sizeof(*packets));

	if (!packets) {
		warn_of_packet_lost_for_memory();
		return false;
	}
	backlog->packets = packets;
	backlog->capacity = capacity;
	return true;
}

/* What does not fit is lost, as in an adapter whose buffer is full. */
static void backlog_add(struct backlog *backlog, const struct packet *packet)
{
	uint8_t *payload = NULL;

	if (!make_room(backlog))
		return;
	if (packet_stored_bytes(packet)) {
		payload = malloc(packet->payload_bytes);
		if (!payload) {
			warn_of_packet_lost_for_memory();
			return;
		}
		memcpy(payload, packet->payload, packet->payload_bytes);
	}
	backlog->packets[backlog->count] = *packet;
	backlog->packets[backlog->count++].payload = payload;
}

static void backlog_remove_first(struct backlog *backlog, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		free((void *)backlog->packets[i].payload);
	backlog->count -= count;
	if (backlog->count) {
		memmove(backlog->packets, backlog->packets + count,
			backlog->count * sizeof(*backlog->packets));
	} else {
		free(backlog->packets);
		*backlog = (struct backlog){ 0 };
	}
}

/* A connection has its PSNs to keep posters from overtaking. */
static void show_backlog(const struct flow *flow)
{
	if (!flow->qp->service.is_connected)
		atomic_store(&flow->qp->receiver.has_backlog, flow->requests.count);
}

void flow_release(struct flow *flow)
{
	outlet_close(flow);
	backlog_remove_first(&flow->requests, flow->requests.count);
	backlog_remove_first(&flow->responses, flow->responses.count);
}

#define STALLED_NS (20 * NS_PER_MS) /* a link that takes nothing for this long is stuck */
static void destroy(struct qp_extension *extension)
{
	struct flow *flow = container_of(extension, struct flow, extension);

	flow_release(flow);
	show_backlog(flow);
	if (flow->target)
		dc_target_destroy(flow->target);
	free(flow);
}

static uint32_t room(struct packet_output *output)
{
	struct flow *flow = container_of(output, struct flow, output);

	return handover_limit(flow, outlet_room(flow, OUTLET_REQUESTS));
}

static uint8_t *choose_buffer(struct packet_output *output, uint32_t bytes, uint8_t *spare)
{
	return outlet_choose_buffer(container_of(output, struct flow, output), bytes, spare);
}

static uint32_t transmit(struct packet_output *output, const struct packet *packets, uint32_t count)
{
	struct flow *flow = container_of(output, struct flow, output);

	handover_begin_burst(flow);
	return outlet_transmit(flow, packets, count);
}

static void go_back(struct packet_output *output)
{
	outlet_go_back(container_of(output, struct flow, output));
}

/* An adapter would give each queue pair its share of a link that is moving. Only in a timed fabric
 * is the wait as long as hardware's would be. */
static bool awaits_turn(const struct flow *responder, uint64_t since_ns)
{
	if (responder->output.is_timed)
		return false;
	return responder->outlet.waiting[OUTLET_RESPONSES] ||
	       (responder->outlet.was_full && replies_pending(responder) &&
		responder->record->resource.context->device->last_sent_ns >= since_ns);
}

static bool is_held_up(const struct packet_output *output)
{
	const struct flow *flow = container_of(output, struct flow, output);
	const struct qp *peer = qp_local_peer(flow->view, flow->qp);
	const struct flow *theirs = peer ? flow_of(qp_record_of(flow->view, peer)) : NULL;
	const uint64_t now_ns = flow_now_ns(flow);

	if (theirs && peer->service.is_dynamic)
		theirs = dc_target_find_waiting(theirs, flow->qp->number);
	else if (theirs && peer->attr.dest_qp_num != flow->qp->number)
		theirs = NULL;
	return flow->responses.count || (flow->outlet.was_full && flow->outlet.credit_ps < 0) ||
	       (theirs &&
		(theirs->receiver_busy || awaits_turn(theirs, now_ns - MIN(now_ns, STALLED_NS))));
}

void flow_init(struct flow *flow, struct qp_record *record)
{
	*flow = (struct flow){ .extension = { destroy, .send_held_ack = loan_send_held_ack },
			       .record = record,
			       .qp = record->qp,
			       .output = { room, choose_buffer, transmit, go_back, is_held_up,
					   migration_switch_sender, intercept_passes, NULL,
					   diagnose_send, qp_placer(record),
					   .asked_ns = TIME_NEVER },
			       .view = resource_view(&record->resource) };
	flow->output.is_timed = registry_of(flow->view)->is_timed;
	if (!flow->output.is_timed)
		flow->output.is_for_posters = handover_is_due;
	if (!flow->output.placer && registry_of(flow->view)->has_timed_programs)
		flow->output.placer = gathering_placer(record->resource.context);
	flow->output.sends_ect = registry_of(flow->view)->congestion.sends_ect;
}

struct flow *flow_get(struct qp_record *record)
{
	if (record->extension)
		return flow_of(record);

	struct flow *flow = malloc(sizeof(*flow));

	if (!flow)
		return NULL;
	flow_init(flow, record);
	record->extension = &flow->extension;
	return flow;
}

#define FIRST_BACKOFF_NS (10 * NS_PER_US)
#define MAX_BACKOFF_NS (2 * NS_PER_MS)

/* A datagram's keys are checked together, when it is taken. */
static bool admits(struct view *view, struct qp *qp, uint8_t port, const struct packet *packet)
{
	const struct network_header *network = &packet->network;
	const enum admission admission =
		admission_of(view, qp, port, packet->opcode, packet->pkey, network);

	if (likely(admission != ADMISSION_WRONG_PARTITION) || !qp->service.is_connected)
		return admission != ADMISSION_REFUSED;
	violation_record(view, qp, PARTITION_KEY, packet->pkey,
			 (struct packet_source){ network->slid, packet->source_qpn, network->sl });
	return false;
}

/* Returns false if the packet asks for a migration that cannot be made. */
static RARE bool follow_migration(struct qp_record *record, uint8_t port,
				  const struct packet *packet)
{
	if (opcode_transport(packet->opcode) != record->qp->service.transport)
		return false;
	migration_follow(record, port, packet);
	return !packet->migrated ||
	       !migration_is_armed(resource_view(&record->resource), record->qp);
}

/* Like take_requests, it returns how many are dealt with. */
static uint32_t take_responses(struct flow *flow, const struct packet *packets, uint32_t count)
{
	const struct requester requester = flow_requester(flow);
	struct qp *qp = flow->qp;

	if (atomic_load(&qp->sender.owner) == OWNER_POSTERS)
		return count;
	if (!lock_take(&flow->view->executor, &qp->sender.lock))
		return 0;

	const uint32_t done = completer_receive(&requester, packets, count);

	lock_release(&flow->view->executor, &qp->sender.lock);
	resource_schedule(&flow->record->resource);
	return done;
}

static void expect_answer(const struct flow *flow)
{
	struct qp *qp = flow->qp;

	if (atomic_load(&qp->sender.owner) == OWNER_SERVICE && !qp->service.is_dynamic &&
	    qp_local_peer(flow->view, qp))
		dialogue_expect_answer(registry_of(flow->view)->loop, qp,
				       qp->sender.outbound.last_sent_ns);
}

static uint32_t take_requests(struct flow *flow, const struct packet *packets, uint32_t count)
{
	const bool is_wired = registry_of(flow->view)->hooks.lend_socket;
	struct qp *qp = flow->qp;

	if (!qp->service.is_connected) {
		const uint32_t done = packet_receiver_take_datagrams(flow, packets, count);

		flow->receiver_busy = done < count;
		return done;
	}
	flow->receiver_busy =
		receiver_lock(&flow->view->executor, qp, qp->number) != RECEIVER_LOCKED;
	if (flow->receiver_busy)
		return 0;
	if (qp->service.is_dynamic)
		dc_connection_enter(flow);
	else if (is_wired && qp->loan.has_receiver)
		loan_take_receiver(flow);

	const uint32_t done = packet_receiver_take(flow, packets, count);

	flow->receiver_busy = done < count && !replies_have_response(flow);
	if (is_wired && done == count && loan_review(flow))
		loan_give_receiver(flow, packets, count);
	else if (replies_pending(flow))
		replies_send(flow);
	if (qp->service.is_dynamic)
		dc_connection_leave(flow);
	receiver_unlock(&flow->view->executor, qp);
	expect_answer(flow);
	return done;
}

static bool is_held(const struct backlog *backlog, const struct packet *packet)
{
	for (uint32_t i = 0; i < backlog->count; i++)
		if (backlog->packets[i].psn == packet->psn)
			return true;
	return false;
}

/* A duplicate need not wait: it may be asking for the very response that holds the others up.
 * A read that is waiting already would be served twice. */
static void hold_request(struct flow *flow, const struct packet *packet)
{
	if (flow->qp->service.is_reliable && flow_has_passed(flow, packet->psn))
		replies_repeat(flow, packet);
	else if (OPCODES[packet->opcode].kind != PACKET_READ_REQUEST ||
		 !is_held(&flow->requests, packet))
		backlog_add(&flow->requests, packet);
	show_backlog(flow);
}

/* The packets are all requests, or all responses. */
static void take_run(struct flow *flow, const struct packet *packets, uint32_t count)
{
	uint32_t done = 0;

	for (const struct packet *packet = packets; packet < packets + count; packet++)
		if (unlikely(packet->fecn || packet->becn ||
			     network_has_ecn_mark(&packet->network)))
			notifications_take_marks(flow, packet);
	if (opcode_is_response(packets->opcode)) {
		if (!flow->responses.count)
			done = take_responses(flow, packets, count);
		for (uint32_t i = done; i < count; i++)
			backlog_add(&flow->responses, &packets[i]);
	} else {
		if (!flow->requests.count)
			done = take_requests(flow, packets, count);
		for (uint32_t i = done; i < count; i++)
			hold_request(flow, &packets[i]);
	}
	if (done < count || replies_pending(flow))
		resource_schedule(&flow->record->resource);
}

static bool of_one_connection(const struct packet *a, const struct packet *b)
{
	return a->dc_connection == b->dc_connection && a->source_qpn == b->source_qpn &&
	       a->access_key == b->access_key && a->network.slid == b->network.slid &&
	       gid_equal(&a->network.sgid, &b->network.sgid);
}

/* Whether they go to the same side of one queue pair. */
static bool alike(const struct packet *a, const struct packet *b)
{
	return a->dest_qpn == b->dest_qpn && a->migrated == b->migrated &&
	       opcode_is_response(a->opcode) == opcode_is_response(b->opcode) &&
	       (!opcode_has(a->opcode, HAS_DCKETH) || of_one_connection(a, b));
}

static bool is_own_packet(const struct qp_record *record, uint8_t port_number,
			  const struct packet *packet)
{
	const struct port *port = hca_port(record->resource.context->device->hca, port_number);

	return packet->source_qpn == record->qp->number &&
	       (port->traits.has_lids ? port_has_lid(port, packet->network.slid)
				      : port_gid_find(port, &packet->network.sgid) >= 0);
}

static void take_multicast(const struct device *device, uint8_t port, const struct packet *packet)
{
	const struct mcast_group *group = mcast_find(device, &packet->network.dgid);

	for (uint32_t i = 0; group && i < group->count; i++) {
		struct qp *qp = group->qps[i];
		struct qp_record *record = qp_record_find(device, qp->number);

		if ((record->blocks_own_multicast && is_own_packet(record, port, packet)) ||
		    !admits(&device->registry->view, qp, port, packet))
			continue;

		struct flow *flow = flow_get(record);

		if (!flow) {
			warn_of_packet_lost_for_memory();
			continue;
		}
		traffic_add_packets(&flow->record->summary.usage.received, packet, 1);
		take_run(flow, packet, 1);
	}
}

uint32_t packet_path_receive(struct device *device, uint8_t port, const struct packet *packets,
			     uint32_t count)
{
	struct view *view = &device->registry->view;
	const struct packet *end = packets + count;
	uint32_t unknown = 0;

	for (uint32_t run; packets < end; packets += run) {
		struct qp_record *record = qp_record_find(device, packets->dest_qpn);

		run = 1;
		if (unlikely(OPCODES[packets->opcode].kind == PACKET_CNP)) {
			notifications_take_cnp(device, port, packets);
			continue;
		}
		if (packets->dest_qpn == QPN_MULTICAST)
			take_multicast(device, port, packets);
		else
			unknown += !record;
		if (record && unlikely(record->qp->attr.path_mig_state != IBV_MIG_MIGRATED) &&
		    !follow_migration(record, port, packets))
			continue;
		if (!record || !admits(view, record->qp, port, packets))
			continue;
		while (packets + run < end && alike(packets, packets + run) &&
		       admits(view, record->qp, port, packets + run))
			run++;
		traffic_add_packets(&record->summary.usage.received, packets, run);

		struct flow *flow = flow_get(record);

		if (!flow)
			warn_of_packet_lost_for_memory();
		else if (opcode_has(packets->opcode, HAS_DCKETH))
			flow = dc_target_admit(flow, packets);
		if (flow)
			take_run(flow, packets, run);
	}
	return unknown;
}

static uint64_t next_visit_ns(struct flow *flow)
{
	uint64_t due_ns = TIME_NEVER;

	if (!flow->receiver_busy && !flow->outlet.wants_room[OUTLET_RESPONSES] &&
	    (flow->requests.count || replies_pending(flow)))
		due_ns = MAX(flow->replies.not_before_ns, flow->record->chaos.replies_ns);
	if (!flow->receiver_busy)
		due_ns = MIN(due_ns, flow->qp->loan.ack_due_ns ?: TIME_NEVER);
	if (!flow->receiver_busy && !flow->responses.count)
		return due_ns;
	flow->backoff_ns = backoff_double(flow->backoff_ns, FIRST_BACKOFF_NS, MAX_BACKOFF_NS);
	return MIN(due_ns, flow_now_ns(flow) + flow->backoff_ns);
}

uint64_t flow_attend(struct flow *flow)
{
	uint32_t responses = 0, requests = 0;

	if (flow->responses.count)
		responses = take_responses(flow, flow->responses.packets, flow->responses.count);
	if (flow->requests.count || replies_pending(flow) || loan_is_ack_due(flow))
		requests = take_requests(flow, flow->requests.packets, flow->requests.count);
	backlog_remove_first(&flow->responses, responses);
	backlog_remove_first(&flow->requests, requests);
	show_backlog(flow);
	flow->receiver_busy &=
		flow->requests.count || replies_pending(flow) || loan_is_ack_due(flow);
	if (responses || requests)
		flow->backoff_ns = 0;
	return next_visit_ns(flow);
}

uint64_t packet_path_attend(struct qp_record *record)
{
	struct flow *flow = flow_of(record);

	if (!flow)
		return TIME_NEVER;
	return flow->target ? dc_target_attend(flow) : flow_attend(flow);
}

void packet_path_add_footprint(const struct device *device, uint8_t port, uint32_t qpn,
			       struct footprint *footprint)
{
	const struct qp_record *record = qp_record_find(device, qpn);
	const struct pool *qps = &device->pools[RESOURCE_QP];

	if (!record || !flow_of(record))
		return;

	const struct qp *qp = record->qp;
	const struct flow *flow = flow_of(record);

	footprint_add(footprint, &device->registry, 1);
	footprint_add(footprint, &device->hca, 1);
	FOOTPRINT_ADD(footprint, device->identity.function);
	FOOTPRINT_ADD(footprint, *qps);
	footprint_add(footprint, &qps->objects[qpn_index(qpn) - qps->numbers.first], 1);
	footprint_add(footprint, device->hca, 1);
	footprint_add(footprint, hca_port(device->hca, port), offsetof(struct port, pkeys) + 2);
	footprint_add(footprint, &record->qp, 1);
	footprint_add(footprint, &record->extension, 1);
	FOOTPRINT_ADD(footprint, record->summary.usage.received);
	footprint_add(footprint, qp, offsetof(struct qp, sender));
	footprint_add(footprint, &qp->receiver, offsetof(struct qp_receiver, request));
	footprint_add(footprint, flow, offsetof(struct flow, outlet));
	footprint_add(footprint, &flow->message,
		      offsetof(struct flow, replies) - offsetof(struct flow, message) + 8);
	footprint_add(footprint, &flow->gap_reported,
		      offsetof(struct flow, target) - offsetof(struct flow, gap_reported));
}
