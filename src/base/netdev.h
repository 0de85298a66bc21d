/* base/netdev.h: the network interfaces that a node appears to have.
 *
 * There is one for each rail, which is a port with a cable, and one for each VLAN on a rail. A link
 * is the number of one: 0 is vfab0, which every node has. */
#pragma once

#include "base/util.h"

#include <net/if.h>
#include <netinet/in.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define NETDEV_STEM "vfab"
#define NETDEV_NAME NETDEV_STEM "0"
/* The kernel counts its own up from 1, so it does not come this far. */
#define NETDEV_INDEX 0xfab000
#define NETDEV_QUEUE_LENGTH 1000
/* IPoIB's: flags, a queue pair and a GID. */
#define NETDEV_LINK_ADDRESS_MAX 20
#define NETDEV_MAX_ADDRESSES 96
#define NETDEV_MAX_RAILS 16
#define NETDEV_MAX_LINKS 64
#define NETDEV_MAX_VLAN 4094
#define NETDEV_VLAN_BITS 12
/* The byte of a MAC address in which the ports of a node differ. */
#define NETDEV_RAIL_BYTE 3

/* From a node's root. It holds a struct netdev_record at each node's index. */
#define NETDEV_FILE "../netdev"

struct netdev_address {
	uint8_t family; /* AF_INET or AF_INET6 */
	uint8_t prefix_length;
	uint8_t bytes[16];
	uint16_t link;
};

struct netdev {
	uint32_t mtu;
	uint16_t link_type; /* ARPHRD_ETHER or ARPHRD_INFINIBAND */
	uint8_t link_address_size;
	uint8_t link_address[NETDEV_LINK_ADDRESS_MAX], link_broadcast[NETDEV_LINK_ADDRESS_MAX];
	uint8_t port_guids[NETDEV_MAX_RAILS][8]; /* by rail; IPoIB's addresses end in them */
	uint16_t carriers;			 /* a bit for each rail */
	uint8_t link_count;
	uint16_t links[NETDEV_MAX_LINKS];
	uint8_t address_count;
	struct netdev_address addresses[NETDEV_MAX_ADDRESSES]; /* the node's own IPv4 one first */
};

/* The service rewrites a record in place, so a reader that finds a wrong checksum tries again. */
struct netdev_record {
	uint64_t checksum; /* 0 if no program has run on the node */
	union {
		struct netdev netdev;
		uint64_t words[(sizeof(struct netdev) + 7) / 8];
	};
};

static inline uint64_t netdev_checksum(const struct netdev_record *record)
{
	uint64_t hash = 0;

	for (size_t i = 0; i < ARRAY_SIZE(record->words); i++)
		hash = hash_add(hash, record->words[i]);
	return hash | 1;
}

static inline size_t netdev_address_size(const struct netdev_address *address)
{
	return address->family == AF_INET ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static inline uint16_t netdev_link(uint8_t rail, uint16_t vlan)
{
	return (uint16_t)(rail << NETDEV_VLAN_BITS | vlan);
}

static inline uint8_t netdev_rail(uint16_t link)
{
	return (uint8_t)(link >> NETDEV_VLAN_BITS);
}

static inline uint32_t netdev_index(uint16_t link)
{
	return NETDEV_INDEX + (uint32_t)link;
}

/* The index of the interface that a VLAN lies on, or else the interface's own. */
static inline uint32_t netdev_parent_index(uint16_t link)
{
	return netdev_index(netdev_link(netdev_rail(link), 0));
}

/* This works whether or not the node has such an interface. */
static inline bool netdev_index_is_ours(uint32_t index)
{
	return index - NETDEV_INDEX <= UINT16_MAX;
}

static inline char *netdev_name(uint16_t link, char name[IF_NAMESIZE])
{
	const unsigned int vlan = link & ((1U << NETDEV_VLAN_BITS) - 1);

	if (vlan)
		(void)snprintf(name, IF_NAMESIZE, NETDEV_STEM "%u.%u", netdev_rail(link), vlan);
	else
		(void)snprintf(name, IF_NAMESIZE, NETDEV_STEM "%u", netdev_rail(link));
	return name;
}

static inline bool netdev_has_link(const struct netdev *netdev, uint16_t link)
{
	for (uint32_t i = 0; i < netdev->link_count; i++)
		if (netdev->links[i] == link)
			return true;
	return false;
}

static inline bool netdev_has_carrier(const struct netdev *netdev, uint16_t link)
{
	return netdev->carriers >> netdev_rail(link) & 1;
}

static inline uint8_t *netdev_link_address(const struct netdev *netdev, uint16_t link,
					   uint8_t bytes[NETDEV_LINK_ADDRESS_MAX])
{
	memcpy(bytes, netdev->link_address, NETDEV_LINK_ADDRESS_MAX);
	bytes[NETDEV_RAIL_BYTE] += netdev_rail(link);
	memcpy(bytes + NETDEV_LINK_ADDRESS_MAX - sizeof(*netdev->port_guids),
	       netdev->port_guids[netdev_rail(link)], sizeof(*netdev->port_guids));
	return bytes;
}
