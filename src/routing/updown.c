#include "routing/updown.h"

#include <errno.h>

#include "base/hash.h"
#include "routing/spread.h"

/* Bounds on effort, rather than on time, give the same tables on every machine. */
#define SEARCH_EFFORT 20000000
#define IMPROVING_EFFORT 10000000
#define REFINING_EFFORT 20000000
#define MAX_ROOTS 32
#define MAX_PASSES 4

/* How the order grows from its root. */
enum growth {
	NEAREST_FIRST,	   /* keeps the shortest paths of trees */
	BEST_LINKED_FIRST, /* forbids fewer turns in meshes */
};

struct plan {
	uint32_t root;
	enum growth growth;
};

/* Next comes the switch with the most links to those already placed. */
static void regrow_part(const struct graph *graph, uint32_t *part, uint32_t count,
			uint32_t *links_up)
{
	for (uint32_t i = 0; i < count; i++)
		links_up[part[i]] = 0;
	for (uint32_t placed = 1; placed < count; placed++) {
		uint32_t best = placed;

		for_each_link(link, graph, part[placed - 1])
			links_up[graph->links[link].peer]++;
		for (uint32_t i = placed + 1; i < count; i++)
			if (links_up[part[i]] > links_up[part[best]])
				best = i;

		const uint32_t chosen = part[best];

		memmove(&part[placed + 1], &part[placed], (best - placed) * sizeof(*part));
		part[placed] = chosen;
	}
}

/* Seen from a leaf, a tree's shortest paths all go up and then down. From a spine, they would
 * all have to pass that spine. Among equals the last is taken. */
static uint32_t find_busiest_leaf(const struct graph *graph, uint32_t part)
{
	uint32_t best = part;
	uint64_t best_score = 0;

	for (uint32_t i = part; i < graph->switch_count; i++) {
		uint64_t score = graph->hosts[i] ? UINT64_C(1) << 32 : 0;

		if (graph->part[i] != part)
			continue;
		for_each_link(link, graph, i) {
			const uint32_t peer = graph->links[link].peer;

			score += graph->first_link[peer + 1] - graph->first_link[peer];
		}
		if (score >= best_score) {
			best_score = score;
			best = i;
		}
	}
	return best;
}

/* Parts that lack the plan's root start from their busiest leaf. */
static void order_switches(struct routing *routing, struct plan plan)
{
	const struct graph *graph = &routing->graph;
	uint32_t *scratch = memset(routing->rank, 0xff, graph->switch_count * sizeof(uint32_t));
	uint32_t *next = routing->order;

	for (uint32_t part = 0; part < graph->switch_count; part++) {
		if (graph->part[part] != part)
			continue;

		const bool planned = plan.root != NO_SWITCH && graph->part[plan.root] == part;
		const uint32_t root = planned ? plan.root : find_busiest_leaf(graph, part);
		const uint32_t count = graph_search(graph, root, scratch, next);

		if (plan.growth == BEST_LINKED_FIRST)
			regrow_part(graph, next, count, scratch);
		next += count;
	}
	routing_rank(routing);
}

/* Routes with as many plans as the graph's size allows, and leaves the best in `best`. */
static int search_plans(struct routing *routing, struct plan *best)
{
	const uint32_t count = routing->graph.switch_count;
	const uint64_t affordable = SEARCH_EFFORT / 2 / (spread_effort(routing) + 1);
	const uint32_t roots = (uint32_t)MIN(affordable, MIN(count + 1, MAX_ROOTS));
	double least = 0;

	for (uint32_t trial = 0; trial < 2 * roots; trial++) {
		const struct plan plan = {
			.root = trial < 2 ? NO_SWITCH : (trial / 2 - 1) * count / (roots - 1),
			.growth = trial % 2 ? BEST_LINKED_FIRST : NEAREST_FIRST,
		};
		double strain;

		order_switches(routing, plan);
		if (spread_routes(routing, true, 1, &strain))
			return -ENOMEM;
		if (trial == 0 || strain < least) {
			least = strain;
			*best = plan;
		}
	}
	return 0;
}

static void move_in_order(struct routing *routing, uint32_t from, uint32_t to)
{
	uint32_t *order = routing->order;
	const uint32_t moved = order[from];

	if (from < to)
		memmove(&order[from], &order[from + 1], (to - from) * sizeof(*order));
	else
		memmove(&order[to + 1], &order[to], (from - to) * sizeof(*order));
	order[to] = moved;
	routing_rank(routing);
}

/* An order grown from one root crowds the routes around that root. So this moves switches past a
 * neighbour, which turns their link round, and keeps each move that lowers the strain. */
static int improve_order(struct routing *routing)
{
	const struct graph *graph = &routing->graph;
	const uint64_t trials = MIN(IMPROVING_EFFORT / (spread_effort(routing) + 1),
				    2 * (uint64_t)graph->link_count);
	double least = 0;

	if (trials && spread_routes(routing, true, 1, &least))
		return -ENOMEM;
	for (uint64_t trial = 0; trial < trials; trial++) {
		const struct graph_link *link =
			&graph->links[hash_add(0, trial) % graph->link_count];
		const uint32_t from = routing->rank[link->peer];
		const uint32_t to =
			routing->rank[graph_link_at(graph, link->peer, link->peer_port)->peer];
		double strain = least;

		move_in_order(routing, from, to);
		if (routing_order_holds(routing) && spread_routes(routing, true, 1, &strain))
			return -ENOMEM;
		if (strain < least)
			least = strain;
		else
			move_in_order(routing, to, from);
	}
	return 0;
}

static int lay_routes(struct routing *routing, bool ordered)
{
	const uint64_t passes = 1 + REFINING_EFFORT / (spread_effort(routing) + 1);

	return spread_routes(routing, ordered, (uint32_t)MIN(passes, MAX_PASSES), NULL);
}

int updown_route(struct routing *routing, UNUSED struct error *err)
{
	struct plan plan = { NO_SWITCH, NEAREST_FIRST };

	if (search_plans(routing, &plan))
		return -ENOMEM;
	order_switches(routing, plan);
	return improve_order(routing) ?: lay_routes(routing, true);
}

int minhop_route(struct routing *routing, UNUSED struct error *err)
{
	order_switches(routing, (struct plan){ NO_SWITCH, NEAREST_FIRST });
	return lay_routes(routing, false);
}
