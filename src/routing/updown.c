/* routing/updown.c: the engines for any graph: up/down, and minhop, which ignores its order. Both
 * spread the routes between hosts over the links. */
#include "base/util.h"
#include "routing/internal.h"

#include <errno.h>
#include <stdlib.h>

/* Above this effort, switches take their choices in turn instead of weighing whole paths. */
#define MAX_WEIGHING_EFFORT 100000000

struct junction {
	float cost;	 /* of its path to the target */
	uint32_t choice; /* among its choices */
	uint32_t turn;	 /* the choice that is due next */
	uint32_t flow;	 /* hosts whose route to the current LID passes it */
};

struct spread {
	struct routing *routing;
	struct ways ways;
	bool weighing;
	struct junction *at; /* by switch */
	int64_t *load;	     /* by link: the routes between hosts */
};

/* About how many links one pass looks at. */
static uint64_t spread_effort(const struct routing *routing)
{
	return (uint64_t)routing->routes.lid_count * (routing->graph.link_count + 1);
}

static uint8_t *entry(const struct spread *spread, uint32_t from, uint32_t lid)
{
	const struct routes *routes = &spread->routing->routes;

	return &routes_row(routes, from)[lid - routes->first_lid];
}

static void choose_lightest_paths(struct spread *spread)
{
	const struct ways *ways = &spread->ways;
	const struct graph_link *links = spread->routing->graph.links;

	spread->at[ways->nearest[0]].cost = 0;
	for (uint32_t i = 1; i < ways->count; i++) {
		const uint32_t from = ways->nearest[i], *choices = ways_choices(ways, from);
		struct junction *here = &spread->at[from];

		for (uint32_t k = 0; k < ways->at[from].choice_count; k++) {
			const float load = (float)spread->load[choices[k]];
			const float cost = load * load + spread->at[links[choices[k]].peer].cost;

			if (k == 0 || cost < here->cost) {
				here->cost = cost;
				here->choice = k;
			}
		}
	}
}

static void recall_choices(struct spread *spread, uint32_t lid)
{
	const struct ways *ways = &spread->ways;
	const struct graph_link *links = spread->routing->graph.links;

	for (uint32_t i = 1; i < ways->count; i++) {
		const uint32_t from = ways->nearest[i], *choices = ways_choices(ways, from);
		uint32_t k = 0;

		while (links[choices[k]].port != *entry(spread, from, lid))
			k++;
		spread->at[from].choice = k;
	}
}

enum move {
	LIFT,
	LAY_CHOSEN,
	LAY_IN_TURN,
	LAY_BESIDE
};

/* Only a switch that hosts send through uses up its turn: otherwise the turns of switches along a
 * path fall into step, and leave links idle. */
static uint32_t take_choice(struct junction *here, uint32_t count, enum move move)
{
	if (move == LAY_IN_TURN) {
		here->choice = here->turn % count;
		here->turn += here->flow > 0;
	} else if (move == LAY_BESIDE) {
		here->choice = (here->choice + 1) % count;
	}
	return here->choice;
}

/* `weight` is what each host's route adds to the load. */
static void carry(struct spread *spread, uint32_t lid, enum move move, int weight)
{
	const struct ways *ways = &spread->ways;
	const struct graph *graph = &spread->routing->graph;

	for (uint32_t i = ways->count - 1; i > 0; i--) {
		const uint32_t from = ways->nearest[i];
		struct junction *here = &spread->at[from];

		here->flow += weight ? graph->hosts[from] : 0;

		const uint32_t choice = take_choice(here, ways->at[from].choice_count, move);
		const uint32_t link = ways_choices(ways, from)[choice];

		*entry(spread, from, lid) = graph->links[link].port;
		if (here->flow) {
			spread->load[link] += (int64_t)here->flow * weight;
			spread->at[graph->links[link].peer].flow += here->flow;
			here->flow = 0;
		}
	}
	spread->at[ways->nearest[0]].flow = 0;
}

static void route_end(struct spread *spread, const struct graph_end *end, bool again)
{
	const uint32_t lids = 1U << end->lmc;
	const int weight = end->port != 0; /* switches get little traffic */

	for (uint32_t i = 0; again && i < lids; i++) {
		recall_choices(spread, end->lid + i);
		carry(spread, end->lid + i, LIFT, -weight);
	}
	if (spread->weighing)
		choose_lightest_paths(spread);
	carry(spread, end->lid, spread->weighing ? LAY_CHOSEN : LAY_IN_TURN, weight);
	for (uint32_t i = 1; i < lids; i++)
		carry(spread, end->lid + i, LAY_BESIDE, weight);
	memset(entry(spread, spread->ways.nearest[0], end->lid), end->port, lids);
}

static void run_pass(struct spread *spread, bool again)
{
	const struct graph *graph = &spread->routing->graph;

	for (uint32_t target = 0; target < graph->switch_count; target++) {
		if (again && !graph->hosts[target])
			continue;
		ways_aim(&spread->ways, target);
		for_each_end(end, graph, target)
			route_end(spread, &graph->ends[end], again);
	}
}

/* The squares follow the mean congestion, and the peak bounds the throughput. */
static double measure_strain(const struct spread *spread)
{
	double squares = 0, peak = 0;

	for (uint32_t link = 0; link < spread->routing->graph.link_count; link++) {
		const double load = (double)spread->load[link];

		squares += load * load;
		peak = MAX(peak, load);
	}
	return squares * peak;
}

/* `ordered` is as in `struct ways`. Each pass after the first lifts every LID's routes and lays
 * them again. `strain`, which may be NULL, is lower for a better balance. Returns 0 or -ENOMEM. */
static int spread_routes(struct routing *routing, bool ordered, uint32_t passes, double *strain)
{
	struct spread spread = {
		.routing = routing,
		.weighing = spread_effort(routing) <= MAX_WEIGHING_EFFORT,
		.at = calloc(routing->graph.switch_count + 1, sizeof(*spread.at)),
		.load = calloc(routing->graph.link_count + 1, sizeof(*spread.load)),
	};
	const bool ready = !ways_init(&spread.ways, routing, ordered) && spread.at && spread.load;

	for (uint32_t pass = 0; ready && pass < (spread.weighing ? passes : 1); pass++)
		run_pass(&spread, pass > 0);
	if (ready && strain)
		*strain = measure_strain(&spread);
	ways_destroy(&spread.ways);
	free(spread.load);
	free(spread.at);
	return ready ? 0 : -ENOMEM;
}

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

/* Seen from a leaf, a tree's shortest paths all go up and then down. From a spine, they would all
 * have to pass that spine. Among equals the last is taken. */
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
