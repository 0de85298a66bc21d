#include "whole_network.h"

#include "proto/ib/headers.h"
#include "proto/roce/ip.h"

#include <netinet/in.h>

static void decode_grh(struct bytes grh, struct network_header *network)
{
	network->traffic_class = field_get8(grh, GRH_TRAFFIC_CLASS);
	network->flow_label = field_get32(grh, GRH_FLOW_LABEL);
	network->hop_limit = field_get8(grh, GRH_HOP_LIMIT);
	field_get_bytes(grh, GRH_SGID, &network->sgid, sizeof(network->sgid));
	field_get_bytes(grh, GRH_DGID, &network->dgid, sizeof(network->dgid));
}

/* `length` is that of the packet up to the end of its ICRC, as its outermost header gives it. */
static enum packet_error find_transport(struct bytes from, enum framing framing, size_t length,
					struct bytes *transport)
{
	if (length < framing_bytes(framing))
		return PACKET_BAD_NETWORK_LENGTH;
	if (from.length < length)
		return PACKET_CUT_SHORT;
	*transport = bytes_after((struct bytes){ from.data, length }, framing_bytes(framing));
	return PACKET_OK;
}

static enum packet_error decode_ipv4(struct bytes ip, struct network_header *network,
				     struct bytes *transport)
{
	const enum packet_error error = network_decode_plain(ip, network, transport);

	if (network->plain_port && network->plain_port != ROCE_UDP_PORT)
		return PACKET_FOREIGN;
	network->plain_port = 0;
	return error;
}

static enum packet_error decode_ipv6(struct bytes ip, struct network_header *network,
				     struct bytes *transport)
{
	const size_t length = field_get(ip, GRH_PAYLOAD_LENGTH);
	const struct bytes udp = bytes_after(ip, IPV6_BYTES);

	if (ip.length < IPV6_BYTES)
		return PACKET_CUT_NETWORK_HEADER;
	if (field_get(ip, GRH_NEXT_HEADER) != IPPROTO_UDP)
		return PACKET_FOREIGN;
	if (udp.length < UDP_BYTES)
		return PACKET_CUT_NETWORK_HEADER;
	network->framing = FRAMING_ROCE_IPV6;
	decode_grh(ip, network);
	network->udp_source_port = field_get16(udp, UDP_SOURCE_PORT);
	network->udp_checksum = field_get16(udp, UDP_CHECKSUM);
	if (field_get(udp, UDP_DESTINATION_PORT) != ROCE_UDP_PORT)
		return PACKET_FOREIGN;
	if (length != field_get(udp, UDP_LENGTH))
		return PACKET_BAD_NETWORK_LENGTH;
	return find_transport(ip, network->framing, IPV6_BYTES + length, transport);
}

enum packet_error network_decode_ip(struct bytes from, struct network_header *network,
				    struct bytes *transport)
{
	*network = (struct network_header){ 0 };
	switch (field_get(from, IPV4_VERSION)) {
	case 4:
		return decode_ipv4(from, network, transport);
	case 6:
		return decode_ipv6(from, network, transport);
	default:
		return from.length ? PACKET_BAD_NETWORK_VERSION : PACKET_CUT_NETWORK_HEADER;
	}
}

enum packet_error network_decode_ib(struct bytes from, struct network_header *network,
				    struct bytes *transport)
{
	const bool global = field_get(from, LRH_NEXT_HEADER) == LNH_IBA_GLOBAL;
	const size_t length = 4 * field_get(from, LRH_LENGTH);
	const struct bytes grh = bytes_after(from, LRH_BYTES);

	*network = (struct network_header){
		.framing = global ? FRAMING_IB_GLOBAL : FRAMING_IB_LOCAL,
		.vl = field_get8(from, LRH_VL),
		.sl = field_get8(from, LRH_SL),
		.dlid = field_get16(from, LRH_DLID),
		.slid = field_get16(from, LRH_SLID),
	};
	if (from.length < framing_bytes(network->framing))
		return PACKET_CUT_NETWORK_HEADER;
	if (field_get(from, LRH_VERSION) || (global && field_get(grh, GRH_VERSION) != 6))
		return PACKET_BAD_NETWORK_VERSION;
	if (field_get(from, LRH_NEXT_HEADER) < LNH_IBA_LOCAL)
		return PACKET_FOREIGN;
	if (global) {
		decode_grh(grh, network);
		if (field_get(grh, GRH_NEXT_HEADER) != GRH_NEXT_HEADER_IBA)
			return PACKET_FOREIGN;
		if (length != LRH_BYTES + GRH_BYTES + field_get(grh, GRH_PAYLOAD_LENGTH))
			return PACKET_BAD_NETWORK_LENGTH;
	}
	return find_transport(from, network->framing, length, transport);
}

enum packet_error network_decode_grh(struct bytes from, struct network_header *network)
{
	if (from.length < GRH_BYTES)
		return PACKET_CUT_NETWORK_HEADER;
	if (field_get(from, GRH_VERSION) != 6)
		return PACKET_BAD_NETWORK_VERSION;
	decode_grh(from, network);
	if (field_get(from, GRH_NEXT_HEADER) != GRH_NEXT_HEADER_IBA)
		return PACKET_FOREIGN;
	return from.length == GRH_BYTES + field_get(from, GRH_PAYLOAD_LENGTH)
		       ? PACKET_OK
		       : PACKET_BAD_NETWORK_LENGTH;
}
