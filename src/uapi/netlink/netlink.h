/* uapi/netlink/netlink.h: a NETLINK_RDMA socket, as a file that has no name under /dev.
 * A write carries requests, with the socket's port id as its extra bytes. The answers arrive on the
 * program's descriptor, the first of them before the write returns. */
#pragma once

#include "uapi/file.h"

extern const struct ufile_ops netlink_ops;
