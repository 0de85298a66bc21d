#include "datapath/port.h"
#include "net/eth/eth.h"
#include "net/link.h"
#include "net/route.h"
#include "net/wire/wire.h"
#include "proto/ib/codec.h"
#include "proto/ib/headers.h"
#include "proto/roce/ip.h"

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

static bool is_on_wire(const struct device *device)
{
	const struct node *node = device->node;

	return node_has_wire(node) && gid_is_ipv4(&node->fabric->options.wire.gid);
}

int frames_claim_port(void *owner, const struct device *device, uint16_t port, bool claimed)
{
	const struct fabric *fabric = owner;
	struct error err;

	if (!is_on_wire(device))
		return 0;
	if (!claimed) {
		wire_close_port(fabric->wire, port);
		return 0;
	}

	const int status = wire_open_port(fabric->wire, port, &err);

	if (status)
		log_warning("%s", err.text);
	return status;
}

static bool decode_frame(struct bytes frame, struct packet *packet)
{
	struct bytes payload;

	return field_get(frame, ETHERNET_TYPE) == ETHERTYPE_IP &&
	       !network_decode_plain(bytes_after(frame, ETHERNET_BYTES), &packet->network,
				     &payload) &&
	       !packet_decode_plain(payload, packet);
}

bool frames_transmit(void *owner, struct device *from, uint8_t *frame, uint32_t length)
{
	struct fabric *fabric = owner;
	struct packet packet;

	if (fabric->subnet || !decode_frame((struct bytes){ frame, length }, &packet)) {
		device_port_counters(from, 1)->values[COUNTER_XMIT_DISCARDS]++;
		return true;
	}

	struct network_header *network = &packet.network;

	network->udp_checksum = 0;
	/* Only the wire's node may use the wire, and it does so under the wire's address. */
	if (is_on_wire(from) && !gid_is_of_nodes(&network->dgid))
		network->sgid = fabric->options.wire.gid;
	else if (fabric_locate(fabric, &network->sgid).device != from)
		network->sgid = gid_from_ipv4(from->node->address);
	return link_transmit(fabric->link, from, 1, &packet, 1);
}

void frames_deliver(struct device *device, const struct packet *packet)
{
	uint8_t frame[ETHERNET_BYTES + PACKET_BYTES_MAX];
	const size_t length = ethernet_encode(packet, frame);

	if (!device->receive_frame ||
	    !device->receive_frame(device, packet->network.plain_port, frame, (uint32_t)length))
		hca_port(device->hca, 1)->hw_counters[HW_UNKNOWN_QP]++;
}
