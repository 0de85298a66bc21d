/* preload/network/interface.h: the interfaces of this node and of its neighbours, read afresh from
 * their trees. Nothing here attaches to the service or changes errno. */
#pragma once

#include "base/netdev.h"

#include <net/if.h>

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
