#include "cli/decode/segments.h"

#include "proto/ib/crc.h"
#include "proto/ib/headers.h"
#include "proto/ib/opcode.h"
#include "proto/ib/packet.h"
#include "proto/roce/ip.h"

#define IPV4_BYTES_MAX 60
#define PKEY_PARTITION 0x7fff
#define SEGMENT_MIN (BTH_BYTES + ICRC_BYTES)

static bool crc_equals(uint32_t crc, const uint8_t *stored, size_t size)
{
	for (size_t i = 0; i < size; i++, crc >>= 8)
		if (stored[i] != (uint8_t)crc)
			return false;
	return true;
}

/* As icrc_begin, for a header of any length. An LRH of ones precedes `ip`. */
static uint32_t icrc_begin_with_options(struct writable_bytes ip, struct writable_bytes udp)
{
	field_set(ip, IPV4_TOS, UINT64_MAX);
	field_set(ip, IPV4_TTL, UINT64_MAX);
	field_set(ip, IPV4_HEADER_CHECKSUM, UINT64_MAX);
	field_set(udp, UDP_CHECKSUM, UINT64_MAX);
	udp.data[UDP_BYTES + BTH_VARIANT_BYTE] = UINT8_MAX;
	return icrc_add(0, (struct bytes){ ip.data - LRH_BYTES, LRH_BYTES + ip.length });
}

/* Over the headers that the segment has on the wire, up to the end of its BTH. */
static uint32_t icrc_of_headers(const struct envelope *envelope, struct segment segment,
				uint32_t identification_step)
{
	uint8_t copy[LRH_BYTES + IPV4_BYTES_MAX + UDP_BYTES + BTH_BYTES];
	const size_t network_bytes = envelope->network.length;
	const struct writable_bytes ip = { copy + LRH_BYTES, network_bytes + BTH_BYTES };
	const struct writable_bytes udp = { ip.data + network_bytes - UDP_BYTES, UDP_BYTES };
	const enum framing framing = envelope->framing;

	memset(copy, UINT8_MAX, LRH_BYTES);
	memcpy(ip.data, envelope->network.data, network_bytes);
	memcpy(ip.data + network_bytes, segment.captured.data, BTH_BYTES);
	/* RoCE v1 has ones in place of the LRH. */
	if (!framing_is_roce(framing) && !envelope->has_lrh && !envelope->opa_header)
		return icrc_begin(framing, (struct bytes){ copy, LRH_BYTES + ip.length });
	if (framing_is_roce(framing))
		field_set(udp, UDP_LENGTH, UDP_BYTES + segment.length);
	if (framing == FRAMING_ROCE_IPV6)
		field_set(ip, GRH_PAYLOAD_LENGTH, UDP_BYTES + segment.length);
	if (framing == FRAMING_ROCE_IPV4) {
		field_set(ip, IPV4_LENGTH, network_bytes + segment.length);
		field_set(ip, IPV4_IDENTIFICATION,
			  field_get(envelope->network, IPV4_IDENTIFICATION) + identification_step);
	}
	if (network_bytes > framing_bytes(framing))
		return icrc_begin_with_options(ip, udp);
	return icrc_begin(framing, (struct bytes){ ip.data, ip.length });
}

static bool icrc_holds(const struct envelope *envelope, struct segment segment,
		       uint32_t identification_step)
{
	const struct bytes rest = { segment.captured.data + BTH_BYTES,
				    segment.length - SEGMENT_MIN };
	const uint32_t headers = icrc_of_headers(envelope, segment, identification_step);

	return crc_equals(icrc_add(headers, rest), rest.data + rest.length, ICRC_BYTES);
}

static bool bypass_icrc_holds(const struct envelope *envelope, const struct network_header *network)
{
	const struct bytes covered = { envelope->network.data,
				       envelope->network.length + envelope->transport_bytes -
					       ICRC_BYTES - OPA_TAIL_BYTES };

	return crc_equals(icrc_begin_packet(network, covered), covered.data + covered.length,
			  ICRC_BYTES);
}

enum crc_verdict segment_check_icrc(const struct envelope *envelope, struct segment segment)
{
	const struct network_header network = { .framing = envelope->framing,
						.opa_header = envelope->opa_header };

	if (segment.captured.length < MAX(segment.length, SEGMENT_MIN))
		return CRC_UNCHECKED;
	if (network_is_bypass(&network))
		return bypass_icrc_holds(envelope, &network) ? CRC_GOOD : CRC_BAD;
	/* Segmentation counts the identification up. Receive offload also merges equal ones. */
	if (icrc_holds(envelope, segment, segment.index) ||
	    (segment.index && icrc_holds(envelope, segment, 0)))
		return CRC_GOOD;
	return CRC_BAD;
}

enum crc_verdict envelope_check_vcrc(const struct envelope *envelope)
{
	const struct bytes covered = { envelope->network.data,
				       envelope->network.length + envelope->transport_bytes };

	if (!envelope->vcrc.length || !envelope->network.length)
		return CRC_UNCHECKED;
	return crc_equals(vcrc_add(0, covered), envelope->vcrc.data, VCRC_BYTES) ? CRC_GOOD
										 : CRC_BAD;
}

struct segment segment_at(const struct envelope *envelope, size_t size, uint32_t index)
{
	const size_t left = envelope->transport_bytes - index * size;
	struct segment segment = {
		.index = index,
		.captured = bytes_after(envelope->transport, index * size),
		.length = size ? MIN(size, left) : left,
	};

	segment.captured.length = MIN(segment.captured.length, segment.length);
	return segment;
}

/* Spares most CRCs of the search. */
static bool could_be_bth(struct bytes bytes)
{
	return bytes.length < BTH_BYTES ||
	       (OPCODES[field_get8(bytes, BTH_OPCODE)].name && !field_get(bytes, BTH_VERSION) &&
		field_get(bytes, BTH_PKEY) & PKEY_PARTITION);
}

size_t segment_size(const struct envelope *envelope)
{
	const size_t largest = MIN(envelope->transport.length, PACKET_BYTES_MAX);

	if (!framing_is_roce(envelope->framing))
		return 0;
	for (size_t size = SEGMENT_MIN;
	     size <= largest && size + SEGMENT_MIN <= envelope->transport_bytes; size += 4) {
		if (!could_be_bth(bytes_after(envelope->transport, size)))
			continue;
		/* Any one good CRC proves the size, so damaged packets do not hide their fellows.
		 */
		for (uint32_t i = 0; i * size < envelope->transport.length; i++) {
			const struct segment segment = segment_at(envelope, size, i);

			if (!could_be_bth(segment.captured))
				break;
			if (segment_check_icrc(envelope, segment) == CRC_GOOD)
				return size;
		}
	}
	return 0;
}
