/* topology/check.h: counts a topology's parts, and finds what would trouble a subnet manager. */
#pragma once

#include "topology/topology.h"
#include "topology/warnings.h"

struct topology_counts {
	uint32_t switches, adapters, routers;
	uint32_t links; /* cables */
};

struct topology_counts topology_count(const struct topology *topology);

/* Each problem becomes a warning. Returns 0 or -ENOMEM. */
int topology_check(const struct topology *topology, struct warnings *warnings, struct error *err);
