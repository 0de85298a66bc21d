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

/* Which PCI function of its adapter a device is, and what falls to it. */

/* All zero for an adapter that is not divided. */
struct function {
	uint8_t number;	       /* 0 for the physical function */
	uint8_t virtual_count; /* of the adapter */
};

/* Of a table of the adapter. The physical function keeps what does not divide evenly. */
static inline uint32_t function_share(struct function function, uint32_t entries)
{
	const uint32_t functions = function.virtual_count + 1U;

	return entries / functions + (function.number ? 0 : entries % functions);
}

/* Windows lie in the table of regions. */
static inline bool functions_divide(int limit)
{
	return limit == RESOURCE_QP || limit == RESOURCE_CQ || limit == RESOURCE_SRQ ||
	       limit == RESOURCE_MR || limit == RESOURCE_MW;
}
