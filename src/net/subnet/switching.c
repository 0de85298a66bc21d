#include "net/subnet/switching.h"

#include "core/transport/engine.h"
#include "datapath/qp.h"
#include "net/subnet/deadlock.h"
#include "net/subnet/forward.h"
#include "net/transit.h"

#include <sys/mman.h>

#define RUN_PACKETS 64
/* A turn ends when one port has got so many. Senders then top their queues up, which keeps a shared
 * link a bottleneck for arbitration to divide. */
#define TURN_PACKETS 32
#define DRAIN_TURNS 64
/* For a multicast loop, whose copies multiply faster than flow control holds them back. A
 * packet that has passed few switches is in none, and so is as safe as any other. */
#define MULTICAST_LANE_PACKETS 1024
#define FEW_SWITCHES 7
#define NODES_IN_CACHE 512
#define TLB_BYTES ((size_t)8 << 20) /* what it covers in small pages */
#define COURSES_FOR_A_NODE 8
#define FEWEST_COURSES 1024

struct frame *frame_from_parcel(struct switching *switching, struct parcel *parcel, uint8_t index)
{
	struct frame *frame = frame_pool_take(&switching->frames, parcel, index);
	const struct packet *packet = &parcel->first;
	const struct subnet *subnet = switching->subnet;
	const enum cast unicast =
		packet->dest_qpn <= GSI_QPN && !packet_is_plain(packet) ? MANAGEMENT : UNICAST;

	if (!frame)
		return NULL;
	frame->wire_bytes = (uint16_t)(packet_traffic(packet).bytes + subnet->traits.framing_bytes);
	frame->tally = frame_tally(subnet_lid_is_multicast(subnet, packet->network.dlid) ? MULTICAST
											 : unicast,
				   packet->network.sl);
	frame->is_marked = packet->fecn || packet->becn;
	return frame;
}

struct frame *frame_create(struct switching *switching, const struct packet *packet)
{
	struct parcel *parcel = parcel_create(&switching->frames, packet, 1);
	struct frame *frame = parcel ? frame_from_parcel(switching, parcel, 0) : NULL;

	if (parcel)
		parcel_release(&switching->frames, parcel);
	return frame;
}

void switching_update_counters(struct switching *switching)
{
	for (struct lane **place = &switching->uncounted, *lane; (lane = *place);) {
		lane_update_counters(lane);
		lane->is_uncounted = lane_is_stopped(lane);
		if (lane->is_uncounted)
			place = &lane_details(lane)->next_uncounted;
		else
			*place = lane_details(lane)->next_uncounted;
	}
}

static void hand_over(struct subnet_port *in, const struct packet *packets, uint32_t count)
{
	const struct endpoint at = { in->node->device, subnet_device_port(subnet_end_port(in)) };

	if (!at.device)
		return;
	if (in->node->subnet->traits.deliver)
		in->node->subnet->traits.deliver(in, packets, count);
	else
		arrival_hand_to_transport(at, packets, count);
}

static bool has_foreign_gid(struct subnet_port *end, const struct network_header *network)
{
	const struct device *device = end->node->device;

	return device && network->framing == FRAMING_IB_GLOBAL &&
	       !subnet_lid_is_multicast(end->node->subnet, network->dlid) &&
	       !port_takes_gid(hca_port(device->hca, subnet_device_port(end)), &network->dgid);
}

/* Deals with a packet that came into the node by `in`, unless it is for the transport. */
static bool is_for_transport(struct subnet_port *in, const struct packet *packet)
{
	const struct subnet *subnet = in->node->subnet;

	if (packet->corrupted && !arrival_passes_crc(packet)) {
		forward_count_damage(subnet_end_port(in), true);
		return false;
	}
	if (packet->dest_qpn > GSI_QPN || subnet->traits.deliver)
		return !has_foreign_gid(subnet_end_port(in), &packet->network);
	switching_update_counters(subnet->switching);
	arrival_hand_to_mad(subnet->fabric, &in->node->ports[packet->entry_port],
			    (struct endpoint){ 0 }, packet);
	return false;
}

/* Reads the packet of a frame that has come into its end node by `in`, and goes on likewise. */
static ALWAYS_INLINE bool unpack(struct subnet_port *in, const struct frame *frame,
				 struct packet *packet)
{
	parcel_read(frame->parcel, frame->index, packet);
	if (frame->from->index != LANE_INTERNAL)
		packet->entry_port = in->number;
	return is_for_transport(in, packet);
}

static void deliver(struct switching *switching, struct landed *landing)
{
	struct packet run[RUN_PACKETS];
	uint32_t count = 0;

	for (const struct frame *frame = landing->frames.head; frame; frame = frame->next) {
		count += unpack(landing->in, frame, &run[count]);
		if (count == RUN_PACKETS) {
			hand_over(landing->in, run, count);
			count = 0;
		}
	}
	hand_over(landing->in, run, count);
	while (landing->frames.head)
		frame_free(switching, frame_queue_pop(&landing->frames));
	landing->count = 0;
}

static void end_turn(struct timeline *timeline)
{
	struct switching *switching = timeline->owner;

	for (struct landed *landing = switching->landings; landing; landing = landing->next)
		deliver(switching, landing);
	switching->landings = NULL;
	switching->landings_end = &switching->landings;
	switching_update_counters(switching);
}

static struct subnet_port *far_end(const struct lane *lane)
{
	return lane->index == LANE_INTERNAL ? lane_port(lane) : lane_port(lane)->peer;
}

NOINLINE static void note_landing(struct footprint *footprint, const struct subnet_port *in,
				  const struct frame *frame)
{
	footprint_add(footprint, frame->from->egress, sizeof(struct egress));
	footprint_add(footprint, &lane_port(frame->from)->peer, 1);
	footprint_add(footprint, in, offsetof(struct subnet_port, state));
	FOOTPRINT_ADD(footprint, *in->node);
	if (in->node->device)
		packet_path_add_footprint(in->node->device, subnet_device_port(in),
					  frame_headers(frame)->dest_qpn, footprint);
}

/* Takes over the frame. */
static void land(struct switching *switching, struct subnet_port *in, struct frame *frame)
{
	const struct lane *lane = frame->from;

	if (switching->timeline->is_timed) {
		struct footprint *footprint = lane->index < DATA_VLS && !lane->egress->feeds_switch
						      ? lane_renew_footprint(lane)
						      : NULL;
		struct packet packet;

		if (footprint)
			note_landing(footprint, in, frame);
		if (unpack(in, frame, &packet))
			hand_over(in, &packet, 1);
		frame_free(switching, frame);
		return;
	}

	struct landed *landing = &lane->egress->details->landings[lane->index == LANE_INTERNAL];

	if (!landing->count++) {
		landing->in = in;
		landing->next = NULL;
		*switching->landings_end = landing;
		switching->landings_end = &landing->next;
	}
	frame_queue_push(&landing->frames, frame);
	switching->timeline->stopping |= landing->count >= TURN_PACKETS;
}

/* Takes over a frame that no course vouches for. */
NOINLINE static void check_and_land(struct switching *switching, struct frame *frame)
{
	const struct forward_header header = packet_forward_header(frame_headers(frame));
	const bool is_internal = frame->from->index == LANE_INTERNAL;
	struct subnet_port *in = far_end(frame->from);
	const enum drop_reason drop = is_internal ? DROP_NONE : forward_accept(in, &header);

	if (drop) {
		forward_count_drop(in, drop, 1);
		frame_free(switching, frame);
		return;
	}

	const uint8_t sl = !is_internal || frame->switches
				   ? forward_arrival_sl(subnet_end_port(in), &header)
				   : frame_headers(frame)->network.sl;

	if (sl != frame_headers(frame)->network.sl) {
		struct packet *packet = frame_own_packet(&switching->frames, frame);

		if (!packet) {
			lane_count_discard(in, LANE_INTERNAL, CAUSE_OTHER);
			frame_free(switching, frame);
			return;
		}
		packet->network.sl = sl;
	}
	land(switching, in, frame);
}

static void take_credit(const struct switching *switching, const struct frame *frame)
{
	if (frame_is_controlled(frame) && frame->from->egress->feeds_switch &&
	    switching->control.take)
		switching->control.take(frame->from, frame);
}

/* For a frame that has crossed a link, and goes into no queue. */
static void return_credit(const struct switching *switching, const struct frame *frame)
{
	if (frame_is_controlled(frame) && frame->from->egress->feeds_switch &&
	    switching->control.give_back)
		switching->control.give_back(frame->from, frame,
					     timeline_now_ps(switching->timeline));
}

static void drop(struct switching *switching, struct frame *frame)
{
	return_credit(switching, frame);
	frame_free(switching, frame);
}

/* Takes over the frame. */
static ALWAYS_INLINE void enqueue(struct switching *switching, struct lane *lane,
				  struct frame *frame)
{
	const uint32_t most =
		tally_cast(frame->tally) == MULTICAST && frame->switches > FEW_SWITCHES
			? MULTICAST_LANE_PACKETS
		: frame_is_controlled(frame) ? UINT32_MAX
					     : QUEUE_OVERFLOW_PACKETS;

	if (likely(lane->count < most) &&
	    (!switching->control.admit || !frame_is_controlled(frame) ||
	     switching->control.admit(frame->from, lane, frame))) {
		lane_send(lane, frame);
		return;
	}
	lane_count_discard(lane_port(lane), lane->index, CAUSE_OTHER);
	drop(switching, frame);
}

static void tail_has_come(struct timeline *timeline, void *frame, uint32_t id)
{
	enqueue(timeline->owner, lane_with_id(timeline->owner, id), frame);
}

/* Takes over the frame. A faster link must not run out of its bytes, so it starts later. */
static ALWAYS_INLINE void pass_on(struct switching *switching, uint32_t id, struct frame *frame,
				  uint32_t tail_ps)
{
	struct lane *lane = lane_with_id(switching, id);
	const uint64_t wire_ps = egress_wire_ps(lane->egress, frame->wire_bytes);

	if (unlikely(wire_ps < tail_ps))
		timeline_post(switching->timeline,
			      timeline_now_ps(switching->timeline) + tail_ps - wire_ps,
			      tail_has_come, frame, id);
	else
		enqueue(switching, lane, frame);
}

uint8_t lane_for_hop(const struct hop *hop)
{
	if (!hop->out->number || !hop->out->peer)
		return LANE_INTERNAL;
	return hop->vl == MANAGEMENT_VL ? LANE_MANAGEMENT : hop->vl;
}

/* Each copy takes room in the switch. NULL without memory. */
static struct frame *copy_in_switch(struct switching *switching, const struct frame *frame)
{
	struct frame *copy = frame_create(switching, frame_headers(frame));

	if (copy) {
		copy->from = frame->from;
		copy->switches = frame->switches;
		take_credit(switching, copy);
	}
	return copy;
}

/* Takes over a frame that owns its packet. The last hop gets it, and the others a copy each. */
static void follow(struct switching *switching, struct frame *frame, const struct hop *hops,
		   uint32_t hop_count, uint32_t tail_ps)
{
	for (const struct hop *hop = hops; hop < hops + hop_count; hop++) {
		frame->parcel->first.network.sc = hop->sc;
		if (hop->drop) {
			forward_drop_at_hop(hop, frame_headers(frame));
			continue;
		}

		const uint8_t index = lane_for_hop(hop);
		const bool is_last = hop + 1 == hops + hop_count;
		struct frame *sent = !lane_of(hop->out, index) ? NULL
				     : is_last		       ? frame
							       : copy_in_switch(switching, frame);

		if (!sent) {
			lane_count_discard(hop->out, index, CAUSE_OTHER);
			continue;
		}
		pass_on(switching, lane_id(hop->out, index), sent, tail_ps);
		if (is_last)
			return;
	}
	drop(switching, frame);
}

/* Takes over a frame whose course has ended, or that had none. */
NOINLINE static void consult_tables(struct switching *switching, struct frame *frame,
				    uint32_t tail_ps)
{
	const struct forward_header header = packet_forward_header(frame_headers(frame));
	const bool is_looping = frame->switches >= forward_hop_limit(switching->subnet);
	struct subnet_port *in = far_end(frame->from);
	struct hop hops[TOPOLOGY_MAX_PORTS + 1];
	uint32_t hop_count = 1;

	frame->generation = 0;
	if (subnet_lid_is_permissive(switching->subnet, header.dlid)) {
		return_credit(switching, frame);
		check_and_land(switching, frame);
		return;
	}
	if (subnet_lid_is_multicast(switching->subnet, header.dlid))
		hop_count = forward_multicast(in, &header, hops);
	else
		hops[0] = forward_step(in, &header);
	/* A discard counts at the port that was to send, as in forward_walk. */
	for (struct hop *hop = hops; is_looping && hop < hops + hop_count; hop++) {
		if (!hop->drop) {
			hop->drop = DROP_LOOP;
			hop->dropped_at = hop->out;
		}
	}

	struct packet *packet = frame_own_packet(&switching->frames, frame);

	if (!packet) {
		lane_count_discard(in, LANE_INTERNAL, CAUSE_OTHER);
		drop(switching, frame);
		return;
	}
	frame->switches++;
	packet->entry_port = in->number;
	follow(switching, frame, hops, hop_count, tail_ps);
}

/* The filter may pass a copy on later, through switching_forward. */
static bool filter_takes(const struct subnet *subnet, const struct frame *frame)
{
	const struct packet_filter *filter = &subnet->fabric->filter;
	struct subnet_port *out = lane_port(frame->from);
	struct packet packet;

	parcel_read(frame->parcel, frame->index, &packet);
	packet.network.vl = lane_index_vl(frame->from->index);
	packet.switches = frame->switches;
	packet.reached = (uint32_t)(out->peer - subnet->ports) + 1;
	return filter->apply_on_cable(filter->owner, &packet, out);
}

/* Takes over the frame if its link has gone down under it, or if the filter wants it. */
NOINLINE static bool ends_on_cable(struct switching *switching, struct frame *frame)
{
	const struct lane *lane = frame->from;

	if (lane->index == LANE_INTERNAL)
		return false;
	if (lane->egress->dead >> lane->index & 1)
		forward_count_drop(lane_port(lane), DROP_PORT_NOT_ACTIVE, 1);
	else if (!switching->subnet->fabric->filter.work || !filter_takes(switching->subnet, frame))
		return false;
	drop(switching, frame);
	return true;
}

static ALWAYS_INLINE bool is_on_course(const struct switching *switching, const struct frame *frame)
{
	return frame->generation == switching->subnet->generation;
}

static ALWAYS_INLINE bool may_end_on_cable(const struct switching *switching,
					   const struct frame *frame)
{
	return !is_on_course(switching, frame) || switching->subnet->fabric->filter.work;
}

void switching_reach_switch(struct timeline *timeline, void *subject, uint32_t tail_ps)
{
	struct switching *switching = timeline->owner;
	struct frame *frame = subject;

	if (unlikely(may_end_on_cable(switching, frame)) && ends_on_cable(switching, frame))
		return;
	if (unlikely(!is_on_course(switching, frame) || frame->step == FRAME_STEPS)) {
		consult_tables(switching, frame, tail_ps);
		return;
	}
	frame->switches++;
	pass_on(switching, frame->steps[frame->step++], frame, tail_ps);
}

void switching_reach_end(struct timeline *timeline, void *subject, uint32_t value UNUSED)
{
	struct switching *switching = timeline->owner;
	struct frame *frame = subject;

	if (unlikely(may_end_on_cable(switching, frame)) && ends_on_cable(switching, frame))
		return;
	if (likely(is_on_course(switching, frame)))
		land(switching, far_end(frame->from), frame);
	else
		check_and_land(switching, frame);
}

static void go_on(struct timeline *timeline, void *subject, uint32_t value UNUSED)
{
	struct frame *frame = subject;

	if (frame->from->egress->feeds_switch)
		consult_tables(timeline->owner, frame, 0);
	else
		check_and_land(timeline->owner, frame);
}

void switching_resume(struct switching *switching, const struct packet *packet)
{
	struct subnet_port *out = switching->subnet->ports[packet->reached - 1].peer;
	struct lane *lane =
		lane_of(out, lane_for_hop(&(struct hop){ .out = out, .vl = packet->network.vl }));
	struct frame *frame = lane ? frame_create(switching, packet) : NULL;

	if (!frame)
		return;
	frame->from = lane;
	frame->switches = packet->switches;
	frame->parcel->first.reached = 0;
	take_credit(switching, frame);
	timeline_post(switching->timeline, 0, go_on, frame, 0);
}

void switching_drain(struct fabric *fabric)
{
	for (uint32_t turns = 1; timeline_take_turn(fabric->timeline) && turns < DRAIN_TURNS;)
		turns++;
}

/* The first in use from `index` on, or NULL. */
static struct egress *next_egress(const struct switching *switching, size_t index)
{
	for (; index < switching->egress_count; index = align_down(index, 64) + 64) {
		const uint64_t bits = switching->used[index / 64] >> index % 64;

		if (bits)
			return &switching->egresses[index + (size_t)__builtin_ctzll(bits)];
	}
	return NULL;
}

struct egress *switching_next_egress(const struct switching *switching, const struct egress *last)
{
	return next_egress(switching, last ? (size_t)(last - switching->egresses) + 1 : 0);
}

static void expire_lanes(struct timer *timer)
{
	struct switching *switching = container_of(timer, struct switching, tick);

	timeline_catch_up(switching->timeline);
	deadlock_watch(switching);
	for (struct egress *egress = NULL; (egress = switching_next_egress(switching, egress));) {
		for (uint32_t rest = egress->filled | egress->offered; rest; rest &= rest - 1)
			switching->control.tick(egress_lane(egress, (uint8_t)__builtin_ctz(rest)));
		if (egress->filled | egress->offered)
			switching_watch(switching);
	}
	/* In a large fabric, the timeline may still look at a frame that has ended. */
	if (switching->footprints)
		return;
	if (!frame_pool_trim(&switching->frames))
		switching_watch(switching);
	timeline_trim(switching->timeline);
}

struct switching *switching_create(struct subnet *subnet)
{
	const struct network_options *options = &subnet->fabric->options.network;
	const uint32_t ports = subnet->port_room;
	struct switching *switching =
		calloc(1, sizeof(*switching) + (ports / 64 + 1) * sizeof(*switching->used));

	if (!switching)
		return NULL;
	*switching = (struct switching){
		.subnet = subnet,
		.timeline = subnet->fabric->timeline,
		.control = *(subnet->traits.flow_control ?: &credit_flow_control),
		.latency_ps = options->switches.has_latency
				      ? options->switches.latency_ps
				      : subnet->traits.switch_latency_ns * PS_PER_NS,
		.cuts_through = options->switches.stores_and_forwards != TOGGLE_ON,
		.landings_end = &switching->landings,
		.course_count = 1U
				<< log2_ceil(MAX(COURSES_FOR_A_NODE * subnet->topology.node_count,
						 FEWEST_COURSES)),
		.egress_count = ports,
	};
	timer_init(&switching->tick, expire_lanes);
	switching->egresses = network_memory_map(ports * sizeof(struct egress), options->is_timed);
	switching->courses =
		network_memory_map(courses_bytes(switching->course_count), options->is_timed);
	if (options->is_timed && subnet->topology.node_count > NODES_IN_CACHE)
		switching->footprints =
			network_memory_map(ports * sizeof(struct footprint),
					   ports * sizeof(struct footprint) > TLB_BYTES);
	switching->suspect_counts =
		calloc(subnet->topology.node_count + SUBNET_SPARE_HOSTS, sizeof(uint16_t));
	if (!switching->egresses || !switching->courses || !switching->suspect_counts ||
	    !frame_pool_start(&switching->frames)) {
		switching_destroy(switching);
		return NULL;
	}
	switching->timeline->is_large = switching->footprints;
	switching->timeline->owner = switching;
	switching->timeline->end_turn = end_turn;
	return switching;
}

void switching_destroy(struct switching *switching)
{
	timer_cancel(switching->timeline->timers, &switching->tick);
	for (struct egress *egress = NULL; (egress = switching_next_egress(switching, egress));)
		egress_release(egress);
	if (switching->egresses)
		munmap(switching->egresses, switching->egress_count * sizeof(struct egress));
	if (switching->courses)
		munmap(switching->courses, courses_bytes(switching->course_count));
	if (switching->footprints)
		munmap(switching->footprints, switching->egress_count * sizeof(struct footprint));
	frame_pool_release(&switching->frames);
	free(switching->suspect_counts);
	free(switching);
}
