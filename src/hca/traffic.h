/* hca/traffic.h: how many packets and bytes something has sent and received. */
#pragma once

#include "hca/port.h"
#include "packet/sizes.h"

static inline uint32_t port_link_header_bytes(const struct port *port)
{
	return port_is_roce(port) ? ETHERNET_BYTES : LRH_BYTES;
}

/* Of a packet with a global route. */
static inline uint32_t network_header_bytes(const struct port *port, const union ibv_gid *sgid)
{
	if (!port_is_roce(port))
		return IPV6_BYTES;
	return gid_is_ipv4(sgid) ? IPV4_BYTES + UDP_BYTES : IPV6_BYTES + UDP_BYTES;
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
