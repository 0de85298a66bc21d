/* uapi/uverbs/uverbs.h: /dev/infiniband/uverbsN: decodes commands and calls their handlers. */
#pragma once

#include "uapi/file.h"

extern const struct ufile_ops uverbs_ops;
