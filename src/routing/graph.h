/* routing/graph.h: a topology cut down to what routing needs: its switches, the links between
 * them, and the LIDs that each delivers. Switches are numbered as in `struct routes`. */
#pragma once

#include "routing/routes.h"

#define NO_SWITCH UINT32_MAX

/* One direction of a cable between two different switches. */
struct graph_link {
	uint32_t peer;
	uint8_t port, peer_port;
};

/* A port with 2^lmc LIDs, and the switch's port that leads to it: 0 for the switch itself. */
struct graph_end {
	uint32_t lid;
	uint8_t port, lmc;
};

struct graph {
	uint32_t switch_count, link_count, end_count;
	/* A switch's links and ends run from its own index here to the next's, in port order. */
	uint32_t *first_link, *first_end;
	struct graph_link *links;
	struct graph_end *ends;
	uint32_t *hosts; /* by switch: its ends other than itself */
	uint32_t *part;	 /* by switch: the lowest switch that it is connected to */
};

/* The loop's variable is an index into `links` or `ends`. */
#define for_each_link(index, graph, from)                                                          \
	for (uint32_t index = (graph)->first_link[from];                                           \
	     (index) < (graph)->first_link[(from) + 1]; (index)++)
#define for_each_end(index, graph, at)                                                             \
	for (uint32_t index = (graph)->first_end[at]; (index) < (graph)->first_end[(at) + 1];      \
	     (index)++)

/* Returns 0 or -ENOMEM. */
int graph_init(struct graph *graph, const struct topology *topology);
void graph_destroy(struct graph *graph);

#define GRAPH_FAR UINT32_MAX

/* Visits, nearest first, the switches connected to `start` whose `hops` are GRAPH_FAR. Sets their
 * `hops`, lists them in `visited`, and returns how many there are. */
uint32_t graph_search(const struct graph *graph, uint32_t start, uint32_t *hops, uint32_t *visited);

/* The link that leaves a switch by `port`, or NULL. */
const struct graph_link *graph_link_at(const struct graph *graph, uint32_t from, uint8_t port);

/* Some of one switch's ports. */
struct port_set {
	uint64_t words[4];
};

static inline void port_set_add(struct port_set *set, uint8_t port)
{
	set->words[port / 64] |= UINT64_C(1) << port % 64;
}

static inline void port_set_remove(struct port_set *set, uint8_t port)
{
	set->words[port / 64] &= ~(UINT64_C(1) << port % 64);
}

static inline bool port_set_has(const struct port_set *set, uint8_t port)
{
	return set->words[port / 64] >> port % 64 & 1;
}
