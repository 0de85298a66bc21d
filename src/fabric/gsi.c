#include "fabric/gsi.h"

#include "fabric/link.h"
#include "hca/control/address.h"
#include "hca/framing.h"
#include "hca/qp.h"
#include "packet/opcode.h"

#include <errno.h>
#include <stdlib.h>

#define REPLY_HOP_LIMIT 255
#define GSI_OPCODE (OPCODE_UD | OPCODE_SEND_ONLY)
#define GSI_UDP_SOURCE_PORT 0xc001

struct gsi {
	uint32_t psn;
	struct {
		gsi_handler *handler;
		void *owner;
	} classes[UINT8_MAX + 1];
};

static struct gsi_address reply_address(const struct port *port, const struct packet *packet,
					uint16_t pkey_index)
{
	const struct network_header *sent = &packet->network;
	struct gsi_address address = {
		.vector = { .dlid = (uint16_t)sent->slid,
			    .sl = sent->sl,
			    .src_path_bits = port_path_bits(port, sent->dlid),
			    .is_global = sent->framing != FRAMING_IB_LOCAL,
			    .port_num = port->number },
		.qpn = packet->source_qpn,
		.qkey = GSI_QKEY,
		.pkey_index = pkey_index,
	};

	if (address.vector.is_global) {
		const int index = port_gid_find(port, &sent->dgid);

		address.vector.grh =
			(struct ibv_global_route){ .dgid = sent->sgid,
						   .flow_label = sent->flow_label,
						   .sgid_index = (uint8_t)MAX(index, 0),
						   .hop_limit = REPLY_HOP_LIMIT,
						   .traffic_class = sent->traffic_class };
	}
	return address;
}

void gsi_receive(struct device *device, uint8_t port_number, const struct packet *packet)
{
	const struct gsi *gsi = device->node->fabric->gsi;
	struct port *port = hca_port(device->hca, port_number);
	const int pkey_index = port_pkey_match(port, packet->pkey);
	const struct bytes mad = { packet->payload, packet->payload_bytes };
	const uint8_t class = field_get8(mad, MAD_CLASS);

	if (packet->opcode != GSI_OPCODE || mad.length < MAD_SIZE) {
		atomic_fetch_add(&port->incidents[INCIDENT_MALFORMED], 1);
	} else if (pkey_index < 0) {
		atomic_fetch_add(&port->bad_pkeys, 1);
	} else if (packet->qkey != GSI_QKEY) {
		atomic_fetch_add(&port->bad_qkeys, 1);
	} else if (gsi->classes[class].handler) {
		const struct gsi_datagram datagram = {
			device, port->number, reply_address(port, packet, (uint16_t)pkey_index), mad
		};

		gsi->classes[class].handler(gsi->classes[class].owner, &datagram);
	}
}

static struct network_header network_for(const struct port *port, const struct ibv_ah_attr *vector)
{
	const union ibv_gid *sgid = &port->gids[vector->is_global ? vector->grh.sgid_index : 0].gid;
	struct network_header network = port_network_header(port, vector, sgid);

	network.udp_source_port = GSI_UDP_SOURCE_PORT;
	return network;
}

int gsi_send(struct device *device, uint8_t port_number, const struct gsi_address *address,
	     const void *mad, size_t length)
{
	struct fabric *fabric = device->node->fabric;
	const struct port *port = hca_port(device->hca, port_number);
	struct ibv_ah_attr vector = address->vector;

	vector.port_num = port_number;

	const int status = address_check(device, &vector);

	if (status)
		return status;
	if (address->pkey_index >= port->pkey_count || length > mtu_bytes(port->max_mtu))
		return -EINVAL;

	const struct packet packet = { .network = network_for(port, &vector),
				       .opcode = GSI_OPCODE,
				       .pkey = port->pkeys[address->pkey_index],
				       .dest_qpn = address->qpn,
				       .psn = fabric->gsi->psn++ & PSN_MASK,
				       .qkey = address->qkey,
				       .source_qpn = GSI_QPN,
				       .payload = mad,
				       .payload_bytes = (uint32_t)length };

	link_transmit_one(fabric->link, device, port_number, &packet);
	return 0;
}

void gsi_set_handler(struct gsi *gsi, enum mad_class class, gsi_handler *handler, void *owner)
{
	gsi->classes[class].handler = handler;
	gsi->classes[class].owner = owner;
}

struct gsi *gsi_create(void)
{
	return calloc(1, sizeof(struct gsi));
}

void gsi_destroy(struct gsi *gsi)
{
	free(gsi);
}
