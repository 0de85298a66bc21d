#include "mgmt/mad/carrier.h"

#include "fault/faults.h"
#include "mgmt/mad/envelope.h"
#include "mgmt/mad/layer.h"
#include "mgmt/sma/sma.h"
#include "net/arrival.h"
#include "net/capture.h"
#include "net/link.h"
#include "net/subnet/forward.h"
#include "net/subnet/lane_counts.h"
#include "proto/mad/directed.h"

#include <errno.h>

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
	if (capture_is_active(fabric->capture) || faults_at_work(fabric->faults))
		return true;
	return packet->source_qpn == GSI_QPN &&
	       (packet->dest_qpn != GSI_QPN ||
		subnet_lid_is_multicast(fabric->subnet, packet->network.dlid) ||
		fabric->options.path == PATH_PACKET);
}

static void count_cable(struct subnet_port *out, uint8_t vl, const struct packet *packet)
{
	const struct traffic traffic = packet_traffic(packet);

	port_count_sent(subnet_port_counters(out), traffic, MANAGEMENT);
	port_count_received(subnet_port_counters(out->peer), traffic, MANAGEMENT);
	lane_count_link(out, vl, traffic);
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
	    inbox_add(&at.fabric->mad->inbox, &datagram))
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
		link_transmit_from(fabric->link, source, packet);
		return NULL;
	}

	const struct walk walk = forward_walk(source, &header, count_hop, packet);

	if (walk.drop)
		sma_count_drop(walk.dropped_at, walk.drop, packet);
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
		link_transmit_from(fabric->link, out, packet);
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

void mad_receive_packet(struct mad_port at, uint8_t entry_port, const struct packet *packet)
{
	struct mad_datagram datagram;

	if (at.subnet_port && packet->dest_qpn == SMI_QPN)
		enter_node(&at.subnet_port->node->ports[entry_port], packet);
	else if (mad_unwrap(at, entry_port, packet, &datagram))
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
		link_transmit_one(from.fabric->link, from.device, from.number, &packet);
	} else if (is_directed(&packet) && directed_starts_at_sender(mad)) {
		packet.network.slid = mad_permissive_lid(from.subnet_port);
		packet.network.dlid = mad_permissive_lid(from.subnet_port);
		return follow_route(from.subnet_port, DIRECTED_SENT_HERE, &packet) ? 0 : -EINVAL;
	} else if (packet.source_qpn == GSI_QPN &&
		   packet.network.dlid == mad_permissive_lid(from.subnet_port) &&
		   mad_port_is_opa(from)) {
		/* So that a port's counters can be read before it has a LID. */
		packet.network.slid = mad_permissive_lid(from.subnet_port);
		arrive(from.subnet_port, &packet);
	} else {
		send_on_subnet(from.subnet_port, &packet);
	}
	return 0;
}
