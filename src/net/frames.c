#include "net/frames.h"

#include "net/ethernet.h"
#include "net/link.h"
#include "net/route.h"
#include "net/wire.h"
#include "proto/ib/codec.h"
#include "proto/ib/headers.h"
#include "providers/usnic/function.h"

#include <net/ethernet.h>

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

	usnic_receive(device, packet->network.plain_port, frame, (uint32_t)length);
}
