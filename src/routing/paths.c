#include "routing/paths.h"

#include <errno.h>
#include <stdlib.h>

int paths_init(struct paths *paths, const struct routing *routing, bool ordered)
{
	const size_t count = routing->graph.switch_count + 1;

	*paths = (struct paths){
		.routing = routing,
		.ordered = ordered,
		.nearest = calloc(count, sizeof(uint32_t)),
		.at = calloc(count, sizeof(struct waypoint)),
		.choices = calloc(routing->graph.link_count + 1, sizeof(uint32_t)),
		.scratch = calloc(count, sizeof(uint32_t)),
	};
	return paths->nearest && paths->at && paths->choices && paths->scratch ? 0 : -ENOMEM;
}

void paths_destroy(struct paths *paths)
{
	free(paths->scratch);
	free(paths->choices);
	free(paths->at);
	free(paths->nearest);
}

/* Without an order, every link counts as leading down. */
static void climb_from(struct paths *paths, uint32_t target)
{
	const struct graph *graph = &paths->routing->graph;
	const uint32_t *rank = paths->routing->rank;
	uint32_t *queue = paths->scratch, count = 0;

	for (uint32_t i = 0; i < graph->switch_count; i++)
		paths->at[i] = (struct waypoint){ .hops = GRAPH_FAR, .down_hops = GRAPH_FAR };
	paths->at[target].hops = paths->at[target].down_hops = 0;
	queue[count++] = target;
	for (uint32_t next = 0; next < count; next++) {
		const uint32_t from = queue[next];

		for_each_link(link, graph, from)
		{
			const uint32_t peer = graph->links[link].peer;

			if (paths->at[peer].down_hops == GRAPH_FAR &&
			    (!paths->ordered || rank[peer] < rank[from])) {
				paths->at[peer].down_hops = paths->at[from].down_hops + 1;
				queue[count++] = peer;
			}
		}
	}
}

/* Only the switches above `from` have their `hops` yet. */
static void offer_up_links(struct paths *paths, uint32_t from)
{
	const struct graph *graph = &paths->routing->graph;
	const uint32_t *rank = paths->routing->rank, own_rank = rank[from];
	uint32_t *choices = paths_choices(paths, from);
	uint32_t count = 0, least = paths->at[from].down_hops - 1;

	for_each_link(link, graph, from)
	{
		const uint32_t peer = graph->links[link].peer, hops = paths->at[peer].hops;

		if (hops > least || rank[peer] > own_rank)
			continue;
		if (hops < least)
			count = 0;
		least = hops;
		choices[count++] = link;
	}
	paths->at[from].choice_count = count;
	paths->at[from].hops = least + 1;
}

static void offer_down_links(struct paths *paths, uint32_t from)
{
	const struct graph *graph = &paths->routing->graph;
	const uint32_t *rank = paths->routing->rank;
	struct waypoint *here = &paths->at[from];

	for_each_link(link, graph, from)
	{
		const uint32_t peer = graph->links[link].peer;

		if (paths->at[peer].down_hops == here->hops - 1 &&
		    (!paths->ordered || rank[peer] > rank[from])) {
			paths_choices(paths, from)[here->choice_count++] = link;
			paths->at[peer].entered_downward = true;
		}
	}
}

static void sort_by_hops(struct paths *paths)
{
	const uint32_t count = paths->routing->graph.switch_count;
	uint32_t *place = memset(paths->scratch, 0, (count + 1) * sizeof(uint32_t));

	for (uint32_t i = 0; i < count; i++)
		if (paths->at[i].hops != GRAPH_FAR)
			place[paths->at[i].hops + 1]++;
	for (uint32_t hops = 1; hops <= count; hops++)
		place[hops] += place[hops - 1];
	paths->count = place[count];
	for (uint32_t i = 0; i < count; i++)
		if (paths->at[i].hops != GRAPH_FAR)
			paths->nearest[place[paths->at[i].hops]++] = i;
}

void paths_aim(struct paths *paths, uint32_t target)
{
	const struct routing *routing = paths->routing;

	climb_from(paths, target);
	for (uint32_t rank = 0; rank < routing->graph.switch_count; rank++) {
		const uint32_t from = routing->order[rank];
		struct waypoint *here = &paths->at[from];

		if (from == target)
			continue;
		here->hops = here->down_hops;
		if (paths->ordered && !here->entered_downward)
			offer_up_links(paths, from);
		if (here->hops != GRAPH_FAR && here->hops == here->down_hops)
			offer_down_links(paths, from);
	}
	sort_by_hops(paths);
}

int routing_equal_ports(const struct routing *routing, uint32_t target, struct port_set *sets)
{
	struct paths paths;
	const int result = paths_init(&paths, routing, routing->engine->loop_free);

	memset(sets, 0, routing->graph.switch_count * sizeof(*sets));
	if (!result)
		paths_aim(&paths, target);
	for (uint32_t i = 0; i < paths.count; i++) {
		const uint32_t from = paths.nearest[i], *choices = paths_choices(&paths, from);

		for (uint32_t k = 0; k < paths.at[from].choice_count; k++)
			port_set_add(&sets[from], routing->graph.links[choices[k]].port);
	}
	paths_destroy(&paths);
	return result;
}
