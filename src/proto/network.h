/* proto/network.h: between `struct network_header` and the bytes before the BTH.
 * `transport_bytes` count from the BTH to the end of the ICRC. */
#pragma once

#include "proto/error.h"
#include "proto/field.h"
#include "proto/ib/packet.h"
#include "proto/ib/sizes.h"

static inline bool framing_is_roce(enum framing framing)
{
	return framing == FRAMING_ROCE_IPV4 || framing == FRAMING_ROCE_IPV6;
}

/* IP and UDP, or the LRH and any GRH. */
static inline uint32_t framing_bytes(enum framing framing)
{
	if (framing == FRAMING_ROCE_IPV4)
		return IPV4_BYTES + UDP_BYTES;
	return framing == FRAMING_IB_LOCAL ? LRH_BYTES : NETWORK_BYTES_MAX;
}

/* It has one of Omni-Path's 8B, 10B and 16B headers, and so whole flits and a tail. */
static inline bool network_is_bypass(const struct network_header *network)
{
	return network->opa_header && network->opa_header != OPA_HEADER_9B;
}

static inline uint32_t opa_header_bytes(enum opa_header header)
{
	if (header == OPA_HEADER_9B)
		return OPA_9B_LINK_BYTES + LRH_BYTES;
	if (header == OPA_HEADER_8B)
		return OPA_8B_BYTES;
	return header == OPA_HEADER_10B ? OPA_10B_BYTES : OPA_16B_BYTES;
}

/* As framing_bytes(), but with any Omni-Path header in place of the LRH. */
static inline uint32_t network_wire_bytes(const struct network_header *network)
{
	const uint32_t bytes = framing_bytes(network->framing);

	return network->opa_header ? bytes - LRH_BYTES + opa_header_bytes(network->opa_header)
				   : bytes;
}

/* Writes framing_bytes(). */
void network_encode(const struct network_header *network, uint32_t transport_bytes,
		    uint8_t to[NETWORK_BYTES_MAX]);
/* What a datagram's receiver finds before the payload: a GRH, an IPv6 header, or 20 zeros and an
 * IPv4 header. */
void network_encode_grh(const struct network_header *network, uint32_t transport_bytes,
			uint8_t to[GRH_BYTES]);
/* For an encoded RoCE packet, whose own checksum is 0. */
uint16_t network_udp_checksum(enum framing framing, struct bytes packet);

/* Any UDP datagram over IPv4. */
enum packet_error network_decode_plain(struct bytes ip, struct network_header *network,
				       struct bytes *payload);
