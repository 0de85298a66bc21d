/* net/switching/header.h: what the switches see of a packet. */
#pragma once

#include "base/hash.h"
#include "mgmt/mad/port.h"
#include "net/subnet/forward.h"
#include "proto/ib/packet.h"

static inline bool packet_has_entropy(const struct packet *packet)
{
	return packet->network.opa_header == OPA_HEADER_10B ||
	       packet->network.opa_header == OPA_HEADER_16B;
}

/* The packets of a flow stay in order. Without entropy, all from one port to one queue pair are
 * one. */
static inline struct forward_header packet_forward_header(const struct packet *packet)
{
	const struct network_header *network = &packet->network;

	return (struct forward_header){
		.dlid = network->dlid,
		.flow = (uint32_t)hash_add(hash_add(network->slid, network->dlid),
					   packet_has_entropy(packet) ? network->entropy
								      : packet->dest_qpn),
		.payload_bytes = packet->payload_bytes,
		.pkey = packet->pkey,
		.sl = network->sl,
		.sc = network->sc,
		.management = packet->dest_qpn == SMI_QPN && packet->source_qpn == SMI_QPN,
	};
}

static inline struct subnet_port *packet_origin(const struct subnet *subnet,
						const struct packet *packet)
{
	return &subnet->ports[packet->origin];
}
