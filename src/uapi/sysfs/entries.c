#include "uapi/sysfs/entries.h"

#include "net/interface.h"
#include "uapi/sysfs/names.h"
#include "uapi/sysfs/subjects.h"

#include <inttypes.h>

#define SLOT_DIR SYSFS_PCI_DIR "/{slot}"
#define SLOT_FROM_SYS "devices/pci" PCI_BUS "/{slot}"
#define UMAD_NUMBER INFINIBAND_MAJOR ":{umad_minor}"
#define ISSM_NUMBER INFINIBAND_MAJOR ":{issm_minor}"
#define MAD_FROM_SYS SLOT_FROM_SYS "/infiniband_mad"

void sysfs_show(const struct sysfs_subject *subject, const struct sysfs_entry *entry,
		struct sysfs_text *out)
{
	if (entry->text)
		sysfs_expand(subject, entry->text, out);
	else if (entry->counters)
		sysfs_print(out, "%" PRIu64,
			    counter_read(&entry->counters->counters[subject->row], subject->device,
					 subject->port->number));
	else
		entry->show(subject, out);
	if (entry->kind != SYSFS_LINK && entry->kind != SYSFS_RECORD &&
	    (entry->text || out->length))
		sysfs_print(out, "\n");
}

static const struct sysfs_entry node_entries[] = {
	{ "class/infiniband_verbs/abi_version", .text = "6" },
	{ "class/infiniband_mad/abi_version", .text = "5" },
	{ 0 },
};

static const struct sysfs_entry rdma_cm_entries[] = {
	{ "sys/class/misc/rdma_cm/abi_version", .text = "4" },
	{ "sys/class/misc/rdma_cm/dev", .text = RDMA_CM_MAJOR ":" RDMA_CM_MINOR },
	{ "sys/class/misc/rdma_cm/uevent", .text = "MAJOR=" RDMA_CM_MAJOR "\nMINOR=" RDMA_CM_MINOR
						   "\nDEVNAME=infiniband/rdma_cm\nDEVMODE=0666" },
	{ "dev/infiniband/rdma_cm", SYSFS_DEVICE, .text = RDMA_CM_MAJOR ":" RDMA_CM_MINOR },
	{ 0 },
};

static const struct sysfs_entry ways_to_device[] = {
	{ "class/infiniband/{device}", SYSFS_LINK,
	  .text = "../../" SLOT_FROM_SYS "/infiniband/{device}" },
	{ "class/infiniband_verbs/{verbs}", SYSFS_LINK,
	  .text = "../../" SLOT_FROM_SYS "/infiniband_verbs/{verbs}" },
	{ "dev/char/" VERBS_NUMBER, SYSFS_LINK,
	  .text = "../../" SLOT_FROM_SYS "/infiniband_verbs/{verbs}" },
	{ "bus/pci/devices/{slot}", SYSFS_LINK, .text = "../../../" SLOT_FROM_SYS },
	{ 0 },
};

static const struct sysfs_entry device_nodes[] = {
	{ "{verbs}", SYSFS_DEVICE, .text = VERBS_NUMBER },
	{ 0 },
};

static const struct sysfs_entry ways_between_functions[] = {
	{ "{slot}/physfn", SYSFS_LINK, .text = "../{physical_slot}" },
	{ "{physical_slot}/virtfn{virtual_from_0}", SYSFS_LINK, .text = "../{slot}" },
	{ 0 },
};

static const struct sysfs_entry ways_to_interface[] = {
	{ "sys/class/net/{interface}", SYSFS_LINK,
	  .text = "../../" SLOT_FROM_SYS "/net/{interface}" },
	{ NETDEV_FILE, SYSFS_RECORD, .show = sysfs_show_interface_record },
	{ 0 },
};

#define MAD_DEVICE_ENTRIES(name, minor)                                                            \
	{ name "/dev", .text = INFINIBAND_MAJOR ":" minor },                                       \
		{ name "/ibdev", .text = "{device}" }, { name "/port", .text = "{port}" },         \
		{ name "/uevent", .text = "MAJOR=" INFINIBAND_MAJOR "\nMINOR=" minor               \
					  "\nDEVNAME=infiniband/" name },                          \
		{ name "/device", SYSFS_LINK, .text = "../../../{slot}" },                         \
	{                                                                                          \
		name "/subsystem", SYSFS_LINK, .text = "../../../../../class/infiniband_mad"       \
	}

static const struct sysfs_entry mad_entries[] = {
	MAD_DEVICE_ENTRIES("umad{unit}", "{umad_minor}"),
	MAD_DEVICE_ENTRIES("issm{unit}", "{issm_minor}"),
	{ 0 },
};

static const struct sysfs_entry ways_to_mad_devices[] = {
	{ "dev/infiniband/umad{unit}", SYSFS_DEVICE, .text = UMAD_NUMBER },
	{ "dev/infiniband/issm{unit}", SYSFS_DEVICE, .text = ISSM_NUMBER },
	{ "sys/class/infiniband_mad/umad{unit}", SYSFS_LINK,
	  .text = "../../" MAD_FROM_SYS "/umad{unit}" },
	{ "sys/class/infiniband_mad/issm{unit}", SYSFS_LINK,
	  .text = "../../" MAD_FROM_SYS "/issm{unit}" },
	{ "sys/dev/char/" UMAD_NUMBER, SYSFS_LINK, .text = "../../" MAD_FROM_SYS "/umad{unit}" },
	{ "sys/dev/char/" ISSM_NUMBER, SYSFS_LINK, .text = "../../" MAD_FROM_SYS "/issm{unit}" },
	{ 0 },
};

/* A device is complete before the links that lead to it appear. */
const struct sysfs_group sysfs_groups[] = {
	{ SYSFS_PER_NODE, "/sys", node_entries },
	{ SYSFS_PER_NODE, "/sys", sysfs_bus_entries },
	{ SYSFS_PER_NODE, "", rdma_cm_entries },
	{ SYSFS_PER_DEVICE, SLOT_DIR, sysfs_pci_entries },
	{ SYSFS_PER_PHYSICAL_FUNCTION, SLOT_DIR, sysfs_physical_function_entries },
	{ SYSFS_PER_VIRTUAL_FUNCTION, SYSFS_PCI_DIR, ways_between_functions },
	{ SYSFS_PER_INTERFACE, SLOT_DIR "/net/{interface}", sysfs_interface_entries },
	{ SYSFS_PER_INTERFACE, "", ways_to_interface },
	{ SYSFS_PER_DEVICE, SLOT_DIR "/infiniband/{device}", sysfs_adapter_entries },
	{ SYSFS_PER_USNIC, SLOT_DIR "/infiniband/{device}", sysfs_usnic_entries },
	{ SYSFS_PER_PORT, SLOT_DIR "/infiniband/{device}/ports/{port}", sysfs_port_entries },
	{ SYSFS_PER_DEVICE, SLOT_DIR "/infiniband_verbs/{verbs}", sysfs_verbs_entries },
	{ SYSFS_PER_PORT, SLOT_DIR "/infiniband_mad", mad_entries },
	{ SYSFS_PER_PORT, "", ways_to_mad_devices },
	{ SYSFS_PER_DEVICE, DEVICE_DIR, device_nodes },
	{ SYSFS_PER_DEVICE, "/sys", ways_to_device },
	{ 0 },
};
