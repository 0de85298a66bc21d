/* preload/verbs_ioctl.h: the program's side of RDMA_VERBS_IOCTL. */
#pragma once

#include "preload/descriptors.h"

/* As file_ops.ioctl. A command inside INVOKE_WRITE goes to the file's own `write`. */
int verbs_ioctl_at_once(struct file *file, unsigned long request, void *argument);
int verbs_ioctl(struct file *file, int fd, unsigned long request, void *argument);
