#include "routing/repair/detour.h"

#include <errno.h>
#include <stdlib.h>

#include "base/hash.h"

/* One more than this still fits. */
#define NO_WAY (UINT32_MAX - 1)

struct spot {
	uint32_t round;
	uint32_t hops, down_hops; /* as in `struct waypoint` */
	bool entered_downward;
	uint8_t port; /* of a broken switch: its new entry */
};

int detour_init(struct detour *detour, struct routing *routing, struct journal *journal)
{
	const size_t count = routing->graph.switch_count + 1;

	*detour = (struct detour){
		.routing = routing,
		.journal = journal,
		.spots = calloc(count, sizeof(struct spot)),
		.broken = calloc(count, sizeof(uint32_t)),
		.trail = calloc(count, sizeof(uint32_t)),
		.taken = calloc(routing->graph.link_count + 1, sizeof(uint32_t)),
	};
	return detour->spots && detour->broken && detour->trail && detour->taken ? 0 : -ENOMEM;
}

void detour_destroy(struct detour *detour)
{
	free(detour->taken);
	free(detour->trail);
	free(detour->broken);
	free(detour->spots);
}

static uint8_t old_port(const struct detour *detour, uint32_t from)
{
	return routes_row(&detour->routing->routes, from)[detour->column];
}

/* For an engine without an order, every link counts as leading down. */
static bool leads_down(const struct detour *detour, uint32_t from, uint32_t to)
{
	const struct routing *routing = detour->routing;

	return !routing->engine->loop_free || routing->rank[to] > routing->rank[from];
}

static bool is_known(const struct detour *detour, uint32_t at)
{
	return detour->spots[at].round == detour->round;
}

static void set_spot(struct detour *detour, uint32_t at, uint32_t hops, uint32_t down_hops)
{
	detour->spots[at] = (struct spot){ detour->round, hops, down_hops, .port = ROUTE_NONE };
}

void detour_begin(struct detour *detour, uint32_t column, struct home home)
{
	detour->column = column;
	detour->home = home;
	detour->round++;
	detour->broken_count = 0;
	if (home.at != NO_SWITCH)
		set_spot(detour, home.at, 0, 0);
}

void detour_break(struct detour *detour, uint32_t from)
{
	if (is_known(detour, from))
		return;
	set_spot(detour, from, NO_WAY, NO_WAY);
	detour->broken[detour->broken_count++] = detour->routing->rank[from];
}

void detour_break_all(struct detour *detour)
{
	detour_begin(detour, detour->column, detour->home);
	for (uint32_t from = 0; from < detour->routing->graph.switch_count; from++)
		detour_break(detour, from);
}

static uint32_t broken_switch(const struct detour *detour, uint32_t index)
{
	return detour->routing->order[detour->broken[index]];
}

/* A route that comes up to a broken switch stays allowed however it goes on. It may get longer,
 * which matters only if it leads to a host. */
static void break_senders(struct detour *detour)
{
	const struct graph *graph = &detour->routing->graph;
	const bool to_host = detour->home.port != 0;

	for (uint32_t i = 0; i < detour->broken_count; i++) {
		const uint32_t at = broken_switch(detour, i);

		for_each_link(index, graph, at) {
			const struct graph_link *link = &graph->links[index];

			if (!is_known(detour, link->peer) &&
			    (to_host || leads_down(detour, link->peer, at)) &&
			    old_port(detour, link->peer) == link->peer_port)
				detour_break(detour, link->peer);
		}
	}
}

/* Measures a route that stays, by following it to a switch that is known. */
static void measure(struct detour *detour, uint32_t at)
{
	uint32_t length = 0;

	while (!is_known(detour, at)) {
		const struct graph_link *link =
			graph_link_at(&detour->routing->graph, at, old_port(detour, at));

		set_spot(detour, at, NO_WAY, NO_WAY);
		if (!link)
			return;
		detour->trail[length++] = at;
		at = link->peer;
	}
	for (; length-- && detour->spots[at].hops != NO_WAY; at = detour->trail[length]) {
		const uint32_t from = detour->trail[length], hops = detour->spots[at].hops + 1;

		set_spot(detour, from, hops, leads_down(detour, from, at) ? hops : NO_WAY);
	}
}

static bool goes_up(const struct detour *detour, uint32_t at)
{
	const struct graph_link *link =
		graph_link_at(&detour->routing->graph, at, old_port(detour, at));

	return link && !leads_down(detour, at, link->peer);
}

static uint32_t hops_through(struct detour *detour, uint32_t from, uint32_t peer)
{
	const struct spot *next = &detour->spots[peer];
	const bool down = leads_down(detour, from, peer);

	if (!is_known(detour, peer)) {
		/* It is too early to measure: the route may pass switches that have yet to choose.
		 */
		if (down && goes_up(detour, peer))
			return 1 + NO_WAY;
		measure(detour, peer);
	}
	return 1 + (down ? next->down_hops : next->hops);
}

/* From the bottom up. Returns whether any way got shorter. */
static bool find_ways_down(struct detour *detour)
{
	const struct graph *graph = &detour->routing->graph;
	bool shortened = false;

	for (uint32_t i = detour->broken_count; i--;) {
		const uint32_t from = broken_switch(detour, i);

		for_each_link(link, graph, from) {
			const uint32_t peer = graph->links[link].peer;
			const uint32_t hops = leads_down(detour, from, peer)
						      ? hops_through(detour, from, peer)
						      : NO_WAY;

			if (hops < detour->spots[from].down_hops) {
				detour->spots[from].down_hops = hops;
				shortened = true;
			}
		}
	}
	return shortened;
}

/* The switches above `from` have chosen already. */
static void choose_link(struct detour *detour, uint32_t from)
{
	const struct graph *graph = &detour->routing->graph;
	const uint8_t old = old_port(detour, from);
	struct spot *here = &detour->spots[from];
	uint64_t least = (uint64_t)NO_WAY << 32;
	uint32_t best = 0;

	for_each_link(index, graph, from) {
		const struct graph_link *link = &graph->links[index];

		if (here->entered_downward && !leads_down(detour, from, link->peer))
			continue;

		uint64_t cost = (uint64_t)hops_through(detour, from, link->peer) << 32;

		if (cost < least && link->port != old)
			cost |= (detour->taken[index] + 1) << 8 |
				(hash_add(hash_add(from, detour->column), link->port) & 0xff);
		if (cost < least) {
			least = cost;
			best = index;
		}
	}
	here->hops = (uint32_t)(least >> 32);
	if (here->hops == NO_WAY)
		return;
	here->port = graph->links[best].port;
	detour->taken[best] += here->port != old;
	if (leads_down(detour, from, graph->links[best].peer))
		detour->spots[graph->links[best].peer].entered_downward = true;
}

static int compare_ranks(const void *a, const void *b)
{
	return (int)*(const uint32_t *)a - (int)*(const uint32_t *)b;
}

/* Returns whether every broken switch that is connected to the LID found a route. */
static bool choose_links(struct detour *detour)
{
	const uint32_t *part = detour->routing->graph.part;

	qsort(detour->broken, detour->broken_count, sizeof(*detour->broken), compare_ranks);
	while (find_ways_down(detour) && !detour->routing->engine->loop_free)
		;
	for (uint32_t i = 0; i < detour->broken_count; i++) {
		const uint32_t from = broken_switch(detour, i);

		choose_link(detour, from);
		if (detour->spots[from].hops == NO_WAY && part[from] == part[detour->home.at])
			return false;
	}
	return true;
}

static int write_entry(struct detour *detour, uint32_t at, uint8_t port)
{
	struct routes *routes = &detour->routing->routes;

	return journal_write(detour->journal, routes, at * routes->lid_count + detour->column,
			     port);
}

int detour_finish(struct detour *detour)
{
	int result = 0;

	if (detour->home.at != NO_SWITCH) {
		break_senders(detour);
		/* Routes that stay, and go up, can bar the only ways down. */
		if (!choose_links(detour)) {
			detour_break_all(detour);
			choose_links(detour);
		}
		result = write_entry(detour, detour->home.at, detour->home.port);
	}
	for (uint32_t i = 0; !result && i < detour->broken_count; i++) {
		const uint32_t at = broken_switch(detour, i);

		result = write_entry(detour, at, detour->spots[at].port);
	}
	return result;
}
