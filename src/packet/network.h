/* packet/network.h: between `struct network_header` and the bytes before the BTH.
 * `transport_bytes` count from the BTH to the end of the ICRC. */
#pragma once

#include "packet/error.h"
#include "packet/field.h"
#include "packet/packet.h"
#include "packet/sizes.h"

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

/* Writes framing_bytes(). */
void network_encode(const struct network_header *network, uint32_t transport_bytes,
		    uint8_t to[NETWORK_BYTES_MAX]);
/* What a datagram's receiver finds before the payload: a GRH, an IPv6 header, or 20 zeros and an
 * IPv4 header. */
void network_encode_grh(const struct network_header *network, uint32_t transport_bytes,
			uint8_t to[GRH_BYTES]);
/* For an encoded RoCE packet, whose own checksum is 0. */
uint16_t network_udp_checksum(enum framing framing, struct bytes packet);

/* On success, `transport` is from the BTH to the end of the ICRC. */
enum packet_error network_decode_ip(struct bytes from, struct network_header *network,
				    struct bytes *transport);
enum packet_error network_decode_ib(struct bytes from, struct network_header *network,
				    struct bytes *transport);
/* Any UDP datagram over IPv4. */
enum packet_error network_decode_plain(struct bytes from, struct network_header *network,
				       struct bytes *payload);
