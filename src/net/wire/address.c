#include "net/wire/address.h"

#include "net/fabric.h"
#include "proto/ib/packet.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* UDP, BTH, XRCETH, AtomicETH and ICRC, as Linux counts them. */
#define TRANSPORT_ROOM (8 + 12 + 4 + 28 + 4)
#define IPV4_ROOM 20
#define IPV6_ROOM 40

static uint32_t ipv4_of(const union ibv_gid *gid)
{
	return (uint32_t)be64toh(gid->global.interface_id);
}

static bool is_ipv4_loopback(const union ibv_gid *gid)
{
	return gid_is_ipv4(gid) && gid->raw[12] == IN_LOOPBACKNET;
}

static bool parse_gid(const char *text, size_t length, union ibv_gid *gid)
{
	char plain[INET6_ADDRSTRLEN];
	struct in_addr ipv4;

	if (length >= sizeof(plain))
		return false;
	memcpy(plain, text, length);
	plain[length] = '\0';
	if (inet_pton(AF_INET, plain, &ipv4) != 1)
		return inet_pton(AF_INET6, plain, gid) == 1;
	*gid = gid_from_ipv4(ipv4);
	return true;
}

static int check_unicast(const struct wire_address *address, const char *text, struct error *err)
{
	const union ibv_gid *gid = &address->gid;
	const bool is_ipv4 = gid_is_ipv4(gid);

	if (!wire_address_is_set(address) || (is_ipv4 && ipv4_of(gid) == INADDR_ANY))
		return fail(err, EINVAL,
			    "--wire %s is a wildcard, but a GID is one address; give the one at "
			    "which peers reach this machine (`ip address` lists them)",
			    text);
	if (gid_is_multicast(gid) || (is_ipv4 && ipv4_of(gid) == INADDR_BROADCAST))
		return fail(err, EINVAL,
			    "--wire %s names a group; give an address of this machine "
			    "(`ip address` lists them)",
			    text);
	if (gid_is_of_nodes(gid))
		return fail(
			err, EINVAL,
			"--wire %s lies in 127.1.0.0/16 or 127.128.0.0/11, which the nodes have; "
			"take another loopback address, such as 127.0.0.2",
			text);
	return 0;
}

int wire_address_parse(struct wire_address *address, const char *text, struct error *err)
{
	const char *zone = strchrnul(text, '%');

	*address = (struct wire_address){ 0 };
	if (!parse_gid(text, (size_t)(zone - text), &address->gid) ||
	    (*zone && !gid_is_link_local(&address->gid)))
		return fail(err, EINVAL,
			    "--wire needs an IPv4 or IPv6 address of this machine, with no port or "
			    "prefix length, not \"%s\"; `ip address` lists them",
			    text);
	address->scope = *zone ? if_nametoindex(zone + 1) : 0;
	if (gid_is_link_local(&address->gid) && !address->scope)
		return fail(err, EINVAL,
			    "--wire %s is link-local, so it needs the name of one of this "
			    "machine's interfaces, as in fe80::1%%eth0",
			    text);
	return check_unicast(address, text, err);
}

const char *wire_address_format(const struct wire_address *address,
				char text[WIRE_ADDRESS_TEXT_SIZE])
{
	const union ibv_gid *gid = &address->gid;
	char zone[IF_NAMESIZE];

	inet_ntop(gid_ip_family(gid), &gid->raw[gid_is_ipv4(gid) ? 12 : 0], text, INET6_ADDRSTRLEN);
	if (address->scope && if_indextoname(address->scope, zone))
		(void)snprintf(text + strlen(text), IF_NAMESIZE + 1, "%%%s", zone);
	return text;
}

socklen_t wire_address_to_socket(const struct wire_address *address, uint16_t port,
				 union ip_socket_address *to)
{
	if (gid_is_ipv4(&address->gid)) {
		to->in = (struct sockaddr_in){ .sin_family = AF_INET,
					       .sin_port = htons(port),
					       .sin_addr.s_addr = htonl(ipv4_of(&address->gid)) };
		return sizeof(to->in);
	}
	to->in6 = (struct sockaddr_in6){ .sin6_family = AF_INET6,
					 .sin6_port = htons(port),
					 .sin6_scope_id = address->scope };
	memcpy(&to->in6.sin6_addr, &address->gid, sizeof(address->gid));
	return sizeof(to->in6);
}

union ibv_gid gid_from_socket(const union ip_socket_address *from)
{
	union ibv_gid gid = { 0 };

	if (from->any.sa_family == AF_INET)
		gid = gid_from_ipv4(from->in.sin_addr);
	else if (from->any.sa_family == AF_INET6)
		memcpy(&gid, &from->in6.sin6_addr, sizeof(gid));
	return gid;
}

static bool holds(const struct ifaddrs *entry, const struct wire_address *address)
{
	const union ip_socket_address *held = (const void *)entry->ifa_addr;

	if (!held)
		return false;

	const union ibv_gid gid = gid_from_socket(held);

	if (gid_equal(&gid, &address->gid))
		return !address->scope || address->scope == held->in6.sin6_scope_id;
	return is_ipv4_loopback(&gid) && is_ipv4_loopback(&address->gid);
}

static bool find_holder(const struct wire_address *address, struct wire_interface *interface)
{
	struct ifaddrs *all;
	const struct ifaddrs *entry;

	if (getifaddrs(&all))
		return false;
	for (entry = all; entry && !holds(entry, address);)
		entry = entry->ifa_next;

	const bool found = entry != NULL;

	if (found) {
		*interface =
			(struct wire_interface){ .is_loopback = entry->ifa_flags & IFF_LOOPBACK };
		/* A label, such as eth0:1, begins with its interface's name. */
		(void)snprintf(interface->name, sizeof(interface->name), "%.*s",
			       (int)strcspn(entry->ifa_name, ":"), entry->ifa_name);
	}
	freeifaddrs(all);
	return found;
}

static int read_mtu(const char name[IF_NAMESIZE])
{
	const int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	struct ifreq request = { 0 };

	if (fd < 0)
		return -errno;
	memcpy(request.ifr_name, name, IF_NAMESIZE);

	const int mtu = ioctl(fd, SIOCGIFMTU, &request) ? -errno : request.ifr_mtu;

	close(fd);
	return mtu;
}

int wire_find_interface(const struct wire_address *address, struct wire_interface *interface,
			struct error *err)
{
	const uint32_t room = TRANSPORT_ROOM + (gid_is_ipv4(&address->gid) ? IPV4_ROOM : IPV6_ROOM);
	char text[WIRE_ADDRESS_TEXT_SIZE];

	if (!find_holder(address, interface))
		return fail(err, EINVAL,
			    "--wire %s is not an address of this machine; give its own address, "
			    "not the peer's (`ip address` lists them)",
			    wire_address_format(address, text));

	const int mtu = read_mtu(interface->name);

	if (mtu < 0)
		return fail(err, -mtu, "cannot read the MTU of %s: %s", interface->name,
			    strerror(-mtu));
	interface->index = if_nametoindex(interface->name);
	for (interface->mtu = IBV_MTU_4096; interface->mtu >= IBV_MTU_256; interface->mtu--)
		if (mtu_bytes(interface->mtu) + room <= (uint32_t)mtu)
			return 0;
	return fail(err, EMSGSIZE,
		    "%s has an MTU of %d, but RoCEv2 needs at least %u; raise it with "
		    "`ip link set %s mtu 1500`, or give --wire another interface's address",
		    interface->name, mtu, mtu_bytes(IBV_MTU_256) + room, interface->name);
}

/* It reads the kernel's list, since a trial bind could make a starting fabric fail. */
static bool has_roce_socket(const union ibv_gid *gid)
{
	FILE *sockets = fopen(gid_is_ipv4(gid) ? "/proc/net/udp" : "/proc/net/udp6", "re");
	char wanted[48], line[256];
	uint32_t words[4];
	bool found = false;

	if (!sockets)
		return false;
	memcpy(words, gid, sizeof(words));
	if (gid_is_ipv4(gid))
		(void)snprintf(wanted, sizeof(wanted), ": %08X:%04X ", words[3], ROCE_UDP_PORT);
	else
		(void)snprintf(wanted, sizeof(wanted), ": %08X%08X%08X%08X:%04X ", words[0],
			       words[1], words[2], words[3], ROCE_UDP_PORT);
	while (!found && fgets(line, sizeof(line), sockets))
		found = strstr(line, wanted) != NULL;
	(void)fclose(sockets);
	return found;
}

bool wire_is_host_alias(const struct wire_address *own, const union ibv_gid *gid)
{
	struct wire_interface interface;

	/* A peer on the loopback network stays one while it is down. */
	if (is_ipv4_loopback(&own->gid) && is_ipv4_loopback(gid) && ipv4_of(gid) != INADDR_LOOPBACK)
		return false;
	return find_holder(&(struct wire_address){ .gid = *gid }, &interface) &&
	       !has_roce_socket(gid);
}
