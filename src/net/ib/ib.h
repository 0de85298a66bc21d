/* net/ib/ib.h: InfiniBand as a link layer, and IP over it (RFC 4391). Its switches and tables are
 * net/subnet's. */
#pragma once

#include "net/fabric.h"

void ipoib_describe_interface(const struct node *node, struct netdev *netdev);

/* The port that a rail's interface lies on. The first moves to another port of its adapter while
 * its own is not active. */
struct endpoint node_ipoib_port(const struct node *node, uint8_t rail);
/* The interface's link-local IPv6 address (RFC 4391, 8). */
union ibv_gid ipoib_link_local(const struct port *port);

/* An interface belongs to the partition in its port's first slot. */
static inline uint16_t ipoib_pkey(const struct port *port)
{
	return port->pkeys[0] | PKEY_FULL_MEMBER;
}

enum ipoib_signature {
	IPOIB_SIGNATURE_IPV4 = 0x401b,
	IPOIB_SIGNATURE_IPV6 = 0x601b,
};

/* The MGIDs of IP groups have link-local scope (RFC 4391, 4). */
union ibv_gid ipoib_mgid(enum ipoib_signature signature, uint16_t pkey, uint64_t group);
union ibv_gid ipoib_broadcast_mgid(uint16_t pkey);
