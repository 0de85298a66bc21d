/* routing/detour.c: finds the table entries that a change made wrong, and gives them new routes,
 * one LID at a time. A journal lets the changes be taken back. */
#include "base/util.h"
#include "routing/internal.h"
#include "routing/routing.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

#define FIRST_CAPACITY 1024
/* An entry in use stays unless another way costs less than this share. */
#define WORTH_MOVING 0.9F
#define LINKS_LOOKED_AT 6 /* of a detour, to judge its load */

int journal_write(struct journal *journal, struct routes *routes, uint32_t cell, uint8_t port)
{
	if (routes->ports[cell] == port)
		return 0;
	if (journal->count == journal->capacity) {
		const size_t capacity = MAX(2 * journal->capacity, FIRST_CAPACITY);
		struct journal_entry *entries =
			reallocarray(journal->entries, capacity, sizeof(*entries));

		if (!entries)
			return -ENOMEM;
		journal->entries = entries;
		journal->capacity = capacity;
	}
	journal->entries[journal->count++] = (struct journal_entry){ cell, routes->ports[cell] };
	routes->ports[cell] = port;
	return 0;
}

void journal_destroy(struct journal *journal)
{
	free(journal->entries);
	*journal = (struct journal){ 0 };
}

/* The switch and port that deliver a LID. */
struct home {
	uint32_t at; /* NO_SWITCH if nobody has the LID */
	uint8_t port;
	bool is_host;
};

#define NOBODY ((struct home){ NO_SWITCH, ROUTE_NONE, false })

struct detour {
	struct routing *routing;
	const struct graph *before;
	struct loads *loads;  /* NULL unless this LID's routes count in them */
	const uint32_t *rank; /* the routing's, or NULL for an engine without an order */
	uint32_t column;
	struct home home;
	uint32_t round;	    /* tells this LID's `spots` from those of earlier ones */
	struct spot *spots; /* by switch */
	uint32_t *broken;   /* ranks */
	uint32_t broken_count;
	int error;
	uint32_t *trail;
	uint32_t *taken; /* by link: the detours that chose it */
};

/* NO_WAY leaves room to add one hop to it. */
#define NO_WAY (UINT32_MAX - 1)

struct spot {
	uint32_t round;
	uint32_t hops, down_hops; /* as in `struct waypoint` */
	/* These count hosts at a broken switch: those whose old routes passed it, those of them
	 * whose senders have yet to choose, and those that were sent to it before it chose. */
	uint32_t passed, expected, waiting;
	bool entered_downward, is_broken;
	bool was_entered; /* of another switch: by a detour that carries hosts */
	uint8_t port;	  /* of a broken switch: its new entry */
};

/* Returns 0 or -ENOMEM. The detour needs detour_destroy either way. */
static int detour_init(struct detour *detour, struct routing *routing, const struct graph *before)
{
	const size_t count = routing->graph.switch_count + 1;

	*detour = (struct detour){
		.routing = routing,
		.before = before,
		.rank = routing->engine->loop_free ? routing->rank : NULL,
		.spots = calloc(count, sizeof(struct spot)),
		.broken = calloc(count, sizeof(uint32_t)),
		.trail = calloc(count, sizeof(uint32_t)),
		.taken = calloc(routing->graph.link_count + 1, sizeof(uint32_t)),
	};
	return detour->spots && detour->broken && detour->trail && detour->taken ? 0 : -ENOMEM;
}

static void detour_destroy(struct detour *detour)
{
	free(detour->taken);
	free(detour->trail);
	free(detour->broken);
	free(detour->spots);
}

static inline uint8_t old_port(const struct detour *detour, uint32_t from)
{
	return routes_row(&detour->routing->routes, from)[detour->column];
}

/* For an engine without an order, every link counts as leading down. */
static inline bool leads_down(const struct detour *detour, uint32_t from, uint32_t to)
{
	return !detour->rank || detour->rank[to] > detour->rank[from];
}

static inline bool is_known(const struct detour *detour, uint32_t at)
{
	return detour->spots[at].round == detour->round;
}

static inline void set_spot(struct detour *detour, uint32_t at, uint32_t hops, uint32_t down_hops)
{
	detour->spots[at] = (struct spot){ detour->round, hops, down_hops, .port = ROUTE_NONE };
}

/* Begin, name every switch whose entry is wrong, and finish. */
static void detour_begin(struct detour *detour, uint32_t column, struct home home)
{
	struct loads *loads = &detour->routing->history->loads;

	detour->loads = home.is_host && loads->links ? loads : NULL;
	detour->column = column;
	detour->home = home;
	detour->round++;
	detour->broken_count = 0;
	if (home.at != NO_SWITCH)
		set_spot(detour, home.at, 0, 0);
}

static void detour_break(struct detour *detour, uint32_t from)
{
	if (is_known(detour, from))
		return;
	set_spot(detour, from, NO_WAY, NO_WAY);
	detour->spots[from].is_broken = true;
	detour->broken[detour->broken_count++] = detour->routing->rank[from];
}

static void detour_break_all(struct detour *detour)
{
	detour_begin(detour, detour->column, detour->home);
	for (uint32_t from = 0; from < detour->routing->graph.switch_count; from++)
		detour_break(detour, from);
}

static inline uint32_t broken_switch(const struct detour *detour, uint32_t index)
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

static ALWAYS_INLINE uint32_t hops_through(struct detour *detour, uint32_t peer, bool down)
{
	const struct spot *next = &detour->spots[peer];

	if (!is_known(detour, peer)) {
		/* It is too early to measure: the route may pass switches that have yet to choose.
		 */
		if (down && goes_up(detour, peer))
			return 1 + NO_WAY;
		measure(detour, peer);
	}
	return 1 + (down ? next->down_hops : next->hops);
}

/* Finds ways down for the broken switches, lowest first. Returns whether any got shorter. */
static bool find_ways_down(struct detour *detour)
{
	const struct graph *graph = &detour->routing->graph;
	bool shortened = false;

	for (uint32_t i = detour->broken_count; i--;) {
		const uint32_t from = broken_switch(detour, i);

		for_each_link(link, graph, from) {
			const uint32_t peer = graph->links[link].peer;
			const uint32_t hops = leads_down(detour, from, peer)
						      ? hops_through(detour, peer, true)
						      : NO_WAY;

			if (hops < detour->spots[from].down_hops) {
				detour->spots[from].down_hops = hops;
				shortened = true;
			}
		}
	}
	return shortened;
}

static inline bool is_broken(const struct detour *detour, uint32_t at)
{
	return is_known(detour, at) && detour->spots[at].is_broken;
}

/* NULL at the LID's own switch, and at a broken one that has yet to choose. */
static inline struct loaded_link *next_link(const struct detour *detour, uint32_t at)
{
	if (at == detour->home.at)
		return NULL;
	return loads_link(detour->loads, at,
			  is_broken(detour, at) ? detour->spots[at].port : old_port(detour, at));
}

/* Adds hosts to the loads along the new route, as far as that is chosen. Their negative takes them
 * out. */
static void send_hosts(struct detour *detour, uint32_t at, uint32_t hosts)
{
	uint32_t left = detour->loads->switch_count;

	for (struct loaded_link *link; hosts && left-- && (link = next_link(detour, at));
	     at = link->peer)
		link->routes += hosts;
	detour->spots[at].waiting += hosts;
}

/* A switch may choose before its senders do. It then counts on their hosts, until they choose. */
static void leave_old_way(struct detour *detour, uint32_t from)
{
	const uint32_t hosts = detour->spots[from].passed;
	const struct loaded_link *old =
		hosts ? loads_link(detour->loads, from, old_port(detour, from)) : NULL;

	if (!old || !is_broken(detour, old->peer))
		return;
	detour->spots[old->peer].expected -= hosts;
	if (detour->spots[old->peer].port != ROUTE_NONE)
		send_hosts(detour, old->peer, -hosts);
}

/* The fourth power lets a route's busiest link decide. Counting stops once it is past `limit`. */
static float cost_of_load(const struct detour *detour, uint32_t from, uint8_t port, uint32_t hosts,
			  float limit)
{
	const struct loaded_link *link = loads_link(detour->loads, from, port);
	float cost = 0;

	for (int left = LINKS_LOOKED_AT; link && left--; link = next_link(detour, link->peer)) {
		const float load = (float)(link->routes + hosts) * link->slowness;

		cost += load * load * load * load;
		if (cost > limit)
			break;
	}
	return cost;
}

/* Lists the links of the shortest ways in `choices`. Sets the switch's `hops`, and returns how many
 * there are. */
static uint32_t list_choices(struct detour *detour, uint32_t from, uint32_t *choices)
{
	const struct graph *graph = &detour->routing->graph;
	struct spot *here = &detour->spots[from];
	uint32_t least = NO_WAY, count = 0;

	for_each_link(index, graph, from) {
		const uint32_t peer = graph->links[index].peer;
		const bool down = leads_down(detour, from, peer);

		if (here->entered_downward && !down)
			continue;

		const uint32_t hops = hops_through(detour, peer, down);

		if (hops > least)
			continue;
		if (hops < least)
			count = 0;
		least = hops;
		choices[count++] = index;
	}
	here->hops = least;
	return least == NO_WAY ? 0 : count;
}

/* The old entry has the advantage. Between other ways of equal load, detours take turns. */
static uint32_t pick_choice(const struct detour *detour, uint32_t from, uint32_t hosts,
			    const uint32_t *choices, uint32_t count)
{
	const struct graph_link *links = detour->routing->graph.links;
	const bool balances = detour->loads && detour->routing->history->balances;
	const uint8_t old = old_port(detour, from);
	uint32_t place = (uint32_t)hash_add(from, detour->column) % count, best = choices[place];
	float least = INFINITY;

	for (uint32_t i = 0; i < count; i++) {
		if (links[choices[i]].port != old)
			continue;
		if (!balances || !hosts)
			return choices[i];
		best = choices[i];
		least = (is_broken(detour, from) ? WORTH_MOVING : 1) *
			cost_of_load(detour, from, old, hosts, INFINITY);
	}
	for (uint32_t left = count > 1 ? count : 0; left--; place = place ? place - 1 : count - 1) {
		const uint32_t index = choices[place];
		const float cost =
			balances ? cost_of_load(detour, from, links[index].port, hosts, least) : 0;

		if (cost < least || (cost <= least && detour->taken[index] < detour->taken[best])) {
			least = cost;
			best = index;
		}
	}
	return best;
}

static int write_entry(struct detour *detour, uint32_t at, uint8_t port)
{
	struct routes *routes = &detour->routing->routes;

	return journal_write(&detour->routing->history->journal, routes,
			     at * routes->lid_count + detour->column, port);
}

/* Whether no route that stays begins at the switch or comes to it. */
static bool is_idle(const struct detour *detour, uint32_t at)
{
	const struct graph *graph = &detour->routing->graph;

	if (graph->hosts[at])
		return false;
	for_each_link(index, graph, at) {
		const struct graph_link *link = &graph->links[index];

		if (old_port(detour, link->peer) == link->peer_port &&
		    !is_broken(detour, link->peer))
			return false;
	}
	return true;
}

/* An engine does not balance the entries that no host uses. So an idle switch that a detour comes
 * to picks again, among the ways that are as long and begin in the same direction. */
static void wake_if_idle(struct detour *detour, uint32_t at, uint32_t hosts)
{
	const struct graph *graph = &detour->routing->graph;
	struct spot *here = &detour->spots[at];

	if (here->is_broken || here->was_entered || at == detour->home.at)
		return;
	here->was_entered = true;
	if (!is_idle(detour, at))
		return;

	const bool down = !goes_up(detour, at);
	uint32_t choices[TOPOLOGY_MAX_PORTS], count = 0;

	for_each_link(index, graph, at) {
		const uint32_t peer = graph->links[index].peer;

		if (leads_down(detour, at, peer) == down && !is_broken(detour, peer) &&
		    hops_through(detour, peer, down) == here->hops)
			choices[count++] = index;
	}
	if (count > 1 &&
	    write_entry(detour, at,
			graph->links[pick_choice(detour, at, hosts, choices, count)].port))
		detour->error = -ENOMEM;
}

/* The switches above `from` have chosen already. */
static void choose_link(struct detour *detour, uint32_t from)
{
	const struct graph *graph = &detour->routing->graph;
	struct spot *here = &detour->spots[from];
	uint32_t choices[TOPOLOGY_MAX_PORTS];
	const uint32_t count = list_choices(detour, from, choices);

	leave_old_way(detour, from);
	if (!count)
		return;

	const uint32_t hosts = graph->hosts[from] + here->expected + here->waiting;
	const uint32_t best = pick_choice(detour, from, hosts, choices, count);

	here->port = graph->links[best].port;
	detour->taken[best] += here->port != old_port(detour, from);
	if (leads_down(detour, from, graph->links[best].peer))
		detour->spots[graph->links[best].peer].entered_downward = true;
	if (!detour->loads || !hosts)
		return;
	if (detour->routing->history->balances)
		wake_if_idle(detour, graph->links[best].peer, hosts);
	send_hosts(detour, from, hosts);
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

/* Takes a switch's old route to the LID, which lay at `home`, out of the loads. */
static void unload_old_route(struct detour *detour, uint32_t from, struct home home)
{
	const struct loads *loads = &detour->routing->history->loads;
	const uint32_t hosts = detour->routing->graph.hosts[from], *part = detour->before->part;
	uint32_t left = loads->switch_count;

	if (!hosts || !home.is_host || part[from] != part[home.at])
		return;
	for (struct loaded_link *link;
	     from != home.at && left-- && (link = loads_link(loads, from, old_port(detour, from)));
	     from = link->peer) {
		link->routes -= hosts;
		detour->spots[from].passed += hosts;
		detour->spots[link->peer].expected += hosts;
	}
}

/* Takes back the choices so far, and breaks the other switches too. */
static void start_over(struct detour *detour, struct home old_home)
{
	const struct graph *graph = &detour->routing->graph;

	for (uint32_t from = 0; detour->loads && from < graph->switch_count; from++)
		if (is_broken(detour, from))
			send_hosts(detour, from,
				   -(graph->hosts[from] + detour->spots[from].expected));
		else
			unload_old_route(detour, from, old_home);
	detour_break_all(detour);
}

/* Gives those switches, and all that sent through them, the shortest routes that the order and the
 * other routes allow. An entry stays if it is about as good as any. `old_home` is no host's if the
 * old routes have left the loads already. Returns 0 or -ENOMEM. */
static int detour_finish(struct detour *detour, struct home old_home)
{
	int result = 0;

	if (detour->home.at != NO_SWITCH) {
		break_senders(detour);
		for (uint32_t i = 0; i < detour->broken_count; i++)
			unload_old_route(detour, broken_switch(detour, i), old_home);
		/* Routes that stay, and go up, can bar the only ways down. */
		if (!choose_links(detour)) {
			start_over(detour, old_home);
			choose_links(detour);
		}
		result = detour->error ?: write_entry(detour, detour->home.at, detour->home.port);
	}
	for (uint32_t i = 0; !result && i < detour->broken_count; i++) {
		const uint32_t at = broken_switch(detour, i);

		result = write_entry(detour, at, detour->spots[at].port);
	}
	return result;
}

/* Detours balance less well than an engine, so they may make only a share of a large table. */
#define MENDED_SHARE 8
#define ALWAYS_MENDED_ENTRIES 4096
#define NO_WOUND UINT32_MAX

/* A wound is a table entry that has become wrong. */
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

/* Adds the switch's links that `other` lacks to `ports`. Returns whether there are any. */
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
					(struct home){ at, end->port, end->is_host };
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
	const bool moved = column->now.at != column->before.at ||
			   column->now.port != column->before.port ||
			   column->now.is_host != column->before.is_host;

	if (!moved && column->first_wound == NO_WOUND)
		return 0;
	detour_begin(detour, index, column->now);
	for (uint32_t from = 0; moved && from < damage->routing->graph.switch_count; from++)
		unload_old_route(detour, from, column->before);
	if (moved && column->now.at == NO_SWITCH)
		detour_break(detour, column->before.at);
	else if (moved)
		detour_break_all(detour);
	for (uint32_t i = column->first_wound; i != NO_WOUND; i = damage->wounds[i].next)
		detour_break(detour, damage->wounds[i].at);
	return detour_finish(detour, moved ? NOBODY : column->before);
}

static int mend_columns(const struct damage *damage, const struct graph *before)
{
	struct routing *routing = damage->routing;
	const struct journal *journal = &routing->history->journal;
	struct loads *loads = &routing->history->loads;
	struct detour detour;
	int result = detour_init(&detour, routing, before);

	/* Hosts that came or went change the weight of all routes from their switch. */
	for (uint32_t at = 0; loads->links && at < before->switch_count; at++)
		loads_add_sources(loads, &routing->routes, before, at,
				  (int32_t)(routing->graph.hosts[at] - before->hosts[at]));
	for (uint32_t i = 0; !result && i < damage->routing->routes.lid_count; i++)
		result = journal->count > damage->limit ? -E2BIG : mend_column(damage, &detour, i);
	detour_destroy(&detour);
	return result;
}

static int survey(struct damage *damage, const struct graph *before, bool reordered)
{
	const struct routing *routing = damage->routing;

	for (uint32_t i = 0; i < routing->routes.lid_count; i++)
		damage->columns[i] = (struct column){ NOBODY, NOBODY, NO_WOUND };
	if (!find_homes(damage, before, false) || !find_homes(damage, &routing->graph, true))
		return -E2BIG;
	find_lost_links(damage, before);
	for (uint32_t at = 0; reordered && routing->engine->loop_free && at < before->switch_count;
	     at++)
		find_forbidden_turns(damage, at);
	return damage->wound_count < damage->limit ? 0 : -E2BIG;
}

int damage_mend(struct routing *routing, const struct graph *before, bool reordered)
{
	const struct routes *routes = &routing->routes;
	const size_t limit = routes_bytes(routes) / MENDED_SHARE + ALWAYS_MENDED_ENTRIES;
	struct damage damage = {
		.routing = routing,
		.columns = calloc(routes->lid_count + 1, sizeof(struct column)),
		.wounds = reallocarray(NULL, limit, sizeof(struct wound)),
		.limit = limit,
	};
	int result = damage.columns && damage.wounds ? survey(&damage, before, reordered) : -ENOMEM;

	if (!result)
		result = mend_columns(&damage, before);
	free(damage.wounds);
	free(damage.columns);
	return result;
}
