/* preload/advice.h: ibv_advise_mr, which faults in pages of on-demand regions ahead of their use.
 */
#pragma once

#include "preload/descriptors.h"

#include <rdma/rdma_user_ioctl_cmds.h>

/* Returns 0 or -errno. */
int advice_follow(const struct file *file, const struct ib_uverbs_ioctl_hdr *header);
