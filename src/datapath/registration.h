/* datapath/registration.h: what the preloaded library and the service both work out about a memory
 * registration. */
#pragma once

#include "datapath/key.h"
#include "datapath/umem.h"

#include <rdma/ib_user_verbs.h>

/* With IB_USER_VERBS_CMD_REG_MR, and with REREG_MR for the region as it will be. */
struct region_extra {
	int64_t pin_status; /* 0, or the kernel's error for memory that it could not pin */
	struct shared_runs shared;
};

/* Binding a window may give write access later, so the kernel counts that too. */
#define ACCESS_WRITES                                                                              \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC |             \
	 IBV_ACCESS_MW_BIND)

/* Returns whether the region keeps its pages, wherever they are by now. As in Linux, it is pinned
 * anew for another range, or to become writable. */
static inline bool region_after_change(const struct key_entry *entry,
				       const struct ib_uverbs_rereg_mr *change,
				       struct ib_uverbs_reg_mr *region)
{
	const struct key_range *range = &entry->range;
	const bool moves = change->flags & IBV_REREG_MR_CHANGE_TRANSLATION;
	const uint64_t iova = entry->access & IBV_ACCESS_ZERO_BASED ? range->address : range->iova;

	*region = (struct ib_uverbs_reg_mr){
		.start = moves ? change->start : range->address,
		.length = moves ? change->length : range->length,
		.hca_va = moves ? change->hca_va : iova,
		.access_flags = change->flags & IBV_REREG_MR_CHANGE_ACCESS ? change->access_flags
									   : entry->access,
	};
	return !moves && !((region->access_flags ^ entry->access) & IBV_ACCESS_ON_DEMAND) &&
	       (entry->access & ACCESS_WRITES || !(region->access_flags & ACCESS_WRITES));
}
