/* core/mcast.h: which of an adapter's queue pairs are attached to which multicast group. */
#pragma once

#include "core/qp.h"

struct mcast_group {
	union ibv_gid gid;
	uint32_t count;
	struct qp *qps[HCA_MAX_GROUP_MEMBERS];
};

/* Returns NULL if the group has no member on this adapter. */
struct mcast_group *mcast_find(const struct device *device, const union ibv_gid *gid);

int mcast_attach(struct qp_record *record, const union ibv_gid *gid, uint16_t lid);
int mcast_detach(struct qp_record *record, const union ibv_gid *gid, uint16_t lid);
void mcast_detach_all(struct qp_record *record);
