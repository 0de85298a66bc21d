#include "preload/network/ifaddrs.h"

#include "base/util.h"
#include "preload/network/interface.h"

#include <linux/if_link.h>
#include <net/if_arp.h>
#include <netpacket/packet.h>
#include <stdio.h>
#include <stdlib.h>

struct entry {
	struct ifaddrs public;
	struct sockaddr_storage address, netmask, broadcast;
	struct rtnl_link_stats statistics;
	char name[IF_NAMESIZE];
};

/* The last counter that every kernel has. Later ones may lie outside what libc has allocated. */
#define STATISTICS_BYTES (offsetof(struct rtnl_link_stats, tx_compressed) + sizeof(uint32_t))

static size_t socket_address_size(const struct sockaddr *address)
{
	switch (address->sa_family) {
	case AF_INET6:
		return sizeof(struct sockaddr_in6);
	case AF_PACKET:
		return offsetof(struct sockaddr_ll, sll_addr) +
		       ((const struct sockaddr_ll *)address)->sll_halen;
	default:
		return sizeof(struct sockaddr);
	}
}

static struct sockaddr *copy_address(struct sockaddr_storage *to, const struct sockaddr *from)
{
	return from ? memcpy(to, from, MIN(socket_address_size(from), sizeof(*to))) : NULL;
}

static void copy_entry(struct entry *to, const struct ifaddrs *from)
{
	(void)snprintf(to->name, sizeof(to->name), "%s", from->ifa_name);
	to->public = (struct ifaddrs){
		.ifa_next = &to[1].public,
		.ifa_name = to->name,
		.ifa_flags = from->ifa_flags,
		.ifa_addr = copy_address(&to->address, from->ifa_addr),
		.ifa_netmask = copy_address(&to->netmask, from->ifa_netmask),
		.ifa_broadaddr = copy_address(&to->broadcast, from->ifa_broadaddr),
		.ifa_data = from->ifa_data
				    ? memcpy(&to->statistics, from->ifa_data, STATISTICS_BYTES)
				    : NULL,
	};
}

/* As in the C library, the address may run past the end of a struct sockaddr_ll. */
static struct sockaddr_storage link_address(const struct netdev *netdev, uint16_t link,
					    const uint8_t *bytes)
{
	const struct sockaddr_ll head = { .sll_family = AF_PACKET,
					  .sll_ifindex = (int)netdev_index(link),
					  .sll_hatype = netdev->link_type,
					  .sll_halen = netdev->link_address_size };
	struct sockaddr_storage whole = { 0 };

	memcpy(&whole, &head, sizeof(head));
	memcpy((uint8_t *)&whole + offsetof(struct sockaddr_ll, sll_addr), bytes,
	       NETDEV_LINK_ADDRESS_MAX);
	return whole;
}

static void describe_link(struct entry *entry, const struct netdev *netdev, uint16_t link)
{
	struct sockaddr_storage address = link_address(
		netdev, link,
		netdev_link_address(netdev, link, (uint8_t[NETDEV_LINK_ADDRESS_MAX]){ 0 }));
	struct sockaddr_storage broadcast = link_address(netdev, link, netdev->link_broadcast);

	copy_entry(entry,
		   &(struct ifaddrs){ .ifa_name = netdev_name(link, (char[IF_NAMESIZE]){ 0 }),
				      .ifa_flags = interface_flags(netdev, link),
				      .ifa_addr = (struct sockaddr *)&address,
				      .ifa_broadaddr = (struct sockaddr *)&broadcast,
				      .ifa_data = &(struct rtnl_link_stats){ 0 } });
}

static struct sockaddr *store(struct sockaddr_storage *storage, struct netdev_address address)
{
	address_to_socket(&address, storage);
	return (struct sockaddr *)storage;
}

static void describe_address(struct entry *entry, const struct netdev *netdev,
			     const struct netdev_address *address)
{
	copy_entry(entry, &(struct ifaddrs){
				  .ifa_name = netdev_name(address->link, (char[IF_NAMESIZE]){ 0 }),
				  .ifa_flags = interface_flags(netdev, address->link) });
	entry->public.ifa_addr = store(&entry->address, *address);
	entry->public.ifa_netmask = store(&entry->netmask, address_netmask(address));
	if (address->family == AF_INET)
		entry->public.ifa_broadaddr = store(&entry->broadcast, address_broadcast(address));
}

struct ifaddrs *ifaddrs_extend(const struct ifaddrs *host, const struct netdev *netdev)
{
	size_t count = netdev->link_count + (size_t)netdev->address_count;

	for (const struct ifaddrs *from = host; from; from = from->ifa_next)
		count++;

	struct entry *entries = calloc(count, sizeof(*entries));
	struct entry *next = entries;

	if (!entries)
		return NULL;
	for (const struct ifaddrs *from = host; from; from = from->ifa_next)
		copy_entry(next++, from);
	for (uint32_t i = 0; i < netdev->link_count; i++)
		describe_link(next++, netdev, netdev->links[i]);
	for (uint32_t i = 0; i < netdev->address_count; i++)
		describe_address(next++, netdev, &netdev->addresses[i]);
	entries[count - 1].public.ifa_next = NULL;
	return &entries->public;
}
