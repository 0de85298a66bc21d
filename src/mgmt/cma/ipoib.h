/* mgmt/cma/ipoib.h: what IP over InfiniBand decides for rdma_cm (RFC 4391): the multicast
 * groups that stand for IP's. */
#pragma once

#include "mgmt/cma/address.h"
#include "net/interface.h"

/* What managers give the broadcast group unless they are told otherwise. */
#define IPOIB_USUAL_QKEY 0x0b1b

/* All zero for a wildcard. Groups of the UDP port space are kept apart from IPoIB's own. */
union ibv_gid ipoib_group_mgid(const union cm_address *group, uint16_t pkey, bool is_udp_space);
