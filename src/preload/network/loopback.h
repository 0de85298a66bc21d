/* preload/network/loopback.h: carries ordinary sockets that name the node's interface over the
 * host's loopback interface, where the nodes' IPv4 addresses are. */
#pragma once

#include "base/netdev.h"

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
