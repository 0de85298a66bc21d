/* hca/traffic.h: how many packets and bytes something has sent and received. */
#pragma once

#include "hca/framing.h"

/* The LRH, or what stands in its place. Counters leave out Omni-Path's padding to whole flits. */
static inline uint32_t local_header_bytes(enum opa_header header)
{
	static const uint8_t bytes[] = { [OPA_HEADER_NONE] = LRH_BYTES,
					 [OPA_HEADER_8B] = 8,
					 [OPA_HEADER_9B] = 9,
					 [OPA_HEADER_10B] = 10,
					 [OPA_HEADER_16B] = 16 };

	return bytes[header];
}

static inline uint32_t port_link_header_bytes(const struct port *port, uint32_t dlid)
{
	return port_is_roce(port) ? ETHERNET_BYTES
				  : local_header_bytes(port_opa_header(port, dlid));
}

/* Of a packet with a global route. */
static inline uint32_t network_header_bytes(const struct port *port, const union ibv_gid *sgid)
{
	return port_is_roce(port) ? framing_bytes(port_global_framing(port, sgid)) : GRH_BYTES;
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
