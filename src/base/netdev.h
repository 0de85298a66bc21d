/* base/netdev.h: the network interface that every node appears to have. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define NETDEV_NAME "vfab0"
/* The kernel counts its own up from 1, so it does not come this far. */
#define NETDEV_INDEX 0xfab000
#define NETDEV_QUEUE_LENGTH 1000
/* IPoIB's: flags, a queue pair and a GID. */
#define NETDEV_LINK_ADDRESS_MAX 20
#define NETDEV_MAX_ADDRESSES 64

/* In a node's root, where no program sees it. It holds one struct netdev. */
#define NETDEV_FILE "netdev"

struct netdev_address {
	uint8_t family; /* AF_INET or AF_INET6 */
	uint8_t prefix_length;
	uint8_t bytes[16];
};

struct netdev {
	uint32_t mtu;
	uint16_t link_type; /* ARPHRD_ETHER or ARPHRD_INFINIBAND */
	uint8_t link_address_size;
	uint8_t link_address[NETDEV_LINK_ADDRESS_MAX], link_broadcast[NETDEV_LINK_ADDRESS_MAX];
	bool has_carrier;
	uint8_t address_count;
	struct netdev_address addresses[NETDEV_MAX_ADDRESSES]; /* the node's own IPv4 one first */
};

static inline size_t netdev_address_size(const struct netdev_address *address)
{
	return address->family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}
