/* mgmt/sm/multicast_table.h: what the manager wants in one switch's multicast table.
 * It starts without blocks, so a switch that is on no tree costs no memory and no datagram. */
#pragma once

#include "proto/mad/smp.h"
#include "routing/routing.h"

/* The masks of 16 ports for 32 MLIDs, as one SMP carries them. */
struct multicast_block {
	uint16_t masks[SMP_MULTICAST_MASKS];
	bool used; /* a tree has needed it; until then, the switch's own is left alone */
	bool unwritten;
};

struct multicast_table {
	uint32_t positions; /* of 16 ports each */
	uint32_t count;
	struct multicast_block blocks[]; /* by block number, then by position */
};

/* Sets the ports of the group with this index. `*table` may be NULL. Returns 0 or -ENOMEM. */
int multicast_table_set(struct multicast_table **table, uint8_t port_count, uint32_t index,
			const struct port_set *ports);
