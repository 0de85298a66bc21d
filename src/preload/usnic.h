/* preload/usnic.h: adapts the commands of libfabric's usnic provider for the service. */
#pragma once

#include "preload/fd/descriptors.h"

/* Each takes a whole `write` command, and returns 0 or -errno. */
int usnic_create_qp(struct file *file, const void *command, size_t length);
int usnic_destroy_cq(struct file *file, const void *command, size_t length);
