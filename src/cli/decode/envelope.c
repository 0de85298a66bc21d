#include "cli/decode/envelope.h"

#include "proto/ib/crc.h"
#include "proto/ib/headers.h"
#include "proto/ib/packet.h"
#include "proto/opa/headers.h"
#include "proto/roce/ip.h"

#include <arpa/inet.h>
#include <stdio.h>

#define MAPPED_PREFIX_BYTES 12

struct bytes header_list_add(struct header_list *list, const struct layout *layout,
			     struct bytes from)
{
	assert(list->count < HEADERS_MAX);
	if (from.length)
		list->at[list->count++] =
			(struct header){ layout, { from.data, MIN(from.length, layout->size) } };
	return bytes_after(from, layout->size);
}

const char *address_text(const struct address *address, char text[INET6_ADDRSTRLEN])
{
	struct in6_addr ip;

	memcpy(&ip, &address->gid, sizeof(ip));
	if (IN6_IS_ADDR_V4MAPPED(&ip))
		return inet_ntop(AF_INET, ip.s6_addr + MAPPED_PREFIX_BYTES, text, INET6_ADDRSTRLEN);
	if (!IN6_IS_ADDR_UNSPECIFIED(&ip))
		return inet_ntop(AF_INET6, &ip, text, INET6_ADDRSTRLEN);
	(void)snprintf(text, INET6_ADDRSTRLEN, "lid:%u", address->lid);
	return text;
}

/* `start` and `end` are the offsets of the BTH and of the ICRC's end, as the headers give them. */
static enum packet_error delimit(const struct cargo *cargo, size_t start, size_t end,
				 struct envelope *envelope)
{
	const struct bytes all = cargo->captured;

	if (start > all.length)
		return cargo->missing ? PACKET_OK : PACKET_CUT_NETWORK_HEADER;
	if (end < start)
		return PACKET_BAD_NETWORK_LENGTH;
	envelope->network = (struct bytes){ all.data, start };
	envelope->transport = (struct bytes){ all.data + start, MIN(end, all.length) - start };
	envelope->transport_bytes = end - start;
	return end > all.length + cargo->missing ? PACKET_CUT_SHORT : PACKET_OK;
}

static enum packet_error open_udp(const struct cargo *cargo, size_t start, size_t end,
				  struct envelope *envelope)
{
	const struct bytes udp = bytes_after(cargo->captured, start);

	if (field_get(udp, UDP_DESTINATION_PORT) != ROCE_UDP_PORT)
		return PACKET_FOREIGN;
	envelope->protocol = "RoCEv2";
	header_list_add(&envelope->headers, &UDP_LAYOUT, udp);

	const enum packet_error error = delimit(cargo, start + UDP_BYTES, end, envelope);

	if (field_fits(UDP_LENGTH, udp.length) && start + field_get(udp, UDP_LENGTH) != end)
		return PACKET_BAD_NETWORK_LENGTH;
	return error;
}

static void map_ipv4(struct bytes ip, struct field field, struct address *address)
{
	memset(address->gid.raw + MAPPED_PREFIX_BYTES - 2, 0xff, 2);
	field_get_bytes(ip, field, address->gid.raw + MAPPED_PREFIX_BYTES, sizeof(in_addr_t));
}

static enum packet_error open_ipv4(const struct cargo *cargo, struct envelope *envelope)
{
	const struct bytes ip = cargo->captured;
	const size_t header_bytes = 4 * field_get(ip, IPV4_HEADER_WORDS);

	if (header_bytes < IPV4_BYTES || field_get(ip, IPV4_PROTOCOL) != IPPROTO_UDP ||
	    field_get(ip, IPV4_FRAGMENT_OFFSET))
		return PACKET_FOREIGN;
	envelope->framing = FRAMING_ROCE_IPV4;
	header_list_add(&envelope->headers, &IPV4_LAYOUT, ip);
	map_ipv4(ip, IPV4_SOURCE, &envelope->source);
	map_ipv4(ip, IPV4_DESTINATION, &envelope->destination);

	const enum packet_error error =
		open_udp(cargo, header_bytes, field_get(ip, IPV4_LENGTH), envelope);

	if (error != PACKET_FOREIGN && field_get(ip, IPV4_MORE_FRAGMENTS))
		return PACKET_IP_FRAGMENT;
	return error;
}

/* Returns the length of the header and all that it carries. */
static size_t read_grh(struct bytes grh, struct envelope *envelope)
{
	header_list_add(&envelope->headers, &GRH_LAYOUT, grh);
	field_get_bytes(grh, GRH_SGID, &envelope->source.gid, sizeof(union ibv_gid));
	field_get_bytes(grh, GRH_DGID, &envelope->destination.gid, sizeof(union ibv_gid));
	return GRH_BYTES + field_get(grh, GRH_PAYLOAD_LENGTH);
}

static enum packet_error open_ip(const struct cargo *cargo, struct envelope *envelope)
{
	const struct bytes ip = cargo->captured;

	if (field_get(ip, IPV4_VERSION) == 4)
		return open_ipv4(cargo, envelope);
	if (field_get(ip, GRH_VERSION) != 6 || field_get(ip, GRH_NEXT_HEADER) != IPPROTO_UDP)
		return PACKET_FOREIGN;
	envelope->framing = FRAMING_ROCE_IPV6;
	return open_udp(cargo, IPV6_BYTES, read_grh(ip, envelope), envelope);
}

static enum packet_error open_roce_v1(const struct cargo *cargo, struct envelope *envelope)
{
	envelope->protocol = "RoCEv1";
	envelope->framing = FRAMING_IB_GLOBAL;
	return delimit(cargo, GRH_BYTES, read_grh(cargo->captured, envelope), envelope);
}

static enum packet_error open_infiniband(const struct cargo *cargo, struct envelope *envelope)
{
	const struct bytes lrh = cargo->captured;
	const uint32_t next_header = field_get32(lrh, LRH_NEXT_HEADER);
	const bool is_global = next_header == LNH_IBA_GLOBAL;
	const size_t end = 4 * field_get(lrh, LRH_LENGTH);
	const struct bytes grh = header_list_add(&envelope->headers, &LRH_LAYOUT, lrh);

	if (!is_global && next_header != LNH_IBA_LOCAL)
		return PACKET_FOREIGN;
	envelope->protocol = "InfiniBand";
	envelope->framing = is_global ? FRAMING_IB_GLOBAL : FRAMING_IB_LOCAL;
	envelope->has_lrh = true;
	if (is_global) {
		read_grh(grh, envelope);
	} else {
		envelope->source.lid = field_get32(lrh, LRH_SLID);
		envelope->destination.lid = field_get32(lrh, LRH_DLID);
	}
	if (end + VCRC_BYTES <= lrh.length)
		envelope->vcrc = (struct bytes){ lrh.data + end, VCRC_BYTES };
	return delimit(cargo, LRH_BYTES + (is_global ? GRH_BYTES : 0), end, envelope);
}

static bool opa_9b_is_whole(struct bytes all, const struct packet *packet)
{
	const enum framing framing = packet->network.framing;

	return all.length >= framing_bytes(framing) + BTH_BYTES + ICRC_BYTES &&
	       icrc_begin(framing, (struct bytes){ all.data, all.length - ICRC_BYTES }) ==
		       little_bits_load(all.data + all.length - ICRC_BYTES, 0, 32);
}

static bool ends_with_tail(const struct cargo *cargo)
{
	const struct bytes last = bytes_after(cargo->captured, cargo->captured.length - 1);

	return !cargo->missing && field_get(last, OPA_TAIL_LT) == OPA_LT_TAIL;
}

/* How well the bytes read as a packet with this header. */
static int opa_likeness(const struct cargo *cargo, enum opa_header header)
{
	const struct bytes all = cargo->captured;
	struct opa_outline outline;
	struct packet packet;
	const enum packet_error error = opa_network_decode(all, header, &packet, &outline);
	const bool has_length = outline.length == all.length + cargo->missing;

	if (header == OPA_HEADER_9B)
		return 2 * has_length + !error +
		       (has_length && !error && opa_9b_is_whole(all, &packet));
	return 2 * has_length + !error;
}

/* A record does not say which header it has, and 9B has lost the byte that would. */
static enum opa_header guess_opa_header(const struct cargo *cargo)
{
	const enum opa_header bypass = opa_bypass_header_of(cargo->captured);

	if (!bypass)
		return OPA_HEADER_9B;

	const int lead = opa_likeness(cargo, bypass) - opa_likeness(cargo, OPA_HEADER_9B);

	return lead > 0 || (!lead && ends_with_tail(cargo)) ? bypass : OPA_HEADER_9B;
}

static enum packet_error open_omni_path(const struct cargo *cargo, struct envelope *envelope)
{
	const enum opa_header header = guess_opa_header(cargo);
	struct opa_outline outline;
	struct packet packet;
	const enum packet_error error =
		opa_network_decode(cargo->captured, header, &packet, &outline);
	const struct bytes grh =
		header_list_add(&envelope->headers, outline.layout, cargo->captured);
	const bool is_global = packet.network.framing == FRAMING_IB_GLOBAL;

	envelope->protocol = "Omni-Path";
	envelope->framing = packet.network.framing;
	envelope->opa_header = header;
	envelope->is_management = outline.is_management;
	if (is_global) {
		read_grh(grh, envelope);
	} else {
		envelope->source.lid = packet.network.slid;
		envelope->destination.lid = packet.network.dlid;
	}
	if (error && error != PACKET_CUT_NETWORK_HEADER)
		return error;
	return delimit(cargo, outline.layout->size + (is_global ? GRH_BYTES : 0), outline.length,
		       envelope);
}

enum packet_error envelope_open(const struct cargo *cargo, struct envelope *envelope)
{
	*envelope = (struct envelope){ .transport = { cargo->captured.data, 0 } };
	if (cargo->ethernet.length)
		header_list_add(&envelope->headers, &ETHERNET_LAYOUT, cargo->ethernet);
	switch (cargo->kind) {
	case CARGO_IP:
		return open_ip(cargo, envelope);
	case CARGO_ROCE_V1:
		return open_roce_v1(cargo, envelope);
	case CARGO_INFINIBAND:
		return open_infiniband(cargo, envelope);
	case CARGO_OMNI_PATH:
		return open_omni_path(cargo, envelope);
	default:
		return PACKET_FOREIGN;
	}
}
