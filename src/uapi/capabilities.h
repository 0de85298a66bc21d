/* uapi/capabilities.h: what an adapter says that it can do, through uverbs and netlink. */
#pragma once

#include "hca/hca.h"

#define DEVICE_CAPABILITIES                                                                        \
	(IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_UD_AV_PORT_ENFORCE |     \
	 IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |    \
	 IBV_DEVICE_SRQ_RESIZE | IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_MGT_EXTENSIONS |           \
	 IBV_DEVICE_MEM_WINDOW_TYPE_2B)
#define DEVICE_ATOMIC_WRITE (UINT64_C(1) << 40) /* newer than the oldest headers we build with */
#define ON_DEMAND_DATAGRAM (IBV_ODP_SUPPORT_SEND | IBV_ODP_SUPPORT_RECV | IBV_ODP_SUPPORT_SRQ_RECV)
#define ON_DEMAND_UNRELIABLE (ON_DEMAND_DATAGRAM | IBV_ODP_SUPPORT_WRITE)
#define ON_DEMAND_ATOMIC_WRITE (1U << 7) /* as new */
#define ON_DEMAND_RELIABLE                                                                         \
	(ON_DEMAND_UNRELIABLE | IBV_ODP_SUPPORT_READ | IBV_ODP_SUPPORT_ATOMIC |                    \
	 ON_DEMAND_ATOMIC_WRITE)

static inline uint32_t device_capabilities(const struct hca *hca)
{
	return DEVICE_CAPABILITIES | (port_is_roce(&hca->ports[0]) ? 0 : IBV_DEVICE_AUTO_PATH_MIG);
}
