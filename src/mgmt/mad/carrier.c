/* mgmt/mad/carrier.c: wraps MADs in packets and takes them from port to port. In a subnet it walks
 * the route at once, unless something needs to see packets. */
#include "core/address.h"
#include "datapath/framing.h"
#include "mgmt/mad/layer.h"
#include "net/capture.h"
#include "net/subnet/forward.h"
#include "net/subnet/switching.h"
#include "net/subnet/tables.h"
#include "proto/ib/opcode.h"
#include "proto/mad/directed.h"

#include <errno.h>

#define REPLY_HOP_LIMIT 255
#define MAD_OPCODE (OPCODE_UD | OPCODE_SEND_ONLY)
#define GSI_UDP_SOURCE_PORT 0xc001

static struct port *device_port(struct mad_port port)
{
	return hca_port(port.device->hca, port.number);
}

static uint8_t gid_index(struct mad_port at, const union ibv_gid *gid)
{
	if (!at.subnet_port)
		return (uint8_t)MAX(port_gid_find(device_port(at), gid), 0);
	for (uint32_t index = 0; index < GUID_CAPACITY; index++)
		if (subnet_port_gid(at.subnet_port, index).global.interface_id ==
		    gid->global.interface_id)
			return (uint8_t)index;
	return 0;
}

static uint8_t path_bits(const struct subnet_port *port, uint32_t lid)
{
	return (uint8_t)(lid & ((1U << port->lmc) - 1));
}

static int address_on_device(struct mad_port from, const struct mad_address *to,
			     struct packet *packet)
{
	const struct port *port = device_port(from);
	const struct ibv_ah_attr vector = {
		.grh = to->grh, .sl = to->sl, .is_global = to->is_global, .port_num = from.number
	};
	const int status = address_check(from.device, &vector);

	if (status)
		return status;
	if (to->pkey_index >= port->pkey_count || packet->source_qpn == SMI_QPN)
		return -EINVAL;
	packet->network = port_network_header(port, &vector, &port->gids[to->grh.sgid_index].gid);
	packet->network.udp_source_port = GSI_UDP_SOURCE_PORT;
	packet->pkey = port->pkeys[to->pkey_index];
	return 0;
}

/* An SMP has one of the two management keys if the link layer has those; elsewhere its key counts
 * for nothing. */
static uint16_t smp_pkey(const struct subnet_port *from, uint16_t index)
{
	return from->node->subnet->traits.has_management_pkey &&
			       subnet_port_pkey(from, index) == OPA_PKEY_LIMITED_MANAGEMENT
		       ? OPA_PKEY_LIMITED_MANAGEMENT
		       : PKEY_DEFAULT;
}

static int address_on_subnet(const struct subnet_port *from, const struct mad_address *to,
			     struct packet *packet)
{
	struct network_header *network = &packet->network;

	network->framing = FRAMING_IB_LOCAL;
	network->slid = from->lid | path_bits(from, to->path_bits);
	network->dlid = to->lid == OPA_DIRECTED_PERMISSIVE_LID ? mad_permissive_lid(from) : to->lid;
	if (packet->source_qpn == SMI_QPN) {
		network->vl = MANAGEMENT_VL;
		packet->pkey = smp_pkey(from, to->pkey_index);
		packet->dest_qpn = SMI_QPN;
		packet->qkey = 0;
		return 0;
	}
	if (to->pkey_index >= subnet_end_port_pkeys(from->node) ||
	    (to->is_global && to->grh.sgid_index >= GUID_CAPACITY))
		return -EINVAL;
	network->sl = to->sl % SERVICE_LEVELS;
	packet->pkey = subnet_port_pkey(from, to->pkey_index);
	if (!to->is_global)
		return 0;
	network->framing = FRAMING_IB_GLOBAL;
	network->sgid = subnet_port_gid(from, to->grh.sgid_index);
	network->dgid = to->grh.dgid;
	network->flow_label = to->grh.flow_label;
	network->traffic_class = to->grh.traffic_class;
	network->hop_limit = to->grh.hop_limit;
	return network->sgid.global.interface_id ? 0 : -ENODATA;
}

/* The packet borrows `mad`. Returns as mad_send. */
static int mad_wrap(struct mad_port from, const struct mad_address *to, struct bytes mad,
		    struct packet *packet)
{
	const bool is_smp = mad_class_is_subnet(field_get8(mad, MAD_CLASS));

	/* A Q_Key with its top bit set stands for the queue pair's own (10.2.5). */
	*packet = (struct packet){ .opcode = MAD_OPCODE,
				   .dest_qpn = to->qpn & QPN_MASK,
				   .psn = mad_layer_of(from.fabric)->psn++ & PSN_MASK,
				   .qkey = to->qkey >> 31 ? GSI_QKEY : to->qkey,
				   .source_qpn = is_smp ? SMI_QPN : GSI_QPN,
				   .payload = mad.data,
				   .payload_bytes = (uint32_t)mad.length };
	return from.subnet_port ? address_on_subnet(from.subnet_port, to, packet)
				: address_on_device(from, to, packet);
}

static struct mad_address reply_address(struct mad_port at, const struct packet *packet,
					uint16_t pkey_index)
{
	const struct network_header *sent = &packet->network;
	struct mad_address address = {
		.lid = sent->slid,
		.qpn = packet->source_qpn,
		.qkey = packet->qkey,
		.pkey_index = pkey_index,
		.sl = sent->sl,
		.path_bits = at.subnet_port && sent->dlid != mad_permissive_lid(at.subnet_port)
				     ? path_bits(at.subnet_port, sent->dlid)
				     : 0,
		.is_global = sent->framing != FRAMING_IB_LOCAL,
	};

	if (address.is_global)
		address.grh = (struct ibv_global_route){ .dgid = sent->sgid,
							 .flow_label = sent->flow_label,
							 .sgid_index = gid_index(at, &sent->dgid),
							 .hop_limit = REPLY_HOP_LIMIT,
							 .traffic_class = sent->traffic_class };
	return address;
}

RARE static void count_malformed(struct mad_port at)
{
	const struct device *device = at.subnet_port ? at.subnet_port->node->device : at.device;
	const uint8_t number = at.subnet_port ? subnet_device_port(at.subnet_port) : at.number;

	if (device)
		hca_port(device->hca, number)->hw_counters[HW_MALFORMED]++;
}

RARE static void report_bad_key(struct mad_port at, const struct packet *packet, bool is_pkey)
{
	if (at.subnet_port)
		subnet_report_bad_key(at.subnet_port, is_pkey ? PARTITION_KEY : QUEUE_KEY, packet);
	else
		++*(is_pkey ? &device_port(at)->bad_pkeys : &device_port(at)->bad_qkeys);
}

static int match_pkey(struct mad_port at, uint16_t pkey)
{
	return at.subnet_port ? subnet_port_pkey_match(at.subnet_port, pkey)
			      : port_pkey_match(device_port(at), pkey);
}

static bool comes_from_here(struct mad_port at, const struct packet *packet)
{
	const struct bytes mad = { packet->payload, packet->payload_bytes };
	const uint32_t lid = packet->network.slid;

	if (field_get(mad, MAD_CLASS) == MAD_CLASS_SUBNET_DIRECTED &&
	    field_get(mad, DIRECTED_HOP_COUNT))
		return false;
	if (lid == mad_permissive_lid(at.subnet_port))
		return field_get(mad, MAD_CLASS) != MAD_CLASS_SUBNET;
	return subnet_port_has_lid(at.subnet_port, lid);
}

/* A limited member of the management partition may ask its own node, and answer or alert any. */
static int match_management_pkey(struct mad_port at, const struct packet *packet)
{
	const struct bytes mad = { packet->payload, packet->payload_bytes };
	const uint8_t method = field_get8(mad, MAD_METHOD);
	const bool is_local =
		packet->pkey == OPA_PKEY_LIMITED_MANAGEMENT && comes_from_here(at, packet);

	if (packet->dest_qpn != SMI_QPN)
		return match_pkey(at, is_local ? OPA_PKEY_FULL_MANAGEMENT : packet->pkey);
	if (packet->pkey != OPA_PKEY_FULL_MANAGEMENT && !is_local &&
	    (method == MAD_METHOD_GET || method == MAD_METHOD_SET))
		return -1;
	return MAX(match_pkey(at, OPA_PKEY_FULL_MANAGEMENT), 0);
}

/* Makes the checks of QP0 or QP1. False for a packet that fails one, which is counted. */
static bool mad_unwrap(struct mad_port at, uint8_t entry_port, const struct packet *packet,
		       struct mad_datagram *datagram)
{
	const struct bytes mad = { packet->payload, packet->payload_bytes };
	const bool is_smp = packet->dest_qpn == SMI_QPN;
	const bool is_well_formed = packet->opcode == MAD_OPCODE &&
				    mad.length >= mad_length_min(at, mad) &&
				    is_smp == mad_class_is_subnet(field_get8(mad, MAD_CLASS)) &&
				    (!is_smp || (at.subnet_port && packet->source_qpn == SMI_QPN));
	const int pkey_index = at.fabric->link_layer->subnet.has_management_pkey
				       ? match_management_pkey(at, packet)
			       : is_smp ? 0
					: match_pkey(at, packet->pkey);

	if (is_well_formed && pkey_index >= 0 && (is_smp || packet->qkey == GSI_QKEY)) {
		*datagram = (struct mad_datagram){ at,
						   entry_port,
						   reply_address(at, packet, (uint16_t)pkey_index),
						   { mad.data,
						     MIN(mad.length, mad_length_max(at, mad)) } };
		return true;
	}
	if (is_well_formed)
		report_bad_key(at, packet, pkey_index < 0);
	else
		count_malformed(at);
	return false;
}

static bool is_directed(const struct packet *packet)
{
	const struct bytes mad = { packet->payload, packet->payload_bytes };

	return packet->dest_qpn == SMI_QPN &&
	       field_get(mad, MAD_CLASS) == MAD_CLASS_SUBNET_DIRECTED &&
	       mad.length >= (mad_is_opa(mad) ? OPA_SMP_DIRECTED_DATA_OFFSET : MAD_SIZE);
}

/* On the packet path, a datagram of QP1 must not overtake the data that waits in the switches. */
static bool needs_link(const struct fabric *fabric, const struct packet *packet)
{
	if (capture_is_active(fabric->capture) || fabric->filter.work)
		return true;
	return packet->source_qpn == GSI_QPN &&
	       (packet->dest_qpn != GSI_QPN ||
		subnet_lid_is_multicast(fabric->subnet, packet->network.dlid) ||
		fabric->options.path != PATH_DIRECT);
}

static void count_cable(struct subnet_port *out, uint8_t vl, const struct packet *packet)
{
	const struct traffic traffic = packet_traffic(packet);

	port_count_sent(subnet_port_counters(out), traffic, MANAGEMENT);
	port_count_received(subnet_port_counters(out->peer), traffic, MANAGEMENT);
	lane_count_link(out, vl, packet->network.sl, traffic);
}

static void count_hop(void *packet, const struct hop *hop)
{
	if (!hop->drop && hop->out && hop->out->peer)
		count_cable(hop->out, hop->vl, packet);
}

static void arrive(struct subnet_port *entered, const struct packet *packet)
{
	const struct mad_port at = mad_port_of_subnet(entered);
	struct mad_datagram datagram;

	if (!mad_unwrap(at, entered->number, packet, &datagram) ||
	    inbox_add(&mad_layer_of(at.fabric)->inbox, &datagram))
		return;

	const enum port_counter overflow =
		packet->dest_qpn == SMI_QPN ? COUNTER_VL15_DROPPED : COUNTER_QP1_DROPPED;

	subnet_port_counters(at.subnet_port)->values[overflow]++;
}

/* These two return the port by which it comes into the next node that must look at it, or NULL if
 * it is lost or has become the link's. */
static struct subnet_port *go_by_lid(struct subnet_port *source, struct packet *packet)
{
	struct fabric *fabric = source->node->subnet->fabric;
	const struct forward_header header = { .dlid = packet->network.dlid,
					       .flow = packet->network.slid,
					       .payload_bytes = packet->payload_bytes,
					       .pkey = packet->pkey,
					       .sl = packet->network.sl,
					       .management = packet->source_qpn == SMI_QPN };

	if (needs_link(fabric, packet) &&
	    !(header.management && subnet_port_has_lid(source, header.dlid))) {
		subnet_transmit_one(source, packet);
		return NULL;
	}

	const struct walk walk = forward_walk(source, &header, count_hop, packet);

	if (walk.drop)
		forward_drop_packet(walk.dropped_at, walk.drop, packet);
	return walk.drop ? NULL : walk.entered;
}

static struct subnet_port *go_by_cable(struct subnet_node *node, uint32_t number,
				       struct packet *packet)
{
	struct fabric *fabric = node->subnet->fabric;

	if (number > node->port_count)
		return NULL;

	struct subnet_port *out = &node->ports[number];

	if (!out->peer || out->state < IBV_PORT_INIT) {
		forward_count_drop(out, DROP_PORT_NOT_ACTIVE, 1);
		return NULL;
	}
	packet->network.slid = mad_permissive_lid(out);
	packet->network.dlid = mad_permissive_lid(out);
	if (needs_link(fabric, packet)) {
		subnet_transmit_one(out, packet);
		return NULL;
	}
	count_cable(out, MANAGEMENT_VL, packet);
	return out->peer;
}

/* Each step moves the hop pointer the same way, so this ends. False if the first node discards. */
static bool follow_route(struct subnet_port *at, enum directed_entry entry,
			 const struct packet *sent)
{
	uint8_t smp[MAD_BYTES_MAX];
	struct packet packet = *sent;

	packet.payload_bytes = MIN(sent->payload_bytes, sizeof(smp));
	packet.payload = memcpy(smp, sent->payload, packet.payload_bytes);
	while (at) {
		const struct directed_move move =
			directed_step((struct writable_bytes){ smp, sizeof(smp) },
				      (struct directed_place){ entry, at->node->kind == NODE_SWITCH,
							       at->number });

		switch (move.kind) {
		case DIRECTED_DISCARD:
			return entry != DIRECTED_SENT_HERE;
		case DIRECTED_DELIVER:
			arrive(at, &packet);
			return true;
		case DIRECTED_LEAVE_BY_PORT:
			at = go_by_cable(at->node, move.target, &packet);
			entry = DIRECTED_CAME_BY_CABLE;
			break;
		case DIRECTED_LEAVE_FOR_LID:
			packet.network.slid = subnet_end_port(at)->lid;
			packet.network.dlid = move.target;
			at = go_by_lid(subnet_end_port(at), &packet);
			entry = DIRECTED_CAME_BY_LID;
			break;
		}
	}
	return true;
}

static void enter_node(struct subnet_port *entered, const struct packet *packet)
{
	const bool by_cable = packet->network.dlid == mad_permissive_lid(entered);

	if (is_directed(packet))
		follow_route(entered, by_cable ? DIRECTED_CAME_BY_CABLE : DIRECTED_CAME_BY_LID,
			     packet);
	else
		arrive(entered, packet);
}

void mad_receive_packet(struct subnet_port *in, struct endpoint at, const struct packet *packet)
{
	struct mad_datagram datagram;

	if (in && packet->dest_qpn == SMI_QPN)
		enter_node(in, packet);
	else if (mad_unwrap(in ? mad_port_of_subnet(in) : mad_port_of_device(at.device, at.port),
			    in ? in->number : at.port, packet, &datagram))
		mad_dispatch(&datagram);
}

/* An SMP to the permissive LID is for the next node, whatever that is called. */
static void send_on_subnet(struct subnet_port *source, struct packet *packet)
{
	const bool to_neighbor = packet->network.dlid == mad_permissive_lid(source) &&
				 packet->source_qpn == SMI_QPN && source->number;
	struct subnet_port *entered = to_neighbor
					      ? go_by_cable(source->node, source->number, packet)
					      : go_by_lid(source, packet);

	if (entered)
		enter_node(entered, packet);
}

int mad_send(struct mad_port from, const struct mad_address *to, struct bytes mad)
{
	struct packet packet;
	const int status =
		mad.length < mad_length_min(from, mad) || mad.length > mad_length_max(from, mad)
			? -EINVAL
			: mad_wrap(from, to, mad, &packet);

	if (status)
		return status;
	if (!from.subnet_port) {
		fabric_operations(from.fabric)
			->transmit_one(from.fabric, (struct endpoint){ from.device, from.number },
				       &packet);
	} else if (is_directed(&packet) && directed_starts_at_sender(mad)) {
		packet.network.slid = mad_permissive_lid(from.subnet_port);
		packet.network.dlid = mad_permissive_lid(from.subnet_port);
		return follow_route(from.subnet_port, DIRECTED_SENT_HERE, &packet) ? 0 : -EINVAL;
	} else if (packet.source_qpn == GSI_QPN &&
		   packet.network.dlid == mad_permissive_lid(from.subnet_port) &&
		   from.fabric->link_layer->subnet.loops_permissive_gsi) {
		/* So that a port's counters can be read before it has a LID. */
		packet.network.slid = mad_permissive_lid(from.subnet_port);
		arrive(from.subnet_port, &packet);
	} else {
		send_on_subnet(from.subnet_port, &packet);
	}
	return 0;
}
