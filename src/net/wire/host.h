/* net/wire/host.h: a wire's address, and what the host knows about it: its interface, the route
 * to a peer, and the neighbour there. */
#pragma once

#include "base/error.h"
#include "datapath/udp.h"

#include <net/if.h>

#define WIRE_ADDRESS_TEXT_SIZE (INET6_ADDRSTRLEN + IF_NAMESIZE)

/* The host's interface that holds a wire's address. */
struct wire_interface {
	char name[IF_NAMESIZE];
	uint32_t index;
	bool is_loopback;
	enum ibv_mtu mtu; /* the largest that fits */
};

static inline bool wire_address_is_set(const struct wire_address *address)
{
	return address->gid.global.subnet_prefix || address->gid.global.interface_id;
}

static inline sa_family_t gid_ip_family(const union ibv_gid *gid)
{
	return gid_is_ipv4(gid) ? AF_INET : AF_INET6;
}

int wire_address_parse(struct wire_address *address, const char *text, struct error *err);
const char *wire_address_format(const struct wire_address *address,
				char text[WIRE_ADDRESS_TEXT_SIZE]);

int wire_find_interface(const struct wire_address *address, struct wire_interface *interface,
			struct error *err);
/* Whether an address other than the wire's own belongs to the host rather than to a peer. Another
 * fabric of this machine is a peer. */
bool wire_is_host_alias(const struct wire_address *own, const union ibv_gid *gid);

#define NEIGHBOR_WAITS 16

/* The peers whose next hop the host is looking for. Starts zeroed. */
struct neighbor_waits {
	struct neighbor_wait {
		union ibv_gid peer;
		uint64_t deadline_ns;
	} at[NEIGHBOR_WAITS];
};

/* Whether the host has a route to the peer. Nothing is sent to find out. */
bool wire_has_route(const struct wire_address *from, const union ibv_gid *to);

/* Returns 0 and the route's hop limit, -ENETUNREACH if there is no route, -ETIMEDOUT if the next
 * hop does not answer ARP or neighbour discovery, or -EINPROGRESS while it still may. */
int wire_find_next_hop(struct neighbor_waits *waits, const struct wire_address *from,
		       const union ibv_gid *to, uint64_t now_ns, uint8_t *hop_limit);
