#include "proto/roce/ip.h"

#include "proto/ib/headers.h"

#include <net/ethernet.h>
#include <netinet/in.h>

#define IPV4_IN_GID 12

static uint64_t sum_words(struct bytes bytes)
{
	uint64_t sum = 0;

	for (size_t i = 0; i + 1 < bytes.length; i += 2)
		sum += (uint32_t)bytes.data[i] << 8 | bytes.data[i + 1];
	if (bytes.length % 2)
		sum += (uint32_t)bytes.data[bytes.length - 1] << 8;
	return sum;
}

/* The sum is folded as in RFC 1071. */
static uint16_t checksum_of_sum(uint64_t sum)
{
	while (sum >> 16)
		sum = (sum & 0xffff) + (sum >> 16);
	return (uint16_t)~sum;
}

uint16_t network_udp_checksum(enum framing framing, struct bytes packet)
{
	const uint32_t ip_bytes = framing_bytes(framing) - UDP_BYTES;
	const struct field source = framing == FRAMING_ROCE_IPV4 ? IPV4_SOURCE : GRH_SGID;
	/* The addresses end either IP header, so all that counts lies in one piece. */
	const uint16_t checksum =
		checksum_of_sum(sum_words(bytes_after(packet, source.offset / 8)) + IPPROTO_UDP +
				packet.length - ip_bytes);

	return checksum ? checksum : UINT16_MAX;
}

/* No frame reaches a real network, so a MAC address follows from the GID: a group's as IP maps it,
 * and a node's as its interface has it. */
uint64_t mac_of_gid(const union ibv_gid *gid)
{
	const uint64_t id = be64toh(gid->global.interface_id);

	if (gid_is_multicast(gid))
		return gid_is_ipv4(gid) ? 0x01005e000000 | (id & 0x7fffff)
					: 0x333300000000 | (id & 0xffffffff);
	if ((id >> 24 & 0xffff) == 0xfffe) /* modified EUI-64 */
		return (id >> 40 ^ 0x020000) << 24 | (id & 0xffffff);
	return 0x067666000000 | (id & 0xffffff);
}

void ethernet_encode(const struct network_header *network, uint8_t *to)
{
	const struct writable_bytes ethernet = { to, ETHERNET_BYTES };

	field_set(ethernet, ETHERNET_DESTINATION, mac_of_gid(&network->dgid));
	field_set(ethernet, ETHERNET_SOURCE, mac_of_gid(&network->sgid));
	field_set(ethernet, ETHERNET_TYPE,
		  network->framing == FRAMING_ROCE_IPV4 ? ETHERTYPE_IP : ETHERTYPE_IPV6);
}

void ipv4_encode(const struct network_header *network, uint32_t transport_bytes, uint8_t *to)
{
	const struct writable_bytes ip = { memset(to, 0, IPV4_BYTES), IPV4_BYTES };

	field_set(ip, IPV4_VERSION, 4);
	field_set(ip, IPV4_HEADER_WORDS, IPV4_BYTES / 4);
	field_set(ip, IPV4_TOS, network->traffic_class);
	field_set(ip, IPV4_LENGTH, IPV4_BYTES + UDP_BYTES + transport_bytes);
	field_set(ip, IPV4_IDENTIFICATION, network->ip_identification);
	field_set(ip, IPV4_DONT_FRAGMENT, !network->ip_may_fragment);
	field_set(ip, IPV4_TTL, network->hop_limit);
	field_set(ip, IPV4_PROTOCOL, IPPROTO_UDP);
	memcpy(field_writable(ip, IPV4_SOURCE).data, &network->sgid.raw[IPV4_IN_GID],
	       sizeof(in_addr_t));
	memcpy(field_writable(ip, IPV4_DESTINATION).data, &network->dgid.raw[IPV4_IN_GID],
	       sizeof(in_addr_t));
	field_set(ip, IPV4_HEADER_CHECKSUM,
		  checksum_of_sum(sum_words((struct bytes){ to, IPV4_BYTES })));
}

void udp_encode(const struct network_header *network, uint32_t transport_bytes, uint8_t *to)
{
	const struct writable_bytes udp = { memset(to, 0, UDP_BYTES), UDP_BYTES };

	field_set(udp, UDP_SOURCE_PORT, network->udp_source_port);
	field_set(udp, UDP_DESTINATION_PORT,
		  network->plain_port ? network->plain_port : ROCE_UDP_PORT);
	field_set(udp, UDP_LENGTH, UDP_BYTES + transport_bytes);
	field_set(udp, UDP_CHECKSUM, network->udp_checksum);
}

static union ibv_gid gid_of_ipv4(struct bytes ip, struct field address)
{
	union ibv_gid gid = { .raw = { [IPV4_IN_GID - 2] = 0xff, 0xff } };

	field_get_bytes(ip, address, &gid.raw[IPV4_IN_GID], sizeof(in_addr_t));
	return gid;
}

enum packet_error network_decode_plain(struct bytes ip, struct network_header *network,
				       struct bytes *payload)
{
	const size_t header_bytes = 4 * field_get(ip, IPV4_HEADER_WORDS);
	const size_t length = field_get(ip, IPV4_LENGTH);
	const struct bytes udp = bytes_after(ip, header_bytes);

	*network = (struct network_header){ .framing = FRAMING_ROCE_IPV4 };
	if (field_get(ip, IPV4_VERSION) != 4)
		return PACKET_BAD_NETWORK_VERSION;
	if (ip.length < IPV4_BYTES)
		return PACKET_CUT_NETWORK_HEADER;
	/* A later fragment has no UDP header to tell whose it is. */
	if (field_get(ip, IPV4_PROTOCOL) != IPPROTO_UDP || field_get(ip, IPV4_FRAGMENT_OFFSET))
		return PACKET_FOREIGN;
	if (header_bytes < IPV4_BYTES)
		return PACKET_BAD_NETWORK_LENGTH;
	if (udp.length < UDP_BYTES)
		return PACKET_CUT_NETWORK_HEADER;
	network->traffic_class = field_get8(ip, IPV4_TOS);
	network->ip_identification = field_get16(ip, IPV4_IDENTIFICATION);
	network->ip_may_fragment = !field_get(ip, IPV4_DONT_FRAGMENT);
	network->hop_limit = field_get8(ip, IPV4_TTL);
	network->sgid = gid_of_ipv4(ip, IPV4_SOURCE);
	network->dgid = gid_of_ipv4(ip, IPV4_DESTINATION);
	network->udp_source_port = field_get16(udp, UDP_SOURCE_PORT);
	network->udp_checksum = field_get16(udp, UDP_CHECKSUM);
	network->plain_port = field_get16(udp, UDP_DESTINATION_PORT);
	if (!network->plain_port)
		return PACKET_FOREIGN;
	if (header_bytes > IPV4_BYTES)
		return PACKET_IP_OPTIONS;
	if (field_get(ip, IPV4_MORE_FRAGMENTS))
		return PACKET_IP_FRAGMENT;
	if (length != IPV4_BYTES + field_get(udp, UDP_LENGTH) || length < IPV4_BYTES + UDP_BYTES)
		return PACKET_BAD_NETWORK_LENGTH;
	if (ip.length < length)
		return PACKET_CUT_SHORT;
	*payload = bytes_after((struct bytes){ ip.data, length }, IPV4_BYTES + UDP_BYTES);
	return PACKET_OK;
}

enum packet_error network_decode_frame(struct bytes frame, struct network_header *network,
				       struct bytes *payload)
{
	if (field_get(frame, ETHERNET_TYPE) != ETHERTYPE_IP)
		return PACKET_FOREIGN;

	const enum packet_error error =
		network_decode_plain(bytes_after(frame, ETHERNET_BYTES), network, payload);

	network->udp_checksum = 0;
	return error;
}
