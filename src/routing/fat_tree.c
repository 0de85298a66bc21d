/* Routes join their destination's trunk where they can, which on a whole tree is always. The
 * others are strays, and take the least loaded of the usable paths. */
#include "routing/fat_tree.h"

#include "base/util.h"
#include "routing/fat_tree/router.h"

#include <errno.h>
#include <stdlib.h>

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
			paths_find(&router.paths, &router.tree, &router.tree.by_level[router.first],
				   router.count);
			router_fill(&router);
			router_route_strays(&router);
		}
	}
	release(&router);
	if (result == -ENOTSUP)
		return fail(err, ENOTSUP,
			    "the switches do not form levels above those with the hosts, so this "
			    "is no fat tree; use the engine auto or up-down");
	return result;
}
