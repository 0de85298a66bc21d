/* uapi/uverbs/extra.h: what a program's library adds to the commands that it passes on. */
#pragma once

#include "hca/page_file.h"

#include <stdint.h>

/* With IB_USER_VERBS_CMD_REG_MR. */
struct region_extra {
	int64_t pin_status; /* 0, or the kernel's error for memory that it could not pin */
	struct shared_runs shared;
};

/* When a CQ is made, the library replaces the channel's descriptor by its id, or by this. */
#define CHANNEL_ID_BAD 0

/* An ioctl is passed on as an empty write with this as its extra: then come the ioctl's header and
 * attributes, and then the provider's input if that is too long to be inline. */
struct ioctl_extra {
	uint64_t address; /* of the header in the program */
};
