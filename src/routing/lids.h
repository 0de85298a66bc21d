/* routing/lids.h: gives LIDs to a topology that no subnet manager has seen. */
#pragma once

#include "topology/topology.h"

/* Gives 2^lmc LIDs to each cabled end port, and one to each switch, that has none. A port keeps
 * the LIDs that it has unless they are too few, misaligned or an earlier port's.
 * Returns 0 or -errno. */
int lids_assign(struct topology *topology, uint8_t lmc, struct error *err);
