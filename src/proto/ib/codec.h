/* proto/ib/codec.h: between `struct packet` and its bytes, which begin with the IP header, the LRH
 * or an Omni-Path header.
 * A decoded payload points into the bytes. Decoding checks no CRC: proto/ib/crc.h does. */
#pragma once

#include "proto/field.h"
#include "proto/ib/opcode.h"
#include "proto/ib/packet.h"

/* A packet is `headers`, its payload and `trailer`. A UDP socket takes it from `network_bytes` on.
 */
struct packet_parts {
	uint8_t headers[PACKET_HEADERS_MAX];
	uint8_t trailer[PACKET_TRAILER_MAX]; /* pad, ICRC, and any VCRC or tail */
	uint8_t network_bytes;		     /* where the BTH begins */
	uint8_t header_bytes, trailer_bytes;
};

/* The bits to flip in the payload's first byte, once the CRCs are made. */
static inline uint8_t packet_damage(const struct packet *packet)
{
	return packet->corrupted && packet->payload_bytes && !packet_is_plain(packet);
}

/* As in Linux, 16B carries datagrams for queue pairs 0 and 1 behind the fabric-management header.
 */
static inline bool packet_has_fm_header(const struct packet *packet)
{
	return packet->network.opa_header == OPA_HEADER_16B &&
	       packet->network.framing == FRAMING_IB_LOCAL && packet->dest_qpn <= 1 &&
	       packet->opcode == (OPCODE_UD | OPCODE_SEND_ONLY);
}

static inline uint32_t packet_transport_header_bytes(const struct packet *packet)
{
	return packet_has_fm_header(packet) ? OPA_FM_BYTES : OPCODES[packet->opcode].header_bytes;
}

/* The length of an 8B, 10B or 16B packet, without its pad. */
static inline uint32_t packet_bypass_bytes(const struct packet *packet)
{
	return network_wire_bytes(&packet->network) + packet_transport_header_bytes(packet) +
	       packet->payload_bytes + ICRC_BYTES + OPA_TAIL_BYTES;
}

/* From the BTH to the end of the ICRC: on RoCE, the UDP payload. Not for 8B, 10B and 16B. */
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

	if (network_is_bypass(&packet->network))
		return (uint32_t)align_up(packet_bypass_bytes(packet), OPA_FLIT_BYTES);
	return network_wire_bytes(&packet->network) + packet_transport_bytes(packet) +
	       (framing_is_roce(framing) || packet->network.opa_header ? 0 : VCRC_BYTES);
}

/* The opcode must be a defined one. This reads the payload, for the CRCs, but does not copy it. */
void packet_encode_parts(const struct packet *packet, struct packet_parts *parts);
/* Returns packet_bytes(), or 0 with nothing written if there is less room. */
size_t packet_encode(const struct packet *packet, struct writable_bytes to);
/* Writes the Ethernet frame that would carry a packet over IP, and returns its length, which is
 * ETHERNET_BYTES more than packet_bytes(). */
size_t packet_encode_ethernet(const struct packet *packet, uint8_t *to);

/* Exactly from the fabric-management header to the end of the tail. It adds to `packet`. */
enum packet_error packet_decode_fm(struct bytes from, struct packet *packet);
/* Exactly from the BTH to the end of the ICRC or any tail. Sets all but `packet->network`. */
enum packet_error packet_decode_transport(struct bytes from, struct packet *packet);
/* Likewise for the payload of a plain datagram. Its opcode is that of a datagram's send. */
enum packet_error packet_decode_plain(struct bytes from, struct packet *packet);

const char *packet_error_text(enum packet_error error);
