/* providers/model.h: what each kind of adapter says about itself, on its bus and through verbs. */
#pragma once

#include "datapath/hca.h"

#include <rdma/ib_user_ioctl_verbs.h>

#define DEVICE_ATOMIC_WRITE (UINT64_C(1) << 40) /* newer than the oldest headers we build with */

struct adapter_model {
	const char *name;	 /* for --adapter; NULL for a kind that cannot be chosen */
	const char *device_name; /* of a node's first device */
	enum rdma_driver_id driver_id;
	uint32_t abi_version; /* of the driver's data */
	uint16_t pci_vendor, pci_device;
	uint16_t pci_virtual_device; /* 0 if it has no virtual functions */
	uint8_t pci_revision;
	uint32_t pci_class;
	uint32_t vendor_id, part_id, hardware_version;
	enum ibv_node_type node_type;
	uint64_t capabilities; /* enum ibv_device_cap_flags, and the extended flags above them */
	uint32_t qp_types;     /* a bit for each enum ibv_qp_type */
	uint32_t least_ring; /* unless 0, the provider rounds sizes up to this, and to a power of 2
			      */
	uint8_t event_queues, service_levels; /* as in struct device_identity */
	bool pages_on_demand;
	bool has_infiniband; /* besides Ethernet */
};

extern const struct adapter_model adapter_models[ADAPTER_KINDS];

static inline const struct adapter_model *adapter_model_of(const struct hca *hca)
{
	return &adapter_models[hca->kind];
}

static inline bool adapter_has_qp_type(const struct hca *hca, uint32_t type)
{
	return type < 32 && adapter_model_of(hca)->qp_types & UINT32_C(1) << type;
}

static inline bool adapter_has_xrc(const struct hca *hca)
{
	return adapter_model_of(hca)->capabilities & IBV_DEVICE_XRC;
}
