/* cm/ipoib.h: what IP over InfiniBand decides for rdma_cm (RFC 4391): the partition of a port's
 * interface, and the multicast groups that stand for IP's. */
#pragma once

#include "cm/address.h"

/* What managers give the broadcast group unless they are told otherwise. */
#define IPOIB_USUAL_QKEY 0x0b1b

/* An interface belongs to the partition in its port's first slot. */
static inline uint16_t ipoib_pkey(const struct port *port)
{
	return port->pkeys[0] | PKEY_FULL_MEMBER;
}

union ibv_gid ipoib_broadcast_mgid(uint16_t pkey);
/* All zero for a wildcard. Groups of the UDP port space are kept apart from IPoIB's own. */
union ibv_gid ipoib_group_mgid(const union cm_address *group, uint16_t pkey, bool is_udp_space);
