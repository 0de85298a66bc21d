/* routing/ways.c: finds the links by which each switch may head for one target switch. */
#include "routing/internal.h"

#include <errno.h>
#include <stdlib.h>

int ways_init(struct ways *ways, const struct routing *routing, bool ordered)
{
	const size_t count = routing->graph.switch_count + 1;

	*ways = (struct ways){
		.routing = routing,
		.ordered = ordered,
		.nearest = calloc(count, sizeof(uint32_t)),
		.at = calloc(count, sizeof(struct waypoint)),
		.choices = calloc(routing->graph.link_count + 1, sizeof(uint32_t)),
		.scratch = calloc(count, sizeof(uint32_t)),
	};
	return ways->nearest && ways->at && ways->choices && ways->scratch ? 0 : -ENOMEM;
}

void ways_destroy(struct ways *ways)
{
	free(ways->scratch);
	free(ways->choices);
	free(ways->at);
	free(ways->nearest);
}

/* Without an order, every link counts as leading down. */
static void climb_from(struct ways *ways, uint32_t target)
{
	const struct graph *graph = &ways->routing->graph;
	const uint32_t *rank = ways->routing->rank;
	uint32_t *queue = ways->scratch, count = 0;

	for (uint32_t i = 0; i < graph->switch_count; i++)
		ways->at[i] = (struct waypoint){ .hops = GRAPH_FAR, .down_hops = GRAPH_FAR };
	ways->at[target].hops = ways->at[target].down_hops = 0;
	queue[count++] = target;
	for (uint32_t next = 0; next < count; next++) {
		const uint32_t from = queue[next];

		for_each_link(link, graph, from) {
			const uint32_t peer = graph->links[link].peer;

			if (ways->at[peer].down_hops == GRAPH_FAR &&
			    (!ways->ordered || rank[peer] < rank[from])) {
				ways->at[peer].down_hops = ways->at[from].down_hops + 1;
				queue[count++] = peer;
			}
		}
	}
}

/* Only the switches above `from` have their `hops` yet. */
static void offer_up_links(struct ways *ways, uint32_t from)
{
	const struct graph *graph = &ways->routing->graph;
	const uint32_t *rank = ways->routing->rank, own_rank = rank[from];
	uint32_t *choices = ways_choices(ways, from);
	uint32_t count = 0, least = ways->at[from].down_hops - 1;

	for_each_link(link, graph, from) {
		const uint32_t peer = graph->links[link].peer, hops = ways->at[peer].hops;

		if (hops > least || rank[peer] > own_rank)
			continue;
		if (hops < least)
			count = 0;
		least = hops;
		choices[count++] = link;
	}
	ways->at[from].choice_count = count;
	ways->at[from].hops = least + 1;
}

static void offer_down_links(struct ways *ways, uint32_t from)
{
	const struct graph *graph = &ways->routing->graph;
	const uint32_t *rank = ways->routing->rank;
	struct waypoint *here = &ways->at[from];

	for_each_link(link, graph, from) {
		const uint32_t peer = graph->links[link].peer;

		if (ways->at[peer].down_hops == here->hops - 1 &&
		    (!ways->ordered || rank[peer] > rank[from])) {
			ways_choices(ways, from)[here->choice_count++] = link;
			ways->at[peer].entered_downward = true;
		}
	}
}

static void sort_by_hops(struct ways *ways)
{
	const uint32_t count = ways->routing->graph.switch_count;
	uint32_t *place = memset(ways->scratch, 0, (count + 1) * sizeof(uint32_t));

	for (uint32_t i = 0; i < count; i++)
		if (ways->at[i].hops != GRAPH_FAR)
			place[ways->at[i].hops + 1]++;
	for (uint32_t hops = 1; hops <= count; hops++)
		place[hops] += place[hops - 1];
	ways->count = place[count];
	for (uint32_t i = 0; i < count; i++)
		if (ways->at[i].hops != GRAPH_FAR)
			ways->nearest[place[ways->at[i].hops]++] = i;
}

void ways_aim(struct ways *ways, uint32_t target)
{
	const struct routing *routing = ways->routing;

	climb_from(ways, target);
	for (uint32_t rank = 0; rank < routing->graph.switch_count; rank++) {
		const uint32_t from = routing->order[rank];
		struct waypoint *here = &ways->at[from];

		if (from == target)
			continue;
		here->hops = here->down_hops;
		if (ways->ordered && !here->entered_downward)
			offer_up_links(ways, from);
		if (here->hops != GRAPH_FAR && here->hops == here->down_hops)
			offer_down_links(ways, from);
	}
	sort_by_hops(ways);
}

int routing_equal_ports(const struct routing *routing, uint32_t target, struct port_set *sets)
{
	struct ways ways;
	const int result = ways_init(&ways, routing, routing->engine->loop_free);

	memset(sets, 0, routing->graph.switch_count * sizeof(*sets));
	if (!result)
		ways_aim(&ways, target);
	for (uint32_t i = 0; i < ways.count; i++) {
		const uint32_t from = ways.nearest[i], *choices = ways_choices(&ways, from);

		for (uint32_t k = 0; k < ways.at[from].choice_count; k++)
			port_set_add(&sets[from], routing->graph.links[choices[k]].port);
	}
	ways_destroy(&ways);
	return result;
}
