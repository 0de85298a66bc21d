#include "net/subnet/forward.h"

#include "datapath/qp.h"
#include "net/subnet/ecmp.h"
#include "net/subnet/tables.h"

#include <stdlib.h>

static const struct {
	enum port_counter counter;
	const char *text;
	enum error_cause cause;
} drops[DROP_REASONS] = {
	[DROP_NONE] = { COUNTER_XMIT_DISCARDS, .text = "it was not dropped" },
	[DROP_PORT_NOT_ACTIVE] = { COUNTER_XMIT_DISCARDS, "the sending port is not active",
				   CAUSE_INACTIVE },
	[DROP_PEER_NOT_ACTIVE] = { COUNTER_RCV_ERRORS, .text = "the receiving port is not active" },
	[DROP_NO_ROUTE] = { COUNTER_RCV_SWITCH_RELAY_ERRORS, "the switch has no route for the LID",
			    CAUSE_DLID_MAPPING },
	[DROP_SAME_PORT] = { COUNTER_RCV_SWITCH_RELAY_ERRORS,
			     "the switch routes the LID back where it came from", CAUSE_LOOPING },
	[DROP_NO_LANE] = { COUNTER_RCV_SWITCH_RELAY_ERRORS,
			   "the service level maps to no operational data lane", CAUSE_VL_MAPPING },
	[DROP_TOO_LONG] = { COUNTER_XMIT_DISCARDS, "the packet is longer than the link's MTU",
			    CAUSE_NEIGHBOR_MTU },
	[DROP_PARTITION_INBOUND] = { COUNTER_RCV_CONSTRAINT_ERRORS,
				     .text = "the switch does not let the partition in at this "
					     "port" },
	[DROP_PARTITION_OUTBOUND] = { COUNTER_XMIT_CONSTRAINT_ERRORS,
				      .text = "the switch does not let the partition out at this "
					      "port" },
	[DROP_WRONG_LID] = { COUNTER_RCV_ERRORS, "it reached a port that has another LID",
			     CAUSE_MALFORMED },
	[DROP_LOOP] = { COUNTER_XMIT_DISCARDS, "the switches forward the LID in a loop",
			CAUSE_SWITCH_LIFETIME },
};

const char *drop_reason_text(enum drop_reason reason)
{
	return drops[reason].text;
}

void forward_count_drop(struct subnet_port *dropped_at, enum drop_reason reason, uint64_t packets)
{
	/* Only a switch relays. An adapter discards what it has no lane for. */
	const enum port_counter counter = reason == DROP_NO_LANE && !dropped_at->node->tables
						  ? COUNTER_XMIT_DISCARDS
						  : drops[reason].counter;

	port_count_error(subnet_port_counters(dropped_at), counter, drops[reason].cause, packets);
}

void forward_count_damage(struct subnet_port *in, bool has_bad_crc)
{
	struct device *device = subnet_port_is_end(in) ? in->node->device : NULL;

	port_count_error(subnet_port_counters(in), COUNTER_RCV_ERRORS, CAUSE_LOCAL_PHYSICAL, 1);
	if (device && has_bad_crc)
		hca_port(device->hca, subnet_device_port(in))->hw_counters[HW_BAD_CRC]++;
}

void forward_count_wait(struct subnet_port *out, uint8_t vl, uint64_t waited_ps)
{
	const uint64_t ticks = waited_ps / subnet_port_tick_ps(out);

	subnet_port_counters(out)->values[COUNTER_XMIT_WAIT] += ticks;
	lane_count(out, vl, LANE_XMIT_WAIT, ticks);
}

void forward_count_symbol_error(struct subnet_port *in)
{
	port_count_error(subnet_port_counters(in), COUNTER_SYMBOL_ERRORS,
			 in->speed >= SPEED_FDR10 ? CAUSE_LANE_ERROR : CAUSE_OTHER, 1);
}

void forward_drop_packet(struct subnet_port *port, enum drop_reason reason,
			 const struct packet *packet)
{

	forward_count_drop(port, reason, 1);
	if (reason == DROP_PARTITION_INBOUND || reason == DROP_PARTITION_OUTBOUND)
		subnet_report_bad_key(port, PARTITION_KEY, packet);
}

void forward_drop_at_hop(const struct hop *hop, const struct packet *packet)
{
	forward_drop_packet(hop->dropped_at, hop->drop, packet);
	if (hop->drop == DROP_TOO_LONG || hop->drop == DROP_LOOP)
		lane_count(hop->dropped_at, hop->vl, LANE_XMIT_DISCARDS, 1);
}

static struct hop dropped(struct hop hop, enum drop_reason reason, struct subnet_port *at)
{
	hop.drop = reason;
	hop.dropped_at = at;
	return hop;
}

static bool carries(const struct subnet_port *port, const struct forward_header *header)
{
	return header->management ? port->state >= IBV_PORT_INIT : port->state == IBV_PORT_ACTIVE;
}

static uint8_t channel_for(const struct hop *hop, const struct forward_header *header)
{
	const struct subnet_port *from = hop->in ?: hop->out;
	const uint8_t sc =
		subnet_port_is_end(from)
			? port_channel_map(from, MAP_SL_TO_SC)[header->sl % SERVICE_LEVELS]
			: header->sc;

	return hop->in && hop->out->number ? port_sc_to_sc(hop->out, hop->in->number)[sc] : sc;
}

uint8_t forward_arrival_sl(const struct subnet_port *end, const struct forward_header *header)
{
	if (!end->node->subnet->traits.has_service_channels || header->management)
		return header->sl;
	return port_channel_map(end, MAP_SC_TO_SL)[header->sc] % SERVICE_LEVELS;
}

static uint8_t lane_for(const struct hop *hop, uint8_t sl)
{
	if (hop->out->node->subnet->traits.has_service_channels)
		return port_channel_map(hop->out, MAP_SC_TO_VL_TRANSMIT)[hop->sc];

	const uint64_t map = port_sl_to_vl(hop->out, hop->in ? hop->in->number : 0);

	return map >> 4 * (SERVICE_LEVELS - 1 - sl % SERVICE_LEVELS) & 0xf;
}

/* The checks on the way out, once the port is chosen. */
static struct hop leave(struct hop hop, const struct forward_header *header)
{
	struct subnet_port *out = hop.out;

	if (!carries(out, header))
		return dropped(hop, DROP_PORT_NOT_ACTIVE, out);
	if (header->management) {
		hop.vl = MANAGEMENT_VL;
		hop.sc = MANAGEMENT_SC;
		return hop;
	}
	if (out->node->subnet->traits.has_service_channels)
		hop.sc = channel_for(&hop, header);
	if (out->number == 0)
		return hop;
	hop.vl = lane_for(&hop, header->sl);
	if (hop.vl >= subnet_port_vl_count(out))
		return dropped(hop, DROP_NO_LANE, hop.in ? hop.in : out);
	if (out->enforces_outbound && !subnet_port_admits(out, header->pkey, false))
		return dropped(hop, DROP_PARTITION_OUTBOUND, out);
	if (header->payload_bytes > link_mtu_bytes(out->neighbor_mtu))
		return dropped(hop, DROP_TOO_LONG, out);
	return carries(out->peer, header) ? hop : dropped(hop, DROP_PEER_NOT_ACTIVE, out->peer);
}

static struct hop enter(struct subnet_port *in, const struct forward_header *header)
{
	const struct hop hop = { .in = in };

	if (in->number == 0 && !carries(in, header))
		return dropped(hop, DROP_PORT_NOT_ACTIVE, in);
	if (!header->management && in->enforces_inbound &&
	    !subnet_port_admits(in, header->pkey, true))
		return dropped(hop, DROP_PARTITION_INBOUND, in);
	return hop;
}

/* Lets the flow choose among the active ports of the group that the table's port is in. */
static void adapt(struct hop *hop, uint32_t lid, uint32_t flow)
{
	struct subnet_node *node = hop->out->node;
	const uint8_t routed = hop->out->number;
	struct subnet_port *members[TOPOLOGY_MAX_PORTS];
	uint32_t count = 0;

	for (uint32_t number = 1; routed && number <= node->port_count; number++) {
		struct subnet_port *port = &node->ports[number];

		if (switch_port_is_alternative(node, lid, routed, port->number) &&
		    port != hop->in && port->state == IBV_PORT_ACTIVE)
			members[count++] = port;
	}
	/* With the switch in the hash, one choice does not settle the next. */
	if (count)
		hop->out = members[(hash_add(hash_add(0, flow), node->index) >> 32) % count];
	hop->adaptive = count > 1;
}

struct hop forward_step(struct subnet_port *in, const struct forward_header *header)
{
	struct subnet_node *node = in->node;
	struct hop hop = enter(in, header);

	if (hop.drop)
		return hop;

	struct ecmp *ecmp = node->subnet->ecmp;
	const uint8_t number = ecmp ? ecmp_port(ecmp, node->ordinal, header->dlid, header->flow)
				    : switch_unicast_port(node, header->dlid);

	if (number > node->port_count)
		return dropped(hop, DROP_NO_ROUTE, in);
	hop.out = &node->ports[number];
	if (!ecmp && !header->management && switch_lid_is_adaptive(node, header->dlid))
		adapt(&hop, header->dlid, header->flow);
	return hop.out == in && number ? dropped(hop, DROP_SAME_PORT, in) : leave(hop, header);
}

struct hop forward_first(struct subnet_port *source, const struct forward_header *header)
{
	return source->node->tables ? forward_step(source, header)
				    : leave((struct hop){ .out = source }, header);
}

/* A multicast LID that the table lacks goes to a default port. */
static struct hop to_default_port(struct hop hop, const struct forward_header *header)
{
	struct subnet_node *node = hop.in->node;
	const struct switch_tables *tables = node->tables;
	const uint8_t number = hop.in->number == tables->default_multicast_primary_port
				       ? tables->default_multicast_other_port
				       : tables->default_multicast_primary_port;

	if (number > node->port_count || number == hop.in->number)
		return dropped(hop, DROP_NO_ROUTE, hop.in);
	hop.out = &node->ports[number];
	return leave(hop, header);
}

static uint32_t follow_tree(struct subnet_port *in, const struct forward_header *header,
			    struct hop *hops)
{
	const struct subnet_node *node = in->node;
	uint32_t count = 0;

	for (struct subnet_port *out = node->ports + 1; out <= node->ports + node->port_count;
	     out++)
		if (out != in && node->subnet->traits.is_on_tree(out, header->dlid))
			hops[count++] = leave((struct hop){ .in = in, .out = out }, header);
	return count;
}

uint32_t forward_multicast(struct subnet_port *in, const struct forward_header *header,
			   struct hop hops[TOPOLOGY_MAX_PORTS + 1])
{
	struct subnet_node *node = in->node;
	bool is_listed = false;
	uint32_t count = 0;

	hops[0] = enter(in, header);
	if (hops[0].drop)
		return 1;
	if (node->subnet->traits.is_on_tree)
		return follow_tree(in, header, hops);
	for (uint32_t first = 0; first <= node->port_count; first += PORTS_PER_MASK) {
		unsigned int mask =
			switch_multicast_mask(node, header->dlid, first / PORTS_PER_MASK);

		for (is_listed |= mask != 0; mask; mask &= mask - 1) {
			struct subnet_port *out =
				&node->ports[first + (uint32_t)__builtin_ctz(mask)];

			if (out != in)
				hops[count++] = leave((struct hop){ .in = in, .out = out }, header);
		}
	}
	if (!is_listed)
		hops[count++] = to_default_port((struct hop){ .in = in }, header);
	return count;
}

enum drop_reason forward_accept(const struct subnet_port *end, const struct forward_header *header)
{
	return !subnet_lid_is_unicast(end->node->subnet, header->dlid) ||
			       subnet_port_has_lid(end, header->dlid)
		       ? DROP_NONE
		       : DROP_WRONG_LID;
}

static struct hop arrive(struct hop hop, struct subnet_port *end,
			 const struct forward_header *header)
{
	return forward_accept(end, header) ? dropped(hop, DROP_WRONG_LID, end) : hop;
}

/* What becomes of a packet at the far end of a link, which is the `links`th that it crosses. */
static struct hop next_hop(struct subnet_port *in, const struct forward_header *header,
			   uint32_t links)
{
	if (!in->node->tables)
		return arrive((struct hop){ .in = in }, in, header);

	const struct hop hop = forward_step(in, header);

	if (hop.drop || hop.out->number == 0 || links < forward_hop_limit(in->node->subnet))
		return hop;
	return dropped(hop, DROP_LOOP, hop.out);
}

struct walk forward_walk(struct subnet_port *source, const struct forward_header *header,
			 hop_visitor *visit, void *context)
{
	struct walk walk = { .mtu = IBV_MTU_4096, .sl = header->sl };
	struct forward_header carried = *header;

	if (subnet_port_has_lid(source, header->dlid) && carries(source, header)) {
		walk.arrived = walk.entered = source;
		return walk;
	}
	for (struct hop hop = forward_first(source, header);;
	     hop = next_hop(hop.out->peer, &carried, ++walk.links)) {
		if (!hop.drop && hop.out && hop.out->number == 0)
			hop = arrive(hop, hop.out, header);
		if (visit)
			visit(context, &hop);
		walk.adaptive |= hop.adaptive;
		if (hop.drop) {
			walk.drop = hop.drop;
			walk.dropped_at = hop.dropped_at;
			return walk;
		}
		if (hop.out)
			carried.sc = hop.sc;
		if (!hop.out || hop.out->number == 0) {
			walk.entered = hop.in ?: source;
			walk.arrived = subnet_end_port(walk.entered);
			walk.sl = forward_arrival_sl(walk.arrived, &carried);
			return walk;
		}
		walk.mtu = MIN(walk.mtu, hop.out->neighbor_mtu);
	}
}

static void keep_crossing(void *context, const struct hop *hop)
{
	struct way *way = context;

	if (!hop->drop && hop->out && hop->out->number && way->count < WAY_CROSSINGS)
		way->crossings[way->count++] = (struct crossing){ hop->out, hop->vl };
}

void way_find(struct way *way, struct subnet_port *source, const struct forward_header *header)
{
	const struct subnet *subnet = source->node->subnet;

	way->origin = source;
	way->count = 0;
	if (subnet_lid_is_unicast(subnet, header->dlid))
		forward_walk(source, header, keep_crossing, way);
	else if (subnet_lid_is_permissive(subnet, header->dlid) && source->peer)
		way->crossings[way->count++] = (struct crossing){ source, MANAGEMENT_VL };
}

struct forward_header path_forward_header(const struct subnet_port *source, const struct path *path,
					  const struct qp *qp)
{
	if (source->node->subnet->traits.header_of_path)
		return source->node->subnet->traits.header_of_path(source, path, qp);
	return (struct forward_header){
		.dlid = path->dlid,
		.sl = path->address.sl,
		.pkey = subnet_port_pkey(source, qp ? qp->attr.pkey_index : 0),
		.payload_bytes = mtu_bytes(qp ? qp->attr.path_mtu : subnet_port_verbs_mtu(source)),
	};
}

struct subnet_trail {
	struct trail trail;
	uint32_t count;
	uint8_t sl;
	struct trail_ends ends;
	struct crossing crossings[];
};

static void count(const struct trail *trail, struct traffic traffic)
{
	const struct subnet_trail *own = container_of(trail, struct subnet_trail, trail);

	for (uint32_t i = 0; i < own->count; i++) {
		struct subnet_port *out = own->crossings[i].out;

		/* End ports count their totals for themselves. */
		if (!subnet_port_is_end(out) || own->ends.starts_virtual)
			port_count_sent(subnet_port_counters(out), traffic, UNICAST);
		if (!subnet_port_is_end(out->peer) || own->ends.ends_virtual)
			port_count_received(subnet_port_counters(out->peer), traffic, UNICAST);
		lane_count_link(out, own->crossings[i].vl, own->sl, traffic);
	}
}

struct trail *subnet_lay_trail(struct subnet_port *source, const struct forward_header *header,
			       struct trail_ends ends)
{
	struct way way;

	way_find(&way, source, header);

	const size_t bytes = way.count * sizeof(*way.crossings);
	struct subnet_trail *own = way.count ? malloc(sizeof(*own) + bytes) : NULL;

	if (!own)
		return NULL;
	own->trail.count = count;
	own->count = way.count;
	own->sl = header->sl;
	own->ends = ends;
	memcpy(own->crossings, way.crossings, bytes);
	return &own->trail;
}
