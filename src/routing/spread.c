#include "routing/spread.h"

#include <errno.h>
#include <stdlib.h>

#include "routing/ways.h"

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

uint64_t spread_effort(const struct routing *routing)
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

/* Only a switch that hosts send through uses up its turn: otherwise the turns of switches along
 * a path fall into step, and leave links idle. */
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

int spread_routes(struct routing *routing, bool ordered, uint32_t passes, double *strain)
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
