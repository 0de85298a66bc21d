/* proto/roce/ip.h: the Ethernet, IPv4 and UDP headers that RoCEv2 puts in place of the LRH and the
 * GRH (IBA A17.3). An IPv6 header has the GRH's layout. */
#pragma once

#include "proto/field.h"
#include "proto/ib/packet.h"

#define ETHERNET_FIELDS(X)                                                                         \
	X(ETHERNET_DESTINATION, 0, 0, 48, HEX)                                                     \
	X(ETHERNET_SOURCE, 6, 0, 48, HEX)                                                          \
	X(ETHERNET_TYPE, 12, 0, 16, HEX)
DEFINE_LAYOUT(ETHERNET, ETHERNET_BYTES);

#define IPV4_FIELDS(X)                                                                             \
	X(IPV4_VERSION, 0, 0, 4, DECIMAL)                                                          \
	X(IPV4_HEADER_WORDS, 0, 4, 4, DECIMAL)                                                     \
	X(IPV4_TOS, 1, 0, 8, DECIMAL)                                                              \
	X(IPV4_LENGTH, 2, 0, 16, DECIMAL)                                                          \
	X(IPV4_IDENTIFICATION, 4, 0, 16, HEX)                                                      \
	X(IPV4_DONT_FRAGMENT, 6, 1, 1, DECIMAL)                                                    \
	X(IPV4_MORE_FRAGMENTS, 6, 2, 1, DECIMAL)                                                   \
	X(IPV4_FRAGMENT_OFFSET, 6, 3, 13, DECIMAL)                                                 \
	X(IPV4_TTL, 8, 0, 8, DECIMAL)                                                              \
	X(IPV4_PROTOCOL, 9, 0, 8, DECIMAL)                                                         \
	X(IPV4_HEADER_CHECKSUM, 10, 0, 16, HEX)                                                    \
	X(IPV4_SOURCE, 12, 0, 32, BYTES)                                                           \
	X(IPV4_DESTINATION, 16, 0, 32, BYTES)
DEFINE_LAYOUT(IPV4, IPV4_BYTES);

#define UDP_FIELDS(X)                                                                              \
	X(UDP_SOURCE_PORT, 0, 0, 16, DECIMAL)                                                      \
	X(UDP_DESTINATION_PORT, 2, 0, 16, DECIMAL)                                                 \
	X(UDP_LENGTH, 4, 0, 16, DECIMAL)                                                           \
	X(UDP_CHECKSUM, 6, 0, 16, HEX)
DEFINE_LAYOUT(UDP, UDP_BYTES);

/* The MAC address, in the low 48 bits, that frames for the GID carry. */
uint64_t mac_of_gid(const union ibv_gid *gid);
void ethernet_encode(const struct network_header *network, uint8_t *to);
/* `transport_bytes` count from the BTH to the end of the ICRC. */
void ipv4_encode(const struct network_header *network, uint32_t transport_bytes, uint8_t *to);
void udp_encode(const struct network_header *network, uint32_t transport_bytes, uint8_t *to);
/* The checksum of an encoded RoCE packet, in which that field is still 0. */
uint16_t network_udp_checksum(enum framing framing, struct bytes packet);
/* Decodes any UDP datagram over IPv4. */
enum packet_error network_decode_plain(struct bytes ip, struct network_header *network,
				       struct bytes *payload);
/* Decodes a frame with such a datagram, and drops the UDP checksum: its sender's adapter is to
 * supply that. */
enum packet_error network_decode_frame(struct bytes frame, struct network_header *network,
				       struct bytes *payload);
