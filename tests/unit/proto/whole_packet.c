#include "whole_packet.h"

#include "proto/ib/crc.h"
#include "proto/opa/headers.h"
#include "whole_network.h"

enum packet_error packet_decode_ip(struct bytes from, struct packet *packet)
{
	struct bytes transport;
	const enum packet_error error = network_decode_ip(from, &packet->network, &transport);

	return error ? error : packet_decode_transport(transport, packet);
}

enum packet_error packet_decode_ib(struct bytes from, struct packet *packet)
{
	struct bytes transport;
	const enum packet_error error = network_decode_ib(from, &packet->network, &transport);

	return error ? error : packet_decode_transport(transport, packet);
}

/* `from` is from the first byte that `outline` counts to the last. */
static enum packet_error decode_inside(struct bytes from, const struct opa_outline *outline,
				       struct packet *packet)
{
	struct bytes rest = bytes_after(from, outline->layout->size);

	if (packet->network.framing == FRAMING_IB_GLOBAL) {
		const enum packet_error error = network_decode_grh(rest, &packet->network);

		if (error)
			return error;
		rest = bytes_after(rest, GRH_BYTES);
	}
	if (outline->is_management)
		return packet_decode_fm(rest, packet);

	const struct packet outer = *packet;
	const enum packet_error error = packet_decode_transport(rest, packet);

	if (network_is_bypass(&outer.network)) {
		packet->fecn = outer.fecn;
		packet->becn = outer.becn;
	}
	if (outer.network.opa_header == OPA_HEADER_16B)
		packet->pkey = outer.pkey;
	return error;
}

enum packet_error packet_decode_opa(struct bytes from, bool is_bypass, struct packet *packet)
{
	const enum opa_header header = is_bypass ? opa_bypass_header_of(from) : OPA_HEADER_9B;
	struct bytes counted = bytes_after(from, is_bypass ? 0 : OPA_9B_LINK_BYTES);
	struct opa_outline outline;

	if (!header)
		return PACKET_FOREIGN;

	const enum packet_error error = opa_network_decode(counted, header, packet, &outline);

	if (error)
		return error;
	if (outline.length < outline.layout->size)
		return PACKET_BAD_NETWORK_LENGTH;
	if (outline.length > counted.length)
		return PACKET_CUT_SHORT;
	if (!is_bypass)
		packet->network.sc |=
			(uint8_t)(field_get8(from, OPA_9B_LINK_SC_TOP) << OPA_9B_SC.width);
	counted.length = outline.length;
	return decode_inside(counted, &outline, packet);
}

bool vcrc_matches(struct bytes from, const struct packet *packet)
{
	const size_t covered = packet_bytes(packet) - VCRC_BYTES;

	return from.length >= covered + VCRC_BYTES &&
	       vcrc_add(0, (struct bytes){ from.data, covered }) ==
		       (from.data[covered] | from.data[covered + 1] << 8);
}
