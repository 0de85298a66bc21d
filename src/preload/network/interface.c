#include "preload/network/interface.h"

#include "base/sys.h"
#include "base/util.h"
#include "preload/next.h"
#include "preload/settings.h"
#include "preload/tree.h"
#include "proto/service/environment.h"

#include <dirent.h>
#include <limits.h>
#include <stdio.h>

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

static bool read_record(int dirfd, const char *root, struct netdev *netdev)
{
	char path[PATH_MAX];

	if (snprintf(path, sizeof(path), "%s/" NETDEV_FILE, root) >= (int)sizeof(path))
		return false;

	const int fd = (int)syscall(SYS_openat, dirfd, path, O_RDONLY | O_CLOEXEC, 0);

	if (fd < 0)
		return false;

	const bool is_whole = sys_read(fd, netdev, sizeof(*netdev)) == sizeof(*netdev);

	sys_close(fd);
	return is_whole && netdev->link_count <= NETDEV_MAX_LINKS &&
	       netdev->address_count <= NETDEV_MAX_ADDRESSES;
}

bool interface_read(struct netdev *netdev)
{
	char other_way[TREE_ROOT_MAX];
	const int saved_errno = errno;
	const bool found = settings_get() && read_record(AT_FDCWD, tree_root(other_way), netdev);

	if (found && !kernel_has_ipv6())
		drop_ipv6(netdev);
	errno = saved_errno;
	return found;
}

static DIR *open_nodes(void)
{
	char path[PATH_MAX], other_way[TREE_ROOT_MAX];

	if (!settings_get() ||
	    snprintf(path, sizeof(path), "%s/..", tree_root(other_way)) >= (int)sizeof(path))
		return NULL;
	return NEXT(opendir)(path);
}

bool interface_visit_all(bool (*visit)(const struct netdev *netdev, void *context), void *context)
{
	const int saved_errno = errno;
	DIR *nodes = open_nodes();
	bool stopped = false;
	struct netdev netdev;

	if (nodes) {
		for (const struct dirent *entry; !stopped && (entry = NEXT(readdir)(nodes));)
			stopped = entry->d_name[0] != '.' &&
				  read_record(dirfd(nodes), entry->d_name, &netdev) &&
				  visit(&netdev, context);
		NEXT(closedir)(nodes);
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
