/* mgmt/sa/identity.h: ports as clients name them: by GID and by partition. */
#pragma once

#include "mgmt/sm/policy.h"

#define GID_BYTES 16
#define MULTICAST_GID_HEAD 0xff

void sa_write_gid(const struct sm *sm, struct port_ref port, struct writable_bytes gid);
/* Omni-Path: the GID that carries a LID, for records whose fields cannot. */
void sa_write_lid_gid(const struct sm *sm, uint32_t lid, struct writable_bytes gid);
/* The LID that such a GID carries, or 0. */
uint32_t sa_lid_of_gid(const struct sm *sm, struct bytes gid);
/* A unicast LID as a field of 16 bits shows it: 0 if it is a wide one. */
uint16_t sa_shown_lid(uint32_t lid);
/* The default prefix serves beside the subnet's own. Its node is NO_NODE if there is none. */
struct port_ref sa_port_of_gid(const struct sm *sm, struct bytes gid);

bool bytes_are_zero(struct bytes bytes);

static inline bool same_partition(uint16_t a, uint16_t b)
{
	return !((a ^ b) & ~POLICY_FULL_MEMBER);
}

/* Whether two end ports may know of each other. */
static inline bool sa_ports_meet(const struct sm *sm, struct port_ref a, struct port_ref b)
{
	return port_ref_equal(a, b) || policy_shared_pkey(sm, a, b);
}
