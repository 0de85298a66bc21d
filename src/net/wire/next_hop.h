/* net/wire/next_hop.h: asks the host for its route to a peer, and for the neighbour there. */
#pragma once

#include "net/wire/address.h"

#define NEIGHBOR_WAITS 16

/* The peers whose next hop the host is looking for. Starts zeroed. */
struct neighbor_waits {
	struct neighbor_wait {
		union ibv_gid peer;
		uint64_t deadline_ns;
	} at[NEIGHBOR_WAITS];
};

/* Nothing is sent. */
bool wire_has_route(const struct wire_address *from, const union ibv_gid *to);

/* Returns 0 and the route's hop limit, -ENETUNREACH if there is no route, -ETIMEDOUT if the next
 * hop does not answer ARP or neighbour discovery, or -EINPROGRESS while it still may. */
int wire_find_next_hop(struct neighbor_waits *waits, const struct wire_address *from,
		       const union ibv_gid *to, uint8_t *hop_limit);
