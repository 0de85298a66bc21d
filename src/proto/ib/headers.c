#include "proto/ib/headers.h"

#include "proto/roce/ip.h"

#include <netinet/in.h>

/* On RoCE, this is the IPv6 header. */
static void encode_grh(const struct network_header *network, uint32_t transport_bytes, uint8_t *to)
{
	const struct writable_bytes grh = { memset(to, 0, GRH_BYTES), GRH_BYTES };
	const bool roce = framing_is_roce(network->framing);

	field_set(grh, GRH_VERSION, 6);
	field_set(grh, GRH_TRAFFIC_CLASS, network->traffic_class);
	field_set(grh, GRH_FLOW_LABEL, network->flow_label);
	field_set(grh, GRH_PAYLOAD_LENGTH, (roce ? UDP_BYTES : 0) + transport_bytes);
	field_set(grh, GRH_NEXT_HEADER, roce ? IPPROTO_UDP : GRH_NEXT_HEADER_IBA);
	field_set(grh, GRH_HOP_LIMIT, network->hop_limit);
	memcpy(field_writable(grh, GRH_SGID).data, &network->sgid, sizeof(network->sgid));
	memcpy(field_writable(grh, GRH_DGID).data, &network->dgid, sizeof(network->dgid));
}

static void encode_lrh(const struct network_header *network, uint32_t transport_bytes, uint8_t *to)
{
	const struct writable_bytes lrh = { memset(to, 0, LRH_BYTES), LRH_BYTES };

	field_set(lrh, LRH_VL, network->vl);
	field_set(lrh, LRH_SL, network->sl);
	field_set(lrh, LRH_NEXT_HEADER,
		  network->framing == FRAMING_IB_GLOBAL ? LNH_IBA_GLOBAL : LNH_IBA_LOCAL);
	field_set(lrh, LRH_DLID, network->dlid);
	field_set(lrh, LRH_LENGTH, (framing_bytes(network->framing) + transport_bytes) / 4);
	field_set(lrh, LRH_SLID, network->slid);
}

void network_encode(const struct network_header *network, uint32_t transport_bytes,
		    uint8_t to[NETWORK_BYTES_MAX])
{
	switch (network->framing) {
	case FRAMING_ROCE_IPV4:
		ipv4_encode(network, transport_bytes, to);
		udp_encode(network, transport_bytes, to + IPV4_BYTES);
		break;
	case FRAMING_ROCE_IPV6:
		encode_grh(network, transport_bytes, to);
		udp_encode(network, transport_bytes, to + IPV6_BYTES);
		break;
	case FRAMING_IB_LOCAL:
		encode_lrh(network, transport_bytes, to);
		break;
	case FRAMING_IB_GLOBAL:
		encode_lrh(network, transport_bytes, to);
		encode_grh(network, transport_bytes, to + LRH_BYTES);
		break;
	}
}

void network_encode_grh(const struct network_header *network, uint32_t transport_bytes,
			uint8_t to[GRH_BYTES])
{
	if (network->framing == FRAMING_ROCE_IPV4) {
		memset(to, 0, GRH_BYTES - IPV4_BYTES);
		ipv4_encode(network, transport_bytes, to + GRH_BYTES - IPV4_BYTES);
	} else {
		encode_grh(network, transport_bytes, to);
	}
}
