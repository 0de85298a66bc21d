/* packet/codec.h: between `struct packet` and its bytes, which begin with the IP header or the LRH.
 * A decoded payload points into the bytes. Decoding checks no CRC: packet/crc.h does. */
#pragma once

#include "packet/field.h"
#include "packet/network.h"
#include "packet/opcode.h"

/* A packet is `headers`, its payload and `trailer`. A UDP socket takes it from `network_bytes` on.
 */
struct packet_parts {
	uint8_t headers[PACKET_HEADERS_MAX];
	uint8_t trailer[PACKET_TRAILER_MAX]; /* pad, ICRC and, on InfiniBand, VCRC */
	uint8_t network_bytes;		     /* where the BTH begins */
	uint8_t header_bytes, trailer_bytes;
};

/* From the BTH to the end of the ICRC: on RoCE, the UDP payload. */
static inline uint32_t packet_transport_bytes(const struct packet *packet)
{
	if (packet_is_plain(packet))
		return packet->payload_bytes;
	return OPCODES[packet->opcode].header_bytes + (uint32_t)align_up(packet->payload_bytes, 4) +
	       ICRC_BYTES;
}

static inline uint32_t packet_bytes(const struct packet *packet)
{
	const enum framing framing = packet->network.framing;

	return framing_bytes(framing) + packet_transport_bytes(packet) +
	       (framing_is_roce(framing) ? 0 : VCRC_BYTES);
}

/* The opcode must be a defined one. This reads the payload, for the CRCs, but does not copy it. */
void packet_encode_parts(const struct packet *packet, struct packet_parts *parts);
/* Returns packet_bytes(), or 0 with nothing written if there is less room. */
size_t packet_encode(const struct packet *packet, struct writable_bytes to);

/* From an IPv4 or IPv6 header on. Bytes beyond the length that it gives are left alone. */
enum packet_error packet_decode_ip(struct bytes from, struct packet *packet);
/* From an LRH on; the VCRC may be missing. */
enum packet_error packet_decode_ib(struct bytes from, struct packet *packet);
/* Exactly from the BTH to the end of the ICRC. Sets all but `packet->network`. */
enum packet_error packet_decode_transport(struct bytes from, struct packet *packet);
/* Likewise for the payload of a plain datagram. Its opcode is that of a datagram's send. */
enum packet_error packet_decode_plain(struct bytes from, struct packet *packet);
