#include "routing/repair.h"

#include <errno.h>
#include <stdlib.h>

static int changes_init(struct route_changes *changes, const struct routes *routes)
{
	*changes =
		(struct route_changes){ .blocks_per_switch = routes->lid_count / ROUTE_BLOCK_LIDS };
	changes->bits = calloc((size_t)routes->switch_count * changes->blocks_per_switch / 64 + 1,
			       sizeof(uint64_t));
	return changes->bits ? 0 : -ENOMEM;
}

void route_changes_destroy(struct route_changes *changes)
{
	free(changes->bits);
	*changes = (struct route_changes){ 0 };
}

/* `block` counts through all rows. */
static void mark_block(struct route_changes *changes, size_t block)
{
	const uint64_t bit = UINT64_C(1) << block % 64;

	changes->block_count += !(changes->bits[block / 64] & bit);
	changes->bits[block / 64] |= bit;
}

/* Switches keep their indexes, as nodes do. Blocks that are new count as changed. */
static void compare_tables(struct route_changes *changes, const struct routes *old,
			   const struct routes *new)
{
	size_t block = 0;

	for (uint32_t i = 0; i < new->switch_count; i++) {
		const bool known =
			i < old->switch_count && old->node_of_switch[i] == new->node_of_switch[i];

		for (uint32_t column = 0; column < new->lid_count;
		     column += ROUTE_BLOCK_LIDS, block++) {
			const uint32_t old_column = new->first_lid + column - old->first_lid;

			if (!known || old_column >= old->lid_count ||
			    memcmp(routes_row(old, i) + old_column, routes_row(new, i) + column,
				   ROUTE_BLOCK_LIDS) != 0)
				mark_block(changes, block);
		}
	}
}

static int route_afresh(struct routing *routing, const struct topology *topology,
			struct route_changes *changes, struct error *err)
{
	struct routing fresh;
	int result = routing_init(&fresh, topology, routing->asked, err);

	/* A running fabric that no longer suits its engine must still be routed. */
	if (result == -ENOTSUP)
		result = routing_init(&fresh, topology, NULL, err);
	if (result)
		return result;
	if (changes_init(changes, &fresh.routes)) {
		routing_destroy(&fresh);
		return routing_out_of_memory(err);
	}
	compare_tables(changes, &routing->routes, &fresh.routes);
	changes->rerouted = true;
	fresh.asked = routing->asked;
	routing_destroy(routing);
	*routing = fresh;
	return 0;
}

int routing_repair(struct routing *routing, const struct topology *topology,
		   struct route_changes *changes, struct error *err)
{
	return route_afresh(routing, topology, changes, err);
}
