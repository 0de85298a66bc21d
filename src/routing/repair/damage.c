#include "routing/repair/damage.h"

#include <errno.h>
#include <stdlib.h>

#include "routing/repair/detour.h"

/* Detours balance less well than an engine, so they may make only a share of a large table. */
#define MENDED_SHARE 8
#define ALWAYS_MENDED_ENTRIES 4096
#define NO_WOUND UINT32_MAX

/* A wrong entry. */
struct wound {
	uint32_t at;
	uint32_t next; /* of the same LID */
};

struct column {
	struct home before, now;
	uint32_t first_wound;
};

struct damage {
	struct routing *routing;
	struct column *columns;
	struct wound *wounds;
	uint32_t wound_count;
	size_t limit; /* of wounds, and of entries that change */
};

/* Returns whether there are any. */
static bool find_other_links(const struct graph *graph, const struct graph *other, uint32_t from,
			     struct port_set *ports)
{
	uint32_t twin = other->first_link[from];
	const uint32_t end = other->first_link[from + 1];
	bool found = false;

	for_each_link(index, graph, from) {
		const struct graph_link *link = &graph->links[index];

		while (twin < end && other->links[twin].port < link->port)
			twin++;
		if (twin == end || other->links[twin].port != link->port ||
		    other->links[twin].peer != link->peer ||
		    other->links[twin].peer_port != link->peer_port) {
			port_set_add(ports, link->port);
			found = true;
		}
	}
	return found;
}

bool damage_has_other_links(const struct graph *graph, const struct graph *other)
{
	struct port_set ports = { 0 };

	for (uint32_t from = 0; from < graph->switch_count; from++)
		if (find_other_links(graph, other, from, &ports))
			return true;
	return false;
}

/* Returns false if a LID lies outside the tables. */
static bool find_homes(struct damage *damage, const struct graph *graph, bool now)
{
	const struct routes *routes = &damage->routing->routes;

	for (uint32_t at = 0; at < graph->switch_count; at++)
		for_each_end(index, graph, at) {
			const struct graph_end *end = &graph->ends[index];

			for (uint32_t i = 0; i < 1U << end->lmc; i++) {
				const uint32_t place = end->lid + i - routes->first_lid;

				if (place >= routes->lid_count)
					return false;

				struct column *column = &damage->columns[place];

				*(now ? &column->now : &column->before) =
					(struct home){ at, end->port };
			}
		}
	return true;
}

static void add_wound(struct damage *damage, uint32_t at, uint32_t column)
{
	if (damage->wound_count == damage->limit)
		return;
	damage->wounds[damage->wound_count] =
		(struct wound){ at, damage->columns[column].first_wound };
	damage->columns[column].first_wound = damage->wound_count++;
}

static void find_lost_links(struct damage *damage, const struct graph *before)
{
	const struct routing *routing = damage->routing;

	for (uint32_t at = 0; at < before->switch_count; at++) {
		const uint8_t *row = routes_row(&routing->routes, at);
		struct port_set lost = { 0 };

		if (!find_other_links(before, &routing->graph, at, &lost))
			continue;
		for (uint32_t column = 0; column < routing->routes.lid_count; column++)
			if (port_set_has(&lost, row[column]))
				add_wound(damage, at, column);
	}
}

/* Finds the entries that lead down to a switch whose entry leads up. */
static void find_forbidden_turns(struct damage *damage, uint32_t at)
{
	const struct routing *routing = damage->routing;
	const struct graph *graph = &routing->graph;
	const uint8_t *row = routes_row(&routing->routes, at);
	struct port_set up = { 0 };

	for_each_link(index, graph, at)
		if (routing->rank[graph->links[index].peer] < routing->rank[at])
			port_set_add(&up, graph->links[index].port);
	for_each_link(index, graph, at) {
		const struct graph_link *link = &graph->links[index];
		const uint8_t *above = routes_row(&routing->routes, link->peer);
		const uint8_t *end = above + routing->routes.lid_count;

		if (!port_set_has(&up, link->port))
			continue;
		for (const uint8_t *entry = above;
		     (entry = memchr(entry, link->peer_port, (size_t)(end - entry))); entry++)
			if (port_set_has(&up, row[entry - above]))
				add_wound(damage, link->peer, (uint32_t)(entry - above));
	}
}

/* Routes to a LID that went away do no harm, and may serve again, so only their last hop goes. */
static int mend_column(const struct damage *damage, struct detour *detour, uint32_t index)
{
	const struct column *column = &damage->columns[index];
	const bool moved =
		column->now.at != column->before.at || column->now.port != column->before.port;

	if (!moved && column->first_wound == NO_WOUND)
		return 0;
	detour_begin(detour, index, column->now);
	if (moved && column->now.at == NO_SWITCH)
		detour_break(detour, column->before.at);
	else if (moved)
		detour_break_all(detour);
	for (uint32_t i = column->first_wound; i != NO_WOUND; i = damage->wounds[i].next)
		detour_break(detour, damage->wounds[i].at);
	return detour_finish(detour);
}

static int mend_columns(const struct damage *damage, struct journal *journal)
{
	struct detour detour;
	int result = detour_init(&detour, damage->routing, journal);

	for (uint32_t i = 0; !result && i < damage->routing->routes.lid_count; i++)
		result = journal->count > damage->limit ? -E2BIG : mend_column(damage, &detour, i);
	detour_destroy(&detour);
	return result;
}

static int survey(struct damage *damage, const struct graph *before, bool reordered)
{
	const struct routing *routing = damage->routing;
	const struct home nobody = { NO_SWITCH, ROUTE_NONE };

	for (uint32_t i = 0; i < routing->routes.lid_count; i++)
		damage->columns[i] = (struct column){ nobody, nobody, NO_WOUND };
	if (!find_homes(damage, before, false) || !find_homes(damage, &routing->graph, true))
		return -E2BIG;
	find_lost_links(damage, before);
	for (uint32_t at = 0; reordered && routing->engine->loop_free && at < before->switch_count;
	     at++)
		find_forbidden_turns(damage, at);
	return damage->wound_count < damage->limit ? 0 : -E2BIG;
}

int damage_mend(struct routing *routing, const struct graph *before, bool reordered,
		struct journal *journal)
{
	const struct routes *routes = &routing->routes;
	const size_t limit = (size_t)routes->switch_count * routes->lid_count / MENDED_SHARE +
			     ALWAYS_MENDED_ENTRIES;
	struct damage damage = {
		.routing = routing,
		.columns = calloc(routes->lid_count + 1, sizeof(struct column)),
		.wounds = calloc(limit, sizeof(struct wound)),
		.limit = limit,
	};
	int result = damage.columns && damage.wounds ? survey(&damage, before, reordered) : -ENOMEM;

	if (!result)
		result = mend_columns(&damage, journal);
	free(damage.wounds);
	free(damage.columns);
	return result;
}
