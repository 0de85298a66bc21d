#include "net/wire/host.h"

#include "base/clock.h"
#include "net/fabric.h"
#include "proto/ib/packet.h"

#include <arpa/inet.h>
#include <errno.h>
#include <ifaddrs.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <stdalign.h>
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

#define DISCARD_PORT 9
/* Linux's RDMA core waits for one second. This leaves time for the host to ask three times. */
#define PATIENCE_NS (2500 * NS_PER_MS)
/* For so long afterwards, all who have waited for the same peer get the same answer. */
#define VERDICT_NS (500 * NS_PER_MS)

/* A question for the kernel, and then its answer. */
struct message {
	struct nlmsghdr header;
	union {
		struct rtmsg route;
		struct ndmsg neighbor;
	};
	alignas(struct rtattr) uint8_t attributes[1024];
};

_Static_assert(sizeof(struct rtmsg) == sizeof(struct ndmsg), "attributes follow both alike");

struct next_hop {
	union ibv_gid address;
	uint32_t interface; /* 0 if no neighbour is needed, or the kernel does not tell */
	uint32_t hop_limit; /* 0 unless the route has its own */
};

/* Returns a socket that the host has routed to the peer, or -errno. */
static int connect_to(const struct wire_address *from, const union ibv_gid *to)
{
	const int fd =
		socket(gid_ip_family(&from->gid), SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	const struct wire_address peer = { *to, from->scope };
	union ip_socket_address source, target;

	if (fd < 0)
		return -errno;
	if (bind(fd, &source.any, wire_address_to_socket(from, 0, &source)) == 0 &&
	    connect(fd, &target.any, wire_address_to_socket(&peer, DISCARD_PORT, &target)) == 0)
		return fd;
	close(fd);
	return -ENETUNREACH;
}

bool wire_has_route(const struct wire_address *from, const union ibv_gid *to)
{
	const int fd = connect_to(from, to);

	if (fd >= 0)
		close(fd);
	return fd >= 0;
}

static struct nlmsghdr question(uint16_t type)
{
	return (struct nlmsghdr){ .nlmsg_len = offsetof(struct message, attributes),
				  .nlmsg_type = type,
				  .nlmsg_flags = NLM_F_REQUEST };
}

static void add_attribute(struct message *message, uint16_t type, const void *value, size_t bytes)
{
	struct rtattr *attribute = (void *)((uint8_t *)message + message->header.nlmsg_len);

	*attribute = (struct rtattr){ (uint16_t)RTA_LENGTH(bytes), type };
	memcpy(RTA_DATA(attribute), value, bytes);
	message->header.nlmsg_len += (uint32_t)RTA_SPACE(bytes);
}

static uint8_t address_bytes(const union ibv_gid *gid)
{
	return gid_is_ipv4(gid) ? sizeof(struct in_addr) : sizeof(struct in6_addr);
}

static void add_address(struct message *message, uint16_t type, const union ibv_gid *gid)
{
	add_attribute(message, type, gid->raw + sizeof(*gid) - address_bytes(gid),
		      address_bytes(gid));
}

/* The kernel answers before `send` returns. False if its answer is not of this type. */
static bool ask_kernel(struct message *message, uint16_t answer_type)
{
	const int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);

	if (fd < 0)
		return false;

	const bool answered = send(fd, message, message->header.nlmsg_len, 0) > 0 &&
			      recv(fd, message, sizeof(*message), 0) >=
				      (ssize_t)offsetof(struct message, attributes);

	close(fd);
	return answered && message->header.nlmsg_type == answer_type &&
	       message->header.nlmsg_len <= sizeof(*message);
}

/* NULL if the list has no attribute of this type. */
static struct rtattr *find_attribute(void *list, size_t bytes, uint16_t type)
{
	long left = (long)bytes;

	for (struct rtattr *at = list; RTA_OK(at, left); at = RTA_NEXT(at, left))
		if ((at->rta_type & NLA_TYPE_MASK) == type)
			return at;
	return NULL;
}

static void read_attribute(const struct rtattr *attribute, void *value, size_t bytes)
{
	if (attribute && RTA_PAYLOAD(attribute) == bytes)
		memcpy(value, attribute + 1, bytes);
}

static struct next_hop look_up_route(const struct wire_address *from, const union ibv_gid *to)
{
	const uint8_t length = address_bytes(to);
	struct next_hop hop = { .address = *to };
	struct message message = { question(RTM_GETROUTE),
				   .route = { .rtm_family = (uint8_t)gid_ip_family(to),
					      .rtm_dst_len = (uint8_t)(length * 8),
					      .rtm_src_len = (uint8_t)(length * 8) } };

	add_address(&message, RTA_DST, to);
	add_address(&message, RTA_SRC, &from->gid);
	if (from->scope)
		add_attribute(&message, RTA_OIF, &from->scope, sizeof(from->scope));
	if (!ask_kernel(&message, RTM_NEWROUTE))
		return hop;

	uint8_t *list = message.attributes;
	const size_t bytes = message.header.nlmsg_len - offsetof(struct message, attributes);
	struct rtattr *metrics = find_attribute(list, bytes, RTA_METRICS);

	if (metrics)
		read_attribute(
			find_attribute(RTA_DATA(metrics), RTA_PAYLOAD(metrics), RTAX_HOPLIMIT),
			&hop.hop_limit, sizeof(hop.hop_limit));
	read_attribute(find_attribute(list, bytes, RTA_GATEWAY),
		       hop.address.raw + sizeof(hop.address) - length, length);
	/* RTA_VIA is a gateway of the other IP version. */
	if (message.route.rtm_type == RTN_UNICAST && !find_attribute(list, bytes, RTA_VIA))
		read_attribute(find_attribute(list, bytes, RTA_OIF), &hop.interface,
			       sizeof(hop.interface));
	return hop;
}

/* NUD_NONE if the host has no entry, or does not tell. */
static uint16_t neighbor_state(const struct next_hop *hop)
{
	struct message message = { question(RTM_GETNEIGH),
				   .neighbor = { .ndm_family =
							 (uint8_t)gid_ip_family(&hop->address),
						 .ndm_ifindex = (int)hop->interface } };

	add_address(&message, NDA_DST, &hop->address);
	return ask_kernel(&message, RTM_NEWNEIGH) ? message.neighbor.ndm_state : NUD_NONE;
}

/* Without privilege, only a packet makes the host look for a neighbour. */
static bool neighbor_is_missing(int fd, const struct next_hop *hop)
{
	uint16_t state = neighbor_state(hop);

	if ((state == NUD_NONE || state == NUD_FAILED) && send(fd, "", 0, 0) == 0)
		state = neighbor_state(hop);
	return state == NUD_INCOMPLETE || state == NUD_FAILED;
}

static int wait_for_neighbor(struct neighbor_waits *waits, const union ibv_gid *peer,
			     uint64_t now_ns)
{
	struct neighbor_wait *vacant = NULL;

	for (struct neighbor_wait *wait = waits->at; wait < waits->at + NEIGHBOR_WAITS; wait++) {
		if (now_ns > wait->deadline_ns + VERDICT_NS)
			vacant = wait;
		else if (gid_equal(&wait->peer, peer))
			return now_ns < wait->deadline_ns ? -EINPROGRESS : -ETIMEDOUT;
	}
	if (vacant)
		*vacant = (struct neighbor_wait){ *peer, now_ns + PATIENCE_NS };
	return -EINPROGRESS;
}

static uint8_t default_hop_limit(int fd, bool is_ipv4)
{
	int limit = 0;

	(void)getsockopt(fd, is_ipv4 ? SOL_IP : SOL_IPV6, is_ipv4 ? IP_TTL : IPV6_UNICAST_HOPS,
			 &limit, &(socklen_t){ sizeof(limit) });
	return (uint8_t)limit;
}

int wire_find_next_hop(struct neighbor_waits *waits, const struct wire_address *from,
		       const union ibv_gid *to, uint64_t now_ns, uint8_t *hop_limit)
{
	const int fd = connect_to(from, to);

	if (fd < 0)
		return fd;

	const struct next_hop hop = look_up_route(from, to);
	const bool is_missing = hop.interface && neighbor_is_missing(fd, &hop);

	*hop_limit = (uint8_t)hop.hop_limit ?: default_hop_limit(fd, gid_is_ipv4(to));
	close(fd);
	return is_missing ? wait_for_neighbor(waits, to, now_ns) : 0;
}
