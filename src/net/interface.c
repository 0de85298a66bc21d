#include "net/interface.h"

#include "datapath/qp.h"

#include <net/if_arp.h>

#define ETHERNET_MTU 1500
/* Room for the RoCEv2 headers. It makes the usual 4200 of the largest payload. */
#define HEADER_ROOM 104
/* What a broadcast group of 2,048 bytes leaves after IPoIB's header. */
#define IPOIB_MTU 2044
#define IPOIB_QPN 0x48 /* only ever shown */
#define LINK_LOCAL_GROUP UINT64_C(0xff12)
#define UNIVERSAL_BIT (UINT64_C(2) << 56)
#define NODE_PREFIX_LENGTH 16
#define LOOPBACK_PREFIX_LENGTH 8
#define IPV6_PREFIX_LENGTH 64

static struct netdev_address address_of_gid(const union ibv_gid *gid)
{
	struct netdev_address address = { AF_INET6, IPV6_PREFIX_LENGTH, { 0 }, 0 };

	if (!gid_is_ipv4(gid)) {
		memcpy(address.bytes, gid->raw, sizeof(gid->raw));
		return address;
	}
	memcpy(address.bytes, &gid->raw[12], sizeof(struct in_addr));
	address.family = AF_INET;
	/* The rest of any other network is the host's to route. */
	address.prefix_length = address.bytes[0] != IN_LOOPBACKNET ? 32
				: gid_is_of_nodes(gid)		   ? NODE_PREFIX_LENGTH
								   : LOOPBACK_PREFIX_LENGTH;
	return address;
}

static void add_address(struct netdev *netdev, const union ibv_gid *gid, uint16_t link)
{
	struct netdev_address address = address_of_gid(gid);

	address.link = link;
	for (uint32_t i = 0; i < netdev->address_count; i++)
		if (memcmp(&netdev->addresses[i], &address, sizeof(address)) == 0)
			return;
	if (netdev->address_count < NETDEV_MAX_ADDRESSES)
		netdev->addresses[netdev->address_count++] = address;
}

/* Programs would be confused to find a wire's address on two interfaces. */
static bool is_on_host_interface(const struct port *port, uint32_t gid_index)
{
	return gid_index == NODE_PUBLIC_GID_INDEX &&
	       port->interface_index != netdev_index(netdev_link(port->rail, 0));
}

static void add_port(struct netdev *netdev, const struct port *port)
{
	struct gid_entry entry;

	netdev->mtu = MAX(netdev->mtu, mtu_bytes(port->active_mtu) + HEADER_ROOM);
	netdev->carriers |= (uint16_t)((port->state == IBV_PORT_ACTIVE) << port->rail);
	for (uint32_t i = 0; i < port->gid_count; i++)
		if (port_gid_query(port, i, &entry) == 0 && !is_on_host_interface(port, i))
			add_address(netdev, &entry.gid, netdev_link(port->rail, entry.vlan));
}

const struct port *node_ipoib_port(const struct node *node)
{
	const struct hca *hca = node->devices[0]->hca;

	for (uint32_t i = 0; i < hca->port_count; i++)
		if (hca->ports[i].state == IBV_PORT_ACTIVE)
			return &hca->ports[i];
	return &hca->ports[0];
}

union ibv_gid ipoib_link_local(const struct port *port)
{
	return gid_from_guid(GID_DEFAULT_PREFIX, port->guid | UNIVERSAL_BIT);
}

union ibv_gid ipoib_mgid(enum ipoib_signature signature, uint16_t pkey, uint64_t group)
{
	const uint64_t partition = pkey | PKEY_FULL_MEMBER;

	return gid_from_guid(LINK_LOCAL_GROUP << 48 | (uint64_t)signature << 32 | partition << 16,
			     group);
}

union ibv_gid ipoib_broadcast_mgid(uint16_t pkey)
{
	return ipoib_mgid(IPOIB_SIGNATURE_IPV4, pkey, UINT32_MAX);
}

static void write_ipoib_address(uint8_t *address, uint32_t qpn, union ibv_gid gid)
{
	const uint32_t head = htobe32(qpn);

	memcpy(address, &head, sizeof(head));
	memcpy(address + sizeof(head), &gid, sizeof(gid));
}

static void describe_ipoib(const struct port *port, struct netdev *netdev)
{
	const union ibv_gid link_local = ipoib_link_local(port);

	netdev->link_type = ARPHRD_INFINIBAND;
	netdev->link_address_size = NETDEV_LINK_ADDRESS_MAX;
	write_ipoib_address(netdev->link_address, IPOIB_QPN, port->gids[0].gid);
	write_ipoib_address(netdev->link_broadcast, QPN_MULTICAST,
			    ipoib_broadcast_mgid(ipoib_pkey(port)));
	netdev->mtu = IPOIB_MTU;
	netdev->carriers = port->state == IBV_PORT_ACTIVE;
	add_address(netdev, &link_local, 0);
}

void node_describe_interface(const struct node *node, struct netdev *netdev)
{
	const union ibv_gid known = node_public_gid(node);
	const union ibv_gid own = gid_from_ipv4(node->address);

	*netdev = (struct netdev){ .mtu = ETHERNET_MTU,
				   .link_type = ARPHRD_ETHER,
				   .link_address_size = sizeof(node->mac) };
	memcpy(netdev->link_address, node->mac, sizeof(node->mac));
	netdev->link_count = node->link_count;
	memcpy(netdev->links, node->links, sizeof(node->links));
	memset(netdev->link_broadcast, 0xff, sizeof(node->mac));
	if (node_has_wire(node) && gid_is_ipv4(&known) && strcmp(node->interface, NETDEV_NAME) == 0)
		add_address(netdev, &known, 0);
	else if (node->place || node_has_wire(node) ||
		 port_gid_find(&node->devices[0]->hca->ports[0], &own) >= 0)
		add_address(netdev, &own, 0);
	if (node->place) {
		describe_ipoib(node_ipoib_port(node), netdev);
		return;
	}
	for (uint32_t index = 0; index < node->device_count; index++) {
		const struct hca *hca = node->devices[index]->hca;

		for (uint32_t i = 0; i < hca->port_count; i++)
			add_port(netdev, &hca->ports[i]);
	}
}
