/* preload/rdma_netlink.h: a NETLINK_RDMA socket that talks to the service.
 * The descriptor is a Unix socket on which the answers arrive, so it can be polled. */
#pragma once

#include "preload/descriptors.h"

extern const struct file_ops rdma_netlink_file_ops;

/* `type` is socket's. Returns a descriptor, or -1 with errno set. */
int rdma_netlink_open(int type);
