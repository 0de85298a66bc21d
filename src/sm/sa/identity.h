/* sm/sa/identity.h: ports as clients name them: by GID and by partition. */
#pragma once

#include "sm/policy.h"

#define GID_BYTES 16
#define MULTICAST_GID_HEAD 0xff

void sa_write_gid(const struct sm *sm, struct port_ref port, struct writable_bytes gid);
/* The default prefix serves beside the subnet's own. Its node is NO_NODE if there is none. */
struct port_ref sa_port_of_gid(const struct sm *sm, struct bytes gid);

bool bytes_are_zero(struct bytes bytes);

static inline bool same_port(struct port_ref a, struct port_ref b)
{
	return a.node == b.node && a.port == b.port;
}

static inline bool same_partition(uint16_t a, uint16_t b)
{
	return !((a ^ b) & ~POLICY_FULL_MEMBER);
}

/* Whether two end ports may know of each other. */
static inline bool sa_ports_meet(const struct sm *sm, struct port_ref a, struct port_ref b)
{
	return same_port(a, b) || policy_shared_pkey(sm, a, b);
}
