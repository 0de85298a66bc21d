/* fabric/switching/header.h: what the switches see of a packet. */
#pragma once

#include "base/hash.h"
#include "fabric/mad/port.h"
#include "fabric/subnet/forward.h"
#include "packet/packet.h"

/* All packets from one port to one queue pair are one flow, so they stay in order. */
static inline struct forward_header packet_forward_header(const struct packet *packet)
{
	const struct network_header *network = &packet->network;

	return (struct forward_header){
		.dlid = network->dlid,
		.flow = (uint32_t)hash_add(hash_add(network->slid, network->dlid),
					   packet->dest_qpn),
		.payload_bytes = packet->payload_bytes,
		.pkey = packet->pkey,
		.sl = network->sl,
		.management = packet->dest_qpn == SMI_QPN && packet->source_qpn == SMI_QPN,
	};
}

static inline struct subnet_port *packet_origin(const struct subnet *subnet,
						const struct packet *packet)
{
	return &subnet->ports[packet->origin];
}
