/* Routes that cannot join a trunk. Each takes the path that is least loaded so far. */
#include "routing/fat_tree/router.h"

#include "base/util.h"

/* The sum of the squared loads from `link` on, which a switch that has yet to choose guesses by
 * its spare. */
static double path_cost(const struct router *router, uint32_t link, uint32_t bit)
{
	double cost = 0;

	for (;;) {
		const uint32_t next = router->tree.links[link].peer;
		const double load = (double)(int64_t)router->loads[link];
		uint8_t slot = router->settled[next];

		cost += load * load;
		if (slot == NO_SLOT)
			slot = spare_slots(router, next)[bit];
		if (slot == NO_SLOT)
			return cost;
		link = router->tree.switches[next].first_link + slot;
	}
}

static uint8_t cheapest_slot(const struct router *router, const struct tree_switch *at,
			     uint32_t bit)
{
	uint8_t best = NO_SLOT;
	double least = 0;

	for_each_tree_link(link, at) {
		if (!(router->paths.usable[link] >> bit & 1))
			continue;

		const double cost = path_cost(router, link, bit);

		if (best == NO_SLOT || cost < least) {
			least = cost;
			best = (uint8_t)(link - at->first_link);
		}
	}
	return best;
}

static void route_stray(struct router *router, uint32_t index, uint32_t destination, uint32_t bit)
{
	const struct tree *tree = &router->tree;
	const uint32_t column = router->trunks.destinations[destination].column;
	const uint32_t weight = tree->switches[index].hosts;

	/* The trunk's load took it that every host would come that way. */
	for (const uint32_t *link = trunks_links(&router->trunks, tree, destination);
	     *link != NO_LINK; link++)
		router->loads[*link] -= MIN(weight, router->loads[*link]);
	while (spare_slots(router, index)[bit] != NO_SLOT) {
		const struct tree_switch *at = &tree->switches[index];

		if (router->settled[index] == NO_SLOT)
			router->settled[index] = cheapest_slot(router, at, bit);

		const uint32_t link = at->first_link + router->settled[index];

		routes_row(router->routes, index)[column] = tree->links[link].port;
		router->loads[link] += weight;
		index = tree->links[link].peer;
	}
}

static void route_strays(struct router *router, uint32_t destination, uint32_t bit)
{
	const uint32_t place = destination - router->trunks.first[router->first];

	for (uint32_t i = 0; i < router->tree.switch_count; i++)
		router->settled[i] = trunk_slots(router, i)[place];
	for (uint32_t i = 0; i < router->sender_count; i++) {
		const uint32_t index = router->senders[i];

		if (trunk_slots(router, index)[place] == NO_SLOT &&
		    spare_slots(router, index)[bit] != NO_SLOT)
			route_stray(router, index, destination, bit);
	}
}

static void find_strays(struct router *router)
{
	const uint32_t *first = &router->trunks.first[router->first];

	memset(router->has_strays, 0, router->width);
	for (uint32_t i = 0; i < router->sender_count; i++) {
		const uint8_t *slots = trunk_slots(router, router->senders[i]);
		const uint8_t *end = slots + first[router->count] - first[0];

		for (const uint8_t *slot = slots;
		     (slot = memchr(slot, NO_SLOT, (size_t)(end - slot))); slot++)
			router->has_strays[slot - slots] |=
				router->trunks.destinations[first[0] + (slot - slots)].home !=
				router->senders[i];
	}
}

void router_route_strays(struct router *router)
{
	const uint32_t *first = &router->trunks.first[router->first];

	find_strays(router);
	for (uint32_t bit = 0; bit < router->count; bit++)
		for (uint32_t i = first[bit]; i < first[bit + 1]; i++)
			if (router->has_strays[i - first[0]])
				route_strays(router, i, bit);
}
