#include "net/ib/ib.h"

#include "datapath/qp.h"
#include "proto/mad/mad.h"

#include <net/if_arp.h>

/* What a broadcast group of 2,048 bytes leaves after IPoIB's header. */
#define IPOIB_MTU 2044
#define IPOIB_QPN 0x48 /* only ever shown */
#define LINK_LOCAL_GROUP UINT64_C(0xff12)
#define UNIVERSAL_BIT (UINT64_C(2) << 56)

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

void ipoib_describe_interface(const struct node *node, struct netdev *netdev)
{
	const struct port *port = node_ipoib_port(node);
	const union ibv_gid link_local = ipoib_link_local(port);

	netdev->link_type = ARPHRD_INFINIBAND;
	netdev->link_address_size = NETDEV_LINK_ADDRESS_MAX;
	write_ipoib_address(netdev->link_address, IPOIB_QPN, port->gids[0].gid);
	write_ipoib_address(netdev->link_broadcast, QPN_MULTICAST,
			    ipoib_broadcast_mgid(ipoib_pkey(port)));
	netdev->mtu = IPOIB_MTU;
	netdev->carriers = port->state == IBV_PORT_ACTIVE;
	interface_add_address(netdev, &link_local, 0);
}

const struct link_layer ib_link_layer = {
	.name = "ib",
	.port = { .verbs_type = IBV_LINK_LAYER_INFINIBAND,
		  .header_bytes = LRH_BYTES,
		  .mad_bytes = MAD_SIZE,
		  .has_lids = true,
		  .migrates_paths = true,
		  .counts_at_switches = true },
	.has_subnet = true,
	.subnet = { .multicast_first_lid = LID_MULTICAST_FIRST,
		    .permissive_lid = LID_PERMISSIVE,
		    .mtu_cap = IBV_MTU_4096,
		    .mad_base_version = MAD_BASE_VERSION_IB,
		    .has_random_table = true },
	.capture_format = CAPTURE_ERF,
	.describe_interface = ipoib_describe_interface,
	.operations = &subnet_operations,
};
