/* core/group.h: which of an adapter's queue pairs listen to which multicast group. */
#pragma once

#include "core/qp.h"

struct group {
	union ibv_gid gid;
	uint32_t count;
	struct qp *qps[HCA_MAX_GROUP_MEMBERS];
};

/* NULL if it has no member on this adapter. */
struct group *group_find(const struct device *device, const union ibv_gid *gid);

int group_attach(struct qp_record *record, const union ibv_gid *gid, uint16_t lid);
int group_detach(struct qp_record *record, const union ibv_gid *gid, uint16_t lid);
void groups_detach_all(struct qp_record *record);
