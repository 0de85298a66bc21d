/* uapi/capabilities.h: what an adapter says that it can do, through uverbs and netlink. */
#pragma once

#include "providers/model.h"

#define ON_DEMAND_DATAGRAM (IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV)
#define ON_DEMAND_UNRELIABLE (ON_DEMAND_DATAGRAM | IBV_ODP_SUPPORT_WRITE)
#define ON_DEMAND_ATOMIC_WRITE (1U << 7) /* newer than the oldest headers we build with */
#define ON_DEMAND_RELIABLE                                                                         \
	(ON_DEMAND_UNRELIABLE | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC |                    \
	 ON_DEMAND_ATOMIC_WRITE)

static inline uint64_t device_capabilities(const struct hca *hca)
{
	return adapter_model_of(hca)->capabilities |
	       (port_is_roce(&hca->ports[0]) ? 0 : IBV_DEVICE_AUTO_PATH_MIG);
}
