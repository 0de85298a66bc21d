#include "routing/engine.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>

#include "routing/fat_tree.h"
#include "routing/repair/history.h"
#include "routing/updown.h"

static int route_with_first_that_suits(struct routing *routing, struct error *err);

/* The default tries the others in this order. */
static const struct engine engines[] = {
	{ "auto", "auto", true, route_with_first_that_suits },
	{ "fat-tree", "ftree", true, fat_tree_route },
	{ "up-down", "updn", true, updown_route },
	{ "minhop", "minhop", false, minhop_route },
};

static int route_with_first_that_suits(struct routing *routing, UNUSED struct error *err)
{
	int result = -ENOTSUP;

	for (size_t i = 1; result == -ENOTSUP && i < ARRAY_SIZE(engines); i++) {
		routing->engine = &engines[i];
		result = engines[i].route(routing, NULL);
	}
	return result;
}

const struct engine *engine_find(const char *name, struct error *err)
{
	for (size_t i = 0; i < ARRAY_SIZE(engines); i++)
		if (!name || !strcasecmp(name, engines[i].name) ||
		    !strcasecmp(name, engines[i].opensm_name))
			return &engines[i];
	fail(err, EINVAL, "there is no routing engine \"%s\"; choose " ENGINE_NAMES, name);
	return NULL;
}

void routing_rank(struct routing *routing)
{
	for (uint32_t rank = 0; rank < routing->graph.switch_count; rank++)
		routing->rank[routing->order[rank]] = rank;
}

bool routing_order_holds(const struct routing *routing)
{
	const struct graph *graph = &routing->graph;
	uint32_t tops = 0, parts = 0;

	for (uint32_t from = 0; from < graph->switch_count; from++) {
		bool is_top = true;

		for_each_link(link, graph, from)
			is_top &= routing->rank[graph->links[link].peer] > routing->rank[from];
		tops += is_top;
		parts += graph->part[from] == from;
	}
	return tops == parts;
}

static int allocate(struct routing *routing, const struct topology *topology)
{
	const int status = routes_init(&routing->routes, topology);

	if (status)
		return status;
	if (graph_init(&routing->graph, topology))
		return -ENOMEM;
	routing->order = calloc(routing->graph.switch_count + 1, sizeof(uint32_t));
	routing->rank = calloc(routing->graph.switch_count + 1, sizeof(uint32_t));
	return routing->order && routing->rank ? 0 : -ENOMEM;
}

int routing_init(struct routing *routing, const struct topology *topology,
		 const struct engine *engine, struct error *err)
{
	*routing = (struct routing){ .asked = engine ? engine : &engines[0] };
	routing->engine = routing->asked;

	int result = allocate(routing, topology);

	if (!result)
		result = routing->asked->route(routing, err);
	if (!result) {
		routing_rank(routing);
		return 0;
	}
	routing_destroy(routing);
	return routing_explain(result, err);
}

void routing_destroy(struct routing *routing)
{
	repair_history_destroy(routing->history);
	free(routing->rank);
	free(routing->order);
	graph_destroy(&routing->graph);
	routes_destroy(&routing->routes);
	*routing = (struct routing){ 0 };
}

int routing_explain(int status, struct error *err)
{
	if (status == -E2BIG)
		return fail(err, EINVAL,
			    "switches times LIDs come to over %u entries in the forwarding tables; "
			    "choose a smaller fabric or a lower LMC",
			    ROUTES_MAX_ENTRIES);
	return status == -ENOMEM ? routing_out_of_memory(err) : status;
}

int routing_out_of_memory(struct error *err)
{
	return fail(err, ENOMEM,
		    "there is not enough memory for the forwarding tables; "
		    "free some, or choose a smaller fabric or a lower LMC");
}
