/* datapath/traffic.h: how many packets and bytes something has sent and received. */
#pragma once

#include "datapath/framing.h"
#include "proto/ib/packet.h"

/* The size of the link's own header. Counters leave out Omni-Path's padding. */
static inline uint32_t port_link_header_bytes(const struct port *port, uint32_t dlid)
{
	const enum opa_header header = port_opa_header(port, dlid);

	return header ? opa_header_bytes(header) : port->traits.header_bytes;
}

/* Returns the size of the network header in a packet with a global route. */
static inline uint32_t network_header_bytes(const struct port *port, const union ibv_gid *sgid)
{
	return port->traits.has_ip_gids ? framing_bytes(port_global_framing(port, sgid))
					: GRH_BYTES;
}

struct traffic {
	uint64_t packets, bytes;
};

/* A connected queue pair's bytes lie between BTH and ICRC, and a datagram's are all but the link
 * header. The rest is the same for every packet, so the service adds it. */
struct traffic_counters {
	struct traffic sent, received;
};

static inline void traffic_add(struct traffic *traffic, uint64_t packets, uint64_t bytes)
{
	traffic->packets += packets;
	traffic->bytes += bytes;
}
