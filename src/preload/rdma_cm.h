/* preload/rdma_cm.h: the program's side of /dev/infiniband/rdma_cm. */
#pragma once

#include "preload/descriptors.h"

extern const struct file_ops rdma_cm_file_ops;
