/* routing/repair.h: brings tables up to date with a changed topology, moving few routes. */
#pragma once

#include "routing/engine.h"

/* Which blocks of ROUTE_BLOCK_LIDS entries differ from before. */
struct route_changes {
	uint32_t blocks_per_switch; /* block 0 starts at the tables' `first_lid` */
	uint32_t block_count;	    /* how many changed */
	bool rerouted;		    /* the engine had to run again */
	uint64_t *bits;
};

/* `topology` is the one that was routed, with the same node indexes, after any change to its
 * cables, nodes or LIDs. The tables may move and change size. On success the caller destroys
 * `changes`. After -errno, `routing` is good only for routing_destroy. */
int routing_repair(struct routing *routing, const struct topology *topology,
		   struct route_changes *changes, struct error *err);
void route_changes_destroy(struct route_changes *changes);

static inline bool route_block_changed(const struct route_changes *changes, uint32_t switch_index,
				       uint32_t block)
{
	const size_t bit = (size_t)switch_index * changes->blocks_per_switch + block;

	return changes->bits[bit / 64] >> bit % 64 & 1;
}
