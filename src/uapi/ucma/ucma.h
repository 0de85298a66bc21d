/* uapi/ucma/ucma.h: the device /dev/infiniband/rdma_cm. */
#pragma once

#include "uapi/file.h"

extern const struct ufile_ops ucma_ops;
