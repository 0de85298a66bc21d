/* routing/lids.h: gives LIDs to a topology that no subnet manager has seen. */
#pragma once

#include "topology/topology.h"

/* The most LIDs that one subnet spreads over, from lids_base() on. */
#define LID_SPAN (TOPOLOGY_MAX_LID + 1U)

struct lid_range {
	uint32_t first, last;
};

/* `first_lid`, aligned for any LMC. */
uint32_t lids_base(uint32_t first_lid);
/* As much of it as one subnet can use. */
struct lid_range lid_range(uint32_t first, uint32_t last);
/* Whether a port may have the 2^lmc LIDs from `lid` on. */
bool lid_range_holds(struct lid_range range, uint32_t lid, uint8_t lmc);

/* Gives 2^lmc LIDs to each cabled end port, and one to each switch, that has none. A port keeps
 * the LIDs that it has unless they are too few, misaligned or an earlier port's.
 * Returns 0 or -errno. */
int lids_assign(struct topology *topology, uint8_t lmc, struct error *err);
/* The same, but a LID outside `range` is replaced. */
int lids_assign_within(struct topology *topology, struct lid_range range, uint8_t lmc,
		       struct error *err);
