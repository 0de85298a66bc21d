/* preload/network/network.h: shows the node's network interfaces beside the host's. They are read
 * afresh from the nodes' trees, so nothing here attaches to the service. */
#pragma once

#include "base/netdev.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <linux/sockios.h>
#include <net/if.h>
#include <stdbool.h>
#include <sys/ioctl.h>

/* Compares at most IF_NAMESIZE bytes, so `name` need not be terminated. */
bool interface_is_named(const char *name, uint16_t *link);
/* Whether the node has an interface with this index. */
bool interface_has_index(uint32_t index, uint16_t *link);

/* False outside a fabric, and once it has ended. Leaves out IPv6 where the kernel has none. */
bool interface_read(struct netdev *netdev);

/* Visits the interface of each node that has run a program, this one too, while `visit` returns
 * false. Returns whether it stopped early. */
bool interface_visit_all(bool (*visit)(const struct netdev *netdev, void *context), void *context);

/* Finds the node that has `address`, whose prefix length does not count. */
bool interface_find_owner(const struct netdev_address *address, struct netdev *owner);

/* The first of the interface's addresses whose subnet holds `target`, or NULL. */
const struct netdev_address *interface_source_for(const struct netdev *netdev,
						  const struct netdev_address *target);

uint32_t interface_flags(const struct netdev *netdev, uint16_t link);

/* The prefix length of `b` does not count. */
bool address_equal(const struct netdev_address *a, const struct netdev_address *b);
bool address_is_link_local(const struct netdev_address *address);
struct netdev_address address_netmask(const struct netdev_address *address);
struct netdev_address address_network(const struct netdev_address *address);
struct netdev_address address_broadcast(const struct netdev_address *address);

/* Writes a struct sockaddr_in or sockaddr_in6. */
void address_to_socket(const struct netdev_address *address, void *socket_address);

/* The socket ioctls that ask about an interface or a neighbour. */

static inline bool is_socket_ioctl(unsigned long request)
{
	return _IOC_TYPE(request) == SOCK_IOC_TYPE;
}

/* Asks the kernel, and answers where it does not know the node's interface. Returns as ioctl does,
 * but with -errno. */
int network_ioctl(int fd, unsigned long request, void *argument);

/* Carries ordinary sockets that name the node's interface over the
 * host's loopback interface, where the nodes' IPv4 addresses are. */

static inline bool is_scoped_to_interface(const struct sockaddr *address, socklen_t length)
{
	return length >= sizeof(struct sockaddr_in6) && address && address->sa_family == AF_INET6 &&
	       netdev_index_is_ours(((const struct sockaddr_in6 *)address)->sin6_scope_id);
}

/* A node's link-local address becomes its IPv4 one, mapped, and `fd` is allowed to use that. Any
 * other address comes back as it is. Keeps errno. */
struct sockaddr_in6 loopback_address(int fd, const struct sockaddr *scoped);

/* For SO_BINDTODEVICE and SO_BINDTOIFINDEX. Returns as setsockopt does. */
int loopback_bind_device(int fd, int option, const void *value, socklen_t length);

/* Which rtnetlink requests concern the node's interface. */

struct route_question {
	struct nlmsghdr header;
	uint32_t index; /* of the one interface that it asks about, or 0 */
	/* Its family is the request's, and may be AF_UNSPEC. A dump has no bytes here. */
	struct netdev_address target;
};

/* `request` is whole, but untrusted. False if the kernel's answer needs no change. */
bool route_question_parse(const struct nlmsghdr *request, struct route_question *question);

/* The rtnetlink messages that describe the node's interface. */

/* Messages, one after the other. It starts zeroed, and its owner frees `data`. */
struct route_messages {
	char *data;
	size_t length, capacity;
	bool out_of_memory;
};

/* Appends bytes, and pads them as netlink does. */
void route_messages_append(struct route_messages *out, const void *data, size_t length);

/* Appends what stands for `last`, the message with which the kernel ends its answer: what we have
 * to say, and then the end or the acknowledgement. False, with nothing added, to keep `last`. */
bool route_answer(const struct route_question *question, const struct nlmsghdr *last,
		  struct route_messages *out);

/* Adds the node's interface to what a NETLINK_ROUTE socket says.
 *
 * The socket is the kernel's, and gets every request. Only the message that ends an answer is
 * replaced. Its datagram stays queued until the program has read all that stands for it, so poll,
 * time-outs and notifications work as they do outside. */

/* Takes a new socket into the table. If memory is short, it shows the host's interfaces alone. */
void route_socket_adopt(int fd);
