/* routing/routes.h: every switch's unicast forwarding table, for a topology whose ports have LIDs.
 */
#pragma once

#include "topology/topology.h"

#define ROUTES_MAX_ENTRIES (UINT32_C(1) << 29) /* switches times LIDs */
#define ROUTE_NONE 255
#define ROUTE_BLOCK_LIDS 64

struct routes {
	uint32_t switch_count;
	uint32_t first_lid, lid_count; /* both multiples of ROUTE_BLOCK_LIDS */
	uint32_t *node_of_switch;
	uint32_t *switch_of_node; /* NO_NODE for the others */
	uint8_t *ports;		  /* a row of `lid_count` for each switch */
};

/* Sized for the topology's LIDs, and all ROUTE_NONE. Returns 0, -ENOMEM or -E2BIG. */
int routes_init(struct routes *routes, const struct topology *topology);
void routes_destroy(struct routes *routes);

/* Index it by a LID less `first_lid`. */
static inline uint8_t *routes_row(const struct routes *routes, uint32_t switch_index)
{
	return routes->ports + (size_t)switch_index * routes->lid_count;
}

static inline uint8_t routes_port(const struct routes *routes, uint32_t switch_index, uint32_t lid)
{
	const uint32_t column = lid - routes->first_lid;

	return column < routes->lid_count ? routes_row(routes, switch_index)[column] : ROUTE_NONE;
}
