/* proto/service/sysfs_names.h: the names on which the tree's writer and the preloaded library
 * agree.
 *
 * A file in DEVICE_DIR stands for a character device, and holds "MAJOR:MINOR".
 * An empty file under /sys stands for an attribute whose read fails with EINVAL.
 *
 * In a node's root, sys and dev are links into a sibling directory that all nodes of one build
 * share. Where a node's file says something else than the common one, the node has its own, which
 * takes precedence. It lies in the root itself, under the name that sysfs_flatten gives its path.
 */
#pragma once

#define SYSFS_FLAT_SLASH '!'
#define SYSFS_FLAT_PREFIX "/sys!"

#define DEVICE_DIR "/dev/infiniband"
#define SYSFS_CLASS_DIR "/sys/class/infiniband"
#define INFINIBAND_MAJOR "231"
#define UMAD_FIRST_MINOR 0
#define ISSM_FIRST_MINOR 64
#define UVERBS_FIRST_MINOR 192
/* Linux gives it any free minor of the misc driver. Ours must hide none of the host's. */
#define RDMA_CM_MAJOR "10"
#define RDMA_CM_MINOR "4011"

/* The adapters have a PCI domain to themselves, so that they hide none of the host's devices. */
#define PCI_DOMAIN "fab0"
#define PCI_BUS PCI_DOMAIN ":00"
#define SYSFS_PCI_DIR "/sys/devices/pci" PCI_BUS
/* Nor does their PCI driver hide one of the host's. */
#define PCI_DRIVER "vfab"

static inline void sysfs_replace(char *text, char from, char to)
{
	for (; *text; text++)
		if (*text == from)
			*text = to;
}

/* Turns /sys/a/b into /sys!a!b. */
static inline void sysfs_flatten(char *path)
{
	sysfs_replace(path + 1, '/', SYSFS_FLAT_SLASH);
}

static inline void sysfs_unflatten(char *path)
{
	sysfs_replace(path, SYSFS_FLAT_SLASH, '/');
}
