/* The node's interfaces and their addresses, and libc's lookups of them. */
#include "base/sys.h"
#include "base/util.h"
#include "preload/library.h"
#include "preload/network/network.h"
#include "preload/paths/paths.h"
#include "proto/service/environment.h"

#include <arpa/inet.h>
#include <limits.h>
#include <linux/if_link.h>
#include <net/if_arp.h>
#include <netdb.h>
#include <netpacket/packet.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

/* IFF_LOWER_UP, whose header clashes with <net/if.h>. */
#define FLAG_LOWER_UP (UINT32_C(1) << 16)

/* The first interface is known without the record, so also once the fabric has ended. */
bool interface_is_named(const char *name, uint16_t *link)
{
	struct netdev netdev;
	char own[IF_NAMESIZE];

	*link = 0;
	if (strncmp(name, NETDEV_NAME, IF_NAMESIZE) == 0)
		return true;
	if (!has_prefix(name, NETDEV_STEM) || !interface_read(&netdev))
		return false;
	for (uint32_t i = 0; i < netdev.link_count; i++) {
		*link = netdev.links[i];
		if (strncmp(name, netdev_name(*link, own), IF_NAMESIZE) == 0)
			return true;
	}
	return false;
}

bool interface_has_index(uint32_t index, uint16_t *link)
{
	struct netdev netdev;

	*link = (uint16_t)(index - NETDEV_INDEX);
	return netdev_index_is_ours(index) &&
	       (!*link || (interface_read(&netdev) && netdev_has_link(&netdev, *link)));
}

static bool kernel_has_ipv6(void)
{
	const int probe = (int)syscall(SYS_socket, AF_INET6, SOCK_DGRAM | SOCK_CLOEXEC, 0);

	if (probe < 0)
		return errno != EAFNOSUPPORT;
	sys_close(probe);
	return true;
}

static void drop_ipv6(struct netdev *netdev)
{
	uint8_t kept = 0;

	for (uint32_t i = 0; i < netdev->address_count; i++)
		if (netdev->addresses[i].family == AF_INET)
			netdev->addresses[kept++] = netdev->addresses[i];
	netdev->address_count = kept;
}

#define RECORD_TRIES 100

static int open_records(void)
{
	char path[PATH_MAX], other_way[TREE_ROOT_MAX];

	if (!settings_get() || snprintf(path, sizeof(path), "%s/" NETDEV_FILE,
					tree_root(other_way)) >= (int)sizeof(path))
		return -1;
	return sys_open(path, O_RDONLY | O_CLOEXEC);
}

/* Returns 0, -ENOENT for a node that has no record, or -ERANGE past the last one. */
static int read_record(int fd, uint32_t index, struct netdev_record *record)
{
	for (int tries = 0; tries < RECORD_TRIES; tries++) {
		if (syscall(SYS_pread64, fd, record, sizeof(*record), index * sizeof(*record)) !=
		    sizeof(*record))
			return -ERANGE;
		if (!record->checksum)
			break;
		if (record->checksum == netdev_checksum(record) &&
		    record->netdev.link_count <= NETDEV_MAX_LINKS &&
		    record->netdev.address_count <= NETDEV_MAX_ADDRESSES)
			return 0;
		sched_yield();
	}
	return -ENOENT;
}

bool interface_read(struct netdev *netdev)
{
	const int saved_errno = errno;
	const int fd = open_records();
	struct netdev_record record;
	const bool found = fd >= 0 && read_record(fd, settings_get()->node_index, &record) == 0;

	if (fd >= 0)
		sys_close(fd);
	if (found)
		*netdev = record.netdev;
	if (found && !kernel_has_ipv6())
		drop_ipv6(netdev);
	errno = saved_errno;
	return found;
}

bool interface_visit_all(bool (*visit)(const struct netdev *netdev, void *context), void *context)
{
	const int saved_errno = errno;
	const int fd = open_records();
	bool stopped = false;
	struct netdev_record record;

	if (fd >= 0) {
		int status = 0;

		for (uint32_t index = 0; !stopped && status != -ERANGE; index++) {
			status = read_record(fd, index, &record);
			stopped = status == 0 && visit(&record.netdev, context);
		}
		sys_close(fd);
	}
	errno = saved_errno;
	return stopped;
}

struct search {
	const struct netdev_address *address;
	struct netdev *owner;
};

static bool take_if_owner(const struct netdev *netdev, void *context)
{
	const struct search *search = context;

	for (uint32_t i = 0; i < netdev->address_count; i++)
		if (address_equal(&netdev->addresses[i], search->address)) {
			*search->owner = *netdev;
			return true;
		}
	return false;
}

bool interface_find_owner(const struct netdev_address *address, struct netdev *owner)
{
	return interface_visit_all(take_if_owner, &(struct search){ address, owner });
}

const struct netdev_address *interface_source_for(const struct netdev *netdev,
						  const struct netdev_address *target)
{
	for (uint32_t i = 0; i < netdev->address_count; i++) {
		const struct netdev_address ours = address_network(&netdev->addresses[i]);
		struct netdev_address theirs = *target;

		theirs.prefix_length = ours.prefix_length;
		theirs = address_network(&theirs);
		if (address_equal(&ours, &theirs))
			return &netdev->addresses[i];
	}
	return NULL;
}

uint32_t interface_flags(const struct netdev *netdev, uint16_t link)
{
	return IFF_UP | IFF_BROADCAST | IFF_MULTICAST |
	       (netdev_has_carrier(netdev, link) ? IFF_RUNNING | FLAG_LOWER_UP : 0);
}

bool address_equal(const struct netdev_address *a, const struct netdev_address *b)
{
	return a->family == b->family && memcmp(a->bytes, b->bytes, netdev_address_size(a)) == 0;
}

bool address_is_link_local(const struct netdev_address *address)
{
	return address->family == AF_INET6 && address->bytes[0] == 0xfe &&
	       (address->bytes[1] & 0xc0) == 0x80;
}

struct netdev_address address_netmask(const struct netdev_address *address)
{
	struct netdev_address mask = {
		address->family, address->prefix_length, { 0 }, address->link
	};

	for (uint32_t bit = 0; bit < MIN(address->prefix_length, 8 * sizeof(mask.bytes)); bit++)
		mask.bytes[bit / 8] |= (uint8_t)(0x80 >> bit % 8);
	return mask;
}

struct netdev_address address_network(const struct netdev_address *address)
{
	struct netdev_address network = address_netmask(address);

	for (size_t i = 0; i < sizeof(network.bytes); i++)
		network.bytes[i] &= address->bytes[i];
	return network;
}

struct netdev_address address_broadcast(const struct netdev_address *address)
{
	struct netdev_address broadcast = address_netmask(address);

	for (size_t i = 0; i < netdev_address_size(address); i++)
		broadcast.bytes[i] = (uint8_t)(address->bytes[i] | ~broadcast.bytes[i]);
	return broadcast;
}

void address_to_socket(const struct netdev_address *address, void *socket_address)
{
	if (address->family == AF_INET) {
		struct sockaddr_in ipv4 = { .sin_family = AF_INET };

		memcpy(&ipv4.sin_addr, address->bytes, sizeof(ipv4.sin_addr));
		memcpy(socket_address, &ipv4, sizeof(ipv4));
		return;
	}

	struct sockaddr_in6 ipv6 = {
		.sin6_family = AF_INET6,
		.sin6_scope_id = address_is_link_local(address) ? netdev_index(address->link) : 0,
	};

	memcpy(&ipv6.sin6_addr, address->bytes, sizeof(ipv6.sin6_addr));
	memcpy(socket_address, &ipv6, sizeof(ipv6));
}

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

/* A copy of the host's list with the interface's entries last, so that whoever takes the first one
 * that suits still gets the host's. Like libc's, it is one allocation. NULL if memory is short. */
static struct ifaddrs *ifaddrs_extend(const struct ifaddrs *host, const struct netdev *netdev)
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

/* Makes the interface that the node's GIDs name known to libc's lookups, which ask the kernel by
 * ways that cannot be interposed. */

INTERPOSE unsigned int if_nametoindex(const char *name)
{
	uint16_t link;

	if (settings_get() && interface_is_named(name, &link))
		return netdev_index(link);
	return NEXT(if_nametoindex)(name);
}

INTERPOSE char *if_indextoname(unsigned int index, char name[IF_NAMESIZE])
{
	uint16_t link;

	if (interface_has_index(index, &link) && settings_get())
		return netdev_name(link, name);
	return NEXT(if_indextoname)(index, name);
}

/* if_freenameindex frees each name, and then the array. */
INTERPOSE struct if_nameindex *if_nameindex(void)
{
	struct if_nameindex *host = NEXT(if_nameindex)();
	size_t count = 0;
	struct netdev netdev;

	if (!host || !interface_read(&netdev))
		return host;
	while (host[count].if_index)
		count++;

	struct if_nameindex *all = reallocarray(host, count + netdev.link_count + 1, sizeof(*all));
	bool is_whole = all != NULL;

	for (uint32_t i = 0; is_whole && i < netdev.link_count; i++) {
		char *name = strdup(netdev_name(netdev.links[i], (char[IF_NAMESIZE]){ 0 }));

		is_whole = name != NULL;
		if (name)
			all[count++] = (struct if_nameindex){ netdev_index(netdev.links[i]), name };
		all[count] = (struct if_nameindex){ 0 };
	}
	if (is_whole)
		return all;
	if_freenameindex(all ? all : host);
	errno = ENOBUFS;
	return NULL;
}

INTERPOSE int getifaddrs(struct ifaddrs **list)
{
	const int result = NEXT(getifaddrs)(list);
	struct netdev netdev;

	if (result != 0 || !interface_read(&netdev))
		return result;

	struct ifaddrs *host = *list;

	*list = ifaddrs_extend(host, &netdev);
	freeifaddrs(host);
	return *list ? 0 : -1;
}

/* libc takes the scope of "fe80::1%vfab0" only as a number. */
INTERPOSE int getaddrinfo(const char *host, const char *service, const struct addrinfo *hints,
			  struct addrinfo **results)
{
	const char *scope = host ? strchr(host, '%') : NULL;
	char numeric[INET6_ADDRSTRLEN + sizeof("%4294967295")];
	uint16_t link;

	if (scope && scope - host < INET6_ADDRSTRLEN && interface_is_named(scope + 1, &link) &&
	    settings_get()) {
		(void)snprintf(numeric, sizeof(numeric), "%.*s%%%u", (int)(scope - host), host,
			       netdev_index(link));
		host = numeric;
	}
	return NEXT(getaddrinfo)(host, service, hints, results);
}
