/* uapi/umad/umad.h: /dev/infiniband/umadN and issmN. */
#pragma once

#include "uapi/file.h"

extern const struct ufile_ops umad_ops, issm_ops;
