#include "net/ethernet.h"

#include "datapath/port.h"
#include "proto/ib/codec.h"
#include "proto/ib/headers.h"

#include <net/ethernet.h>

/* No frame reaches a real network, so a MAC address follows from the GID: a group's as IP maps it,
 * and a node's as its interface has it. */
static uint64_t mac_of_gid(const union ibv_gid *gid)
{
	const uint64_t id = be64toh(gid->global.interface_id);

	if (gid_is_multicast(gid))
		return gid_is_ipv4(gid) ? 0x01005e000000 | (id & 0x7fffff)
					: 0x333300000000 | (id & 0xffffffff);
	if ((id >> 24 & 0xffff) == 0xfffe) /* modified EUI-64 */
		return (id >> 40 ^ 0x020000) << 24 | (id & 0xffffff);
	return 0x067666000000 | (id & 0xffffff);
}

size_t ethernet_encode(const struct packet *packet, uint8_t *to)
{
	const enum framing framing = packet->network.framing;
	const struct writable_bytes ethernet = { to, ETHERNET_BYTES };
	const struct writable_bytes ip = { to + ETHERNET_BYTES, packet_bytes(packet) };
	const struct writable_bytes udp = { ip.data + framing_bytes(framing) - UDP_BYTES,
					    UDP_BYTES };
	const struct bytes encoded = { ip.data, ip.length };

	field_set(ethernet, ETHERNET_DESTINATION, mac_of_gid(&packet->network.dgid));
	field_set(ethernet, ETHERNET_SOURCE, mac_of_gid(&packet->network.sgid));
	field_set(ethernet, ETHERNET_TYPE,
		  framing == FRAMING_ROCE_IPV4 ? ETHERTYPE_IP : ETHERTYPE_IPV6);
	packet_encode(packet, ip);
	/* Wireshark takes IPv6 without a UDP checksum for an error. */
	if (framing == FRAMING_ROCE_IPV6 && !packet->network.udp_checksum)
		field_set(udp, UDP_CHECKSUM, network_udp_checksum(framing, encoded));
	/* With no ICRC to show the damage, the checksum does. 0 would mean that there is none. */
	if (packet_is_plain(packet) && packet->corrupted)
		field_set(udp, UDP_CHECKSUM, network_udp_checksum(framing, encoded) == 1 ? 2 : 1);
	return ethernet.length + ip.length;
}
