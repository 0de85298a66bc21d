/* core/srq.h: makes, changes and ends shared receive queues. */
#pragma once

#include "core/resource.h"
#include "datapath/qp.h"

struct srq_record {
	struct resource resource;
	struct srq *srq;
	/* These are NULL unless the SRQ is for XRC. */
	struct xrc_handle *domain;
	struct cq_record *cq;
};

int srq_create(struct resource *pd, const struct ibv_srq_attr *attr, uint64_t user_handle,
	       const struct ring_place *place, struct srq_record **created);
/* `mask` has IBV_SRQ_* bits. */
int srq_modify(struct srq_record *record, const struct ibv_srq_attr *attr, uint32_t mask);
int srq_release(struct srq_record *record);
