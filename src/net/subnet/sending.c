/* net/subnet/sending.c: how a packet gets from its sender into the first lane. */
#include "net/capture.h"
#include "net/subnet/forward.h"
#include "net/subnet/switching.h"
#include "net/transit.h"

/* Where a packet waits first. A port's own LID leads to that port, over no cable. */
static uint8_t first_lane(struct subnet_port *origin, const struct forward_header *header,
			  struct hop *hop)
{
	*hop = (struct hop){ .out = origin, .vl = MANAGEMENT_VL, .sc = MANAGEMENT_SC };
	if (!header->management)
		*hop = (struct hop){ .out = origin,
				     .sc = port_channel_map(
					     origin, MAP_SL_TO_SC)[header->sl % SERVICE_LEVELS] };
	if (!subnet_lid_is_permissive(origin->node->subnet, header->dlid)) {
		if (subnet_port_has_lid(origin, header->dlid) &&
		    (header->management || origin->state == IBV_PORT_ACTIVE))
			return LANE_INTERNAL;
		*hop = forward_first(origin, header);
	}
	return hop->drop ? NO_LANE : lane_for_hop(hop);
}

static bool has_room(struct subnet_port *origin, const struct packet *packet)
{
	const struct forward_header header = packet_forward_header(packet);
	struct hop hop;
	const uint8_t index = first_lane(origin, &header, &hop);
	const struct lane *lane = index == NO_LANE ? NULL : lane_find(hop.out, index);

	return !lane || lane->count < QUEUE_PACKETS;
}

/* Takes over the frame. */
static void queue_at_origin(struct switching *switching, struct lane *lane, struct frame *frame)
{
	if (lane->count < QUEUE_OVERFLOW_PACKETS) {
		lane_send(lane, frame);
		return;
	}
	lane_count_discard(lane_port(lane), lane->index, CAUSE_OTHER);
	frame_free(switching, frame);
}

/* No switch sends a packet back, so the adapter serves its own members. */
static void copy_to_own_port(struct switching *switching, struct subnet_port *origin,
			     const struct packet *packet)
{
	struct lane *lane = lane_of(origin, LANE_INTERNAL);
	struct frame *frame = lane ? frame_create(switching, packet) : NULL;

	if (frame)
		queue_at_origin(switching, lane, frame);
}

/* For a frame without a course. Returns its lane, or NULL after a drop. */
NOINLINE static struct lane *set_out_by_tables(struct switching *switching,
					       struct subnet_port *origin, struct packet *packet,
					       const struct forward_header *header)
{
	struct hop hop;
	const uint8_t index = first_lane(origin, header, &hop);

	packet->network.vl = hop.vl;
	packet->network.sc = hop.sc;
	if (origin->state != IBV_PORT_DOWN)
		capture_packets(switching->subnet->fabric->capture, packet, 1);
	if (subnet_lid_is_multicast(switching->subnet, header->dlid) &&
	    origin->state == IBV_PORT_ACTIVE)
		copy_to_own_port(switching, origin, packet);
	if (index == NO_LANE) {
		forward_drop_at_hop(&hop, packet);
		return NULL;
	}
	return lane_of(hop.out, index);
}

/* The parcel's first frame writes these for all, so the others need a copy only after a change. */
static bool set_lane_fields(struct switching *switching, struct frame *frame, uint8_t vl,
			    uint8_t sc)
{
	struct packet *packet = &frame->parcel->first;

	if (packet->network.vl == vl && packet->network.sc == sc)
		return true;
	if (frame->index && !(packet = frame_own_packet(&switching->frames, frame)))
		return false;
	packet->network.vl = vl;
	packet->network.sc = sc;
	return true;
}

NOINLINE static void capture_frame(struct capture *capture, const struct frame *frame)
{
	struct packet packet;

	parcel_read(frame->parcel, frame->index, &packet);
	capture_packets(capture, &packet, 1);
}

/* Takes over the frame of `packet`, which is NULL without memory. Returns its first lane, or NULL
 * after a drop. */
static struct lane *set_out(struct switching *switching, const struct packet *packet,
			    struct frame *frame)
{
	const struct forward_header header = packet_forward_header(packet);
	struct subnet_port *origin = packet_origin(switching->subnet, packet);
	struct capture *capture = switching->subnet->fabric->capture;
	uint8_t sc = 0;
	struct lane *first = frame && tally_cast(frame->tally) == UNICAST &&
					     subnet_lid_is_unicast(switching->subnet, header.dlid)
				     ? course_set(switching, frame, &header, &sc)
				     : NULL;

	if (likely(first && set_lane_fields(switching, frame, first->index, sc))) {
		if (unlikely(capture))
			capture_frame(capture, frame);
		return first;
	}

	struct packet *own = frame && !first ? frame_own_packet(&switching->frames, frame) : NULL;

	if (own) {
		own->entry_port = origin->number;
		first = set_out_by_tables(switching, origin, own, &header);
		if (first)
			return first;
	} else {
		lane_count_discard(origin, LANE_INTERNAL, CAUSE_OTHER);
	}
	if (frame)
		frame_free(switching, frame);
	return NULL;
}

struct frame *switching_set_out(struct switching *switching, struct parcel *parcel, uint8_t index,
				struct lane **first)
{
	struct frame *frame = frame_from_parcel(switching, parcel, index);

	*first = set_out(switching, &parcel->first, frame);
	return *first ? frame : NULL;
}

void switching_forward(struct fabric *fabric, const struct packet *packet)
{
	struct switching *switching = fabric->subnet->switching;

	timeline_catch_up(switching->timeline);
	if (unlikely(packet->reached)) {
		switching_resume(switching, packet);
		return;
	}

	struct frame *frame = frame_create(switching, packet);
	struct lane *lane = set_out(switching, packet, frame);

	if (lane)
		queue_at_origin(switching, lane, frame);
}

static void complete_header(struct subnet_port *from, struct packet *packet)
{
	const struct subnet *subnet = from->node->subnet;

	packet->origin = (uint32_t)(from - subnet->ports);
	if (subnet->traits.frame)
		subnet->traits.frame(subnet, packet);
}

struct lane *switching_prepare(struct subnet_port *from, struct packet *packet)
{
	complete_header(from, packet);

	const struct forward_header header = packet_forward_header(packet);
	struct hop hop;
	const uint8_t index = first_lane(from, &header, &hop);

	return index == NO_LANE ? lane_of(from, LANE_INTERNAL) : lane_of(hop.out, index);
}

void switching_complete(struct endpoint from, struct packet *packet)
{
	struct subnet_port *origin = subnet_port_of(from.device, from.port);

	complete_header(origin, packet);

	const struct forward_header header = packet_forward_header(packet);
	struct hop hop;

	first_lane(origin, &header, &hop);
	packet->network.vl = hop.vl;
	packet->network.sc = hop.sc;
}

uint32_t subnet_transmit(struct subnet_port *from, const struct packet *packets, uint32_t count,
			 bool may_refuse)
{
	const struct subnet *subnet = from->node->subnet;
	const struct packet_filter *filter = &subnet->fabric->filter;

	for (uint32_t taken = 0; taken < count; taken++) {
		struct packet packet = packets[taken];

		complete_header(from, &packet);
		if (may_refuse && (!has_room(from, &packet) || filter_holds_back(filter, &packet)))
			return taken;
		if (filter->work)
			filter->apply(filter->owner, &packet);
		else
			switching_forward(subnet->fabric, &packet);
	}
	return count;
}
