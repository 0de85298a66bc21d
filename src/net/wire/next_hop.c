#include "net/wire/next_hop.h"

#include "base/clock.h"

#include <errno.h>
#include <linux/neighbour.h>
#include <linux/rtnetlink.h>
#include <stdalign.h>
#include <unistd.h>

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

static int wait_for_neighbor(struct neighbor_waits *waits, const union ibv_gid *peer)
{
	const uint64_t now_ns = clock_now_ns();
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
		       const union ibv_gid *to, uint8_t *hop_limit)
{
	const int fd = connect_to(from, to);

	if (fd < 0)
		return fd;

	const struct next_hop hop = look_up_route(from, to);
	const bool is_missing = hop.interface && neighbor_is_missing(fd, &hop);

	*hop_limit = (uint8_t)hop.hop_limit ?: default_hop_limit(fd, gid_is_ipv4(to));
	close(fd);
	return is_missing ? wait_for_neighbor(waits, to) : 0;
}
