/* Routes join their destination's trunk where they can, which on a whole tree is always. The
 * others are strays, and take the least loaded of the usable paths. */
#include "routing/fat_tree.h"

#include "base/util.h"
#include "routing/fat_tree/paths.h"
#include "routing/fat_tree/trunks.h"

#include <errno.h>
#include <stdlib.h>

struct router {
	struct routes *routes;
	const struct graph *graph;
	struct tree tree;
	struct trunks trunks;
	struct paths paths;
	uint32_t hosts;
	uint32_t first, count; /* the batch of target switches, in `by_level` */
	uint64_t *loads;       /* by link: routes between hosts; estimated above the leaves */
	uint32_t *senders;     /* the switches whose own hosts count in the loads */
	uint32_t sender_count;
	/* The choices for the batch. Slots count from a switch's first link. */
	uint8_t *spare_slots; /* by switch and target: some usable link, or NO_SLOT */
	uint8_t *trunk_slots; /* by switch and destination: the link that joins the trunk */
	bool *has_strays;     /* by destination */
	uint32_t width;	      /* the most destinations in a batch */
	uint8_t *settled;     /* by switch: for one destination, the link that carries its routes */
};

static uint8_t *spare_slots(const struct router *router, uint32_t index)
{
	return router->spare_slots + (size_t)index * PATHS_BATCH;
}

static uint8_t *trunk_slots(const struct router *router, uint32_t index)
{
	return router->trunk_slots + (size_t)index * router->width;
}

/* The routes that come down a trunk's link: those of all hosts that are not below it. */
static uint32_t trunk_load(const struct router *router, uint32_t link)
{
	return router->hosts - tree_peer(&router->tree, link)->hosts_below;
}

static void load_trunks(struct router *router)
{
	for (uint32_t i = 0; i < router->trunks.count; i++)
		for (const uint32_t *link = trunks_links(&router->trunks, &router->tree, i);
		     *link != NO_LINK; link++)
			router->loads[*link] += trunk_load(router, *link);
}

/* Deals the targets out among the usable links. */
static void choose_spares(struct router *router, uint32_t index)
{
	const struct tree_switch *at = &router->tree.switches[index];
	const uint32_t degree = at->end_link - at->first_link;
	uint8_t *spares = spare_slots(router, index);
	uint64_t left = UINT64_MAX;

	memset(spares, NO_SLOT, PATHS_BATCH);
	for (uint32_t i = 0, slot = degree ? (index + router->first) % degree : 0; i < degree;
	     i++) {
		uint64_t targets = router->paths.usable[at->first_link + slot] & left;

		for (left &= ~targets; targets; targets &= targets - 1)
			spares[__builtin_ctzll(targets)] = (uint8_t)slot;
		slot = slot + 1 < degree ? slot + 1 : 0;
	}
}

static void write_switch_lids(const struct router *router, uint32_t target, uint8_t *row,
			      uint8_t port)
{
	const struct graph *graph = router->graph;
	const struct graph_end *own = &graph->ends[graph->first_end[target]];

	if (graph->first_end[target] == graph->first_end[target + 1] || own->port)
		return;
	for (uint32_t i = 0; i < 1U << own->lmc; i++)
		row[own->lid + i - router->routes->first_lid] = port;
}

/* A leaf's uplink takes no more than its share of the routes so far, give or take one host's. */
static uint64_t fair_load(const struct router *router, const struct tree_switch *at)
{
	const uint32_t destinations = router->trunks.first[router->first + router->count];

	if (at->level || !at->uplinks)
		return UINT64_MAX;
	return (uint64_t)at->hosts * (destinations / at->uplinks + 1);
}

/* Writes one switch's entries for the batch: towards the trunk, or else the spare. */
static void fill_row(struct router *router, uint32_t index)
{
	const struct tree_switch *at = &router->tree.switches[index];
	const struct tree_link *links = &router->tree.links[at->first_link];
	const uint64_t *usable = &router->paths.usable[at->first_link];
	const uint32_t *first = &router->trunks.first[router->first];
	const uint8_t *to_top = trunks_slots(&router->trunks, index);
	const struct destination *destinations = router->trunks.destinations;
	const uint64_t limit = fair_load(router, at), weight = at->hosts_below;
	uint64_t *loads = &router->loads[at->first_link];
	uint8_t *row = routes_row(router->routes, index), *joins = trunk_slots(router, index);

	for (uint32_t bit = 0; bit < router->count; bit++) {
		const uint32_t target = router->tree.by_level[router->first + bit];
		const uint8_t spare = spare_slots(router, index)[bit];
		const uint8_t spare_port = spare == NO_SLOT ? ROUTE_NONE : links[spare].port;

		write_switch_lids(router, target, row, target == index ? 0 : spare_port);
		for (uint32_t i = first[bit], end = first[bit + 1]; i < end; i++) {
			const uint32_t column = destinations[i].column;
			uint32_t slot = to_top[destinations[i].top];

			if (slot != NO_SLOT) {
				for (uint32_t other = slot + links[slot].parallel, base = slot;
				     --other > base;)
					if (loads[other] < loads[slot])
						slot = other;
				if (!(usable[slot] >> bit & 1) || loads[slot] >= limit)
					slot = NO_SLOT;
			}
			*joins++ = (uint8_t)slot;
			if (slot == NO_SLOT) {
				row[column] = target == index ? destinations[i].port : spare_port;
			} else {
				row[column] = links[slot].port;
				loads[slot] += weight;
			}
		}
	}
}

/* The switches of a trunk send down it. */
static void follow_trunk(struct router *router, uint32_t destination, uint32_t bit)
{
	const struct tree *tree = &router->tree;
	const uint32_t column = router->trunks.destinations[destination].column;
	const uint32_t place = destination - router->trunks.first[router->first];

	for (const uint32_t *link = trunks_links(&router->trunks, tree, destination);
	     *link != NO_LINK; link++) {
		const uint32_t index = tree->links[tree->links[*link].reverse].peer;

		if (!(router->paths.usable[*link] >> bit & 1))
			continue;
		routes_row(router->routes, index)[column] = tree->links[*link].port;
		trunk_slots(router, index)[place] =
			(uint8_t)(*link - tree->switches[index].first_link);
	}
}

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

static void route_batch(struct router *router)
{
	const uint32_t *first = &router->trunks.first[router->first];

	paths_find(&router->paths, &router->tree, &router->tree.by_level[router->first],
		   router->count);
	for (uint32_t i = 0; i < router->tree.switch_count; i++) {
		choose_spares(router, i);
		fill_row(router, i);
	}
	for (uint32_t bit = 0; bit < router->count; bit++)
		for (uint32_t i = first[bit]; i < first[bit + 1]; i++)
			follow_trunk(router, i, bit);
	find_strays(router);
	for (uint32_t bit = 0; bit < router->count; bit++)
		for (uint32_t i = first[bit]; i < first[bit + 1]; i++)
			if (router->has_strays[i - first[0]])
				route_strays(router, i, bit);
}

/* A lone host on an upper switch is most often its aggregation node, and weighs too little. */
static void list_senders(struct router *router)
{
	for (uint32_t i = 0; i < router->tree.switch_count; i++) {
		const struct tree_switch *at = &router->tree.switches[i];

		router->hosts += at->hosts;
		if (at->hosts > (at->level ? 1 : 0))
			router->senders[router->sender_count++] = i;
	}
}

static int allocate(struct router *router)
{
	const uint32_t count = router->tree.switch_count;
	const uint32_t *first = router->trunks.first;

	for (uint32_t i = 0; i < count; i += PATHS_BATCH)
		router->width = MAX(router->width, first[MIN(i + PATHS_BATCH, count)] - first[i]);
	router->loads = calloc(router->tree.link_count + 1, sizeof(*router->loads));
	router->senders = calloc(count + 1, sizeof(*router->senders));
	router->spare_slots = calloc(count + 1, PATHS_BATCH);
	router->trunk_slots = calloc(count + 1, router->width + 1);
	router->has_strays = calloc(router->width + 1, sizeof(*router->has_strays));
	router->settled = calloc(count + 1, sizeof(*router->settled));
	if (!router->loads || !router->senders || !router->spare_slots || !router->trunk_slots ||
	    !router->has_strays || !router->settled)
		return -ENOMEM;
	return paths_init(&router->paths, &router->tree);
}

static void release(struct router *router)
{
	paths_destroy(&router->paths);
	free(router->settled);
	free(router->has_strays);
	free(router->trunk_slots);
	free(router->spare_slots);
	free(router->senders);
	free(router->loads);
	trunks_destroy(&router->trunks);
	tree_release(&router->tree);
}

int fat_tree_route(struct routing *routing, struct error *err)
{
	struct routes *routes = &routing->routes;
	struct router router = { .routes = routes, .graph = &routing->graph };
	int result = tree_recognise(&router.tree, router.graph);

	if (result == 0)
		result = trunks_init(&router.trunks, &router.tree, router.graph, routes);
	if (result == 0)
		result = allocate(&router);
	if (result == 0) {
		memcpy(routing->order, router.tree.by_rank,
		       routes->switch_count * sizeof(*routing->order));
		list_senders(&router);
		load_trunks(&router);
		for (; router.first < routes->switch_count; router.first += PATHS_BATCH) {
			router.count = MIN(PATHS_BATCH, routes->switch_count - router.first);
			route_batch(&router);
		}
	}
	release(&router);
	if (result == -ENOTSUP)
		return fail(err, ENOTSUP,
			    "the switches do not form levels above those with the hosts, so this "
			    "is no fat tree; use the engine auto or up-down");
	return result ? fail(err, ENOMEM, "no memory to route the fat tree") : 0;
}
