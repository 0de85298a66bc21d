/* uapi/sysfs/subjects.h: the files of each kind of thing, which `sysfs_groups` places in the tree.
 */
#pragma once

#include "uapi/sysfs/entries.h"

#define VERBS_NUMBER INFINIBAND_MAJOR ":{minor}"

extern const struct sysfs_entry sysfs_bus_entries[];
extern const struct sysfs_entry sysfs_pci_entries[];
extern const struct sysfs_entry sysfs_physical_function_entries[];
extern const struct sysfs_entry sysfs_interface_entries[];
extern const struct sysfs_entry sysfs_adapter_entries[];
extern const struct sysfs_entry sysfs_verbs_entries[];
extern const struct sysfs_entry sysfs_usnic_entries[];
extern const struct sysfs_entry sysfs_port_entries[];

/* A `struct netdev`, for the preloaded library. */
void sysfs_show_interface_record(const struct sysfs_subject *subject, struct sysfs_text *out);
