#include "providers/model.h"

#define COMMON_CAPABILITIES                                                                        \
	(IBV_DEVICE_BAD_PKEY_CNTR | IBV_DEVICE_BAD_QKEY_CNTR | IBV_DEVICE_UD_AV_PORT_ENFORCE |     \
	 IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID | IBV_DEVICE_RC_RNR_NAK_GEN |    \
	 IBV_DEVICE_MEM_WINDOW | IBV_DEVICE_MEM_MGT_EXTENSIONS | IBV_DEVICE_MEM_WINDOW_TYPE_2B)
#define QP_TYPE(name) (UINT32_C(1) << IBV_QPT_##name)

#define PCI_CLASS_ETHERNET 0x020000
#define PCI_CLASS_OTHER_NETWORK 0x028000
#define CISCO 0x1137
#define CISCO_VIC_ETHERNET 0x0043
#define CISCO_USNIC 0x00cf
#define HUAWEI 0x19e5
#define HNS_100G_RDMA 0xa226
#define HNS_VIRTUAL_RDMA 0xa22f

const struct adapter_model adapter_models[ADAPTER_KINDS] = {
	[ADAPTER_RXE] = {
		.name = "rxe",
		.device_name = "rxe0",
		.driver_id = RDMA_DRIVER_RXE,
		.abi_version = 2,
		/* No provider claims this vendor, so libibverbs picks one by the device's name. */
		.pci_vendor = 0xfab0,
		.pci_device = 1,
		.pci_class = PCI_CLASS_OTHER_NETWORK,
		.vendor_id = 0xffffff,
		.node_type = IBV_NODE_CA,
		.capabilities = COMMON_CAPABILITIES | IBV_DEVICE_SRQ_RESIZE | DEVICE_ATOMIC_WRITE,
		.qp_types = QP_TYPE(RC) | QP_TYPE(UC) | QP_TYPE(UD),
		.pages_on_demand = true,
		.has_infiniband = true,
	},
	[ADAPTER_HNS] = {
		.name = "hns",
		.device_name = "hns_0",
		.driver_id = RDMA_DRIVER_HNS,
		.abi_version = 1,
		.pci_vendor = HUAWEI,
		.pci_device = HNS_100G_RDMA,
		.pci_virtual_device = HNS_VIRTUAL_RDMA,
		.pci_revision = 0x30, /* HIP09 */
		.pci_class = PCI_CLASS_ETHERNET,
		.vendor_id = HUAWEI,
		.part_id = HNS_100G_RDMA,
		.event_queues = 32,
		.service_levels = 8,
		.hardware_version = 0x130, /* by which the provider knows a HIP09 */
		.node_type = IBV_NODE_CA,
		.capabilities = COMMON_CAPABILITIES | IBV_DEVICE_XRC,
		.qp_types = QP_TYPE(RC) | QP_TYPE(UD) | QP_TYPE(XRC_SEND) | QP_TYPE(XRC_RECV),
		.least_ring = 64,
	},
	[ADAPTER_USNIC] = {
		.name = "usnic",
		.device_name = "usnic_0",
		.driver_id = RDMA_DRIVER_USNIC,
		.abi_version = 4,
		.pci_vendor = CISCO,
		.pci_device = CISCO_VIC_ETHERNET,
		.pci_class = PCI_CLASS_ETHERNET,
		.vendor_id = CISCO,
		.part_id = CISCO_USNIC,
		.hardware_version = 0x24a, /* by which the provider knows a VIC 1495 */
		.node_type = IBV_NODE_USNIC_UDP,
		.capabilities = IBV_DEVICE_PORT_ACTIVE_EVENT | IBV_DEVICE_SYS_IMAGE_GUID,
		.qp_types = QP_TYPE(UD),
	},
};
