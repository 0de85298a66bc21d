/* core/function.h: which PCI function of its adapter a device is, and what falls to it. */
#pragma once

#include "core/limit.h"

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
