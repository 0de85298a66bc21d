/* preload/umad.h: the calls on /dev/infiniband/umadN and issmN. */
#pragma once

#include "preload/descriptors.h"

extern const struct file_ops umad_file_ops, issm_file_ops;
