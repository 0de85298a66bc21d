/* core/limit.h: the limits of an adapter that a user can lower. */
#pragma once

#include "datapath/hca.h"

/* Each enum resource_kind is also the limit on how many there are of that kind. */
enum {
	LIMIT_QP_WR = RESOURCE_KINDS,
	LIMIT_SGE,
	LIMIT_INLINE,
	LIMIT_CQE,
	LIMIT_SRQ_WR,
	LIMIT_SRQ_SGE,
	LIMIT_RESPONDER_DEPTH,
	LIMIT_REQUESTER_DEPTH,
	LIMIT_GROUPS,
	LIMIT_GROUP_MEMBERS,
	LIMIT_REGION_BYTES,
	LIMIT_LOCKED_BYTES, /* of each process */
	LIMITS
};

struct limit {
	const char *name; /* as ibv_devinfo prints it, or prlimit */
	uint64_t maximum;
};

extern const struct limit limit_table[LIMITS];

struct limits {
	uint64_t lowered[LIMITS]; /* 0 for the maximum */
};

static inline uint64_t limit_value(const struct limits *limits, int which)
{
	return limits->lowered[which] ?: limit_table[which].maximum;
}
