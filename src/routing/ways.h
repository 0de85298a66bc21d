/* routing/ways.h: the links by which each switch may head for one target switch. */
#pragma once

#include "routing/engine.h"

struct waypoint {
	uint32_t hops;	    /* GRAPH_FAR if it cannot reach the target */
	uint32_t down_hops; /* by down links alone */
	uint32_t choice_count;
	bool entered_downward; /* so it must go on down */
};

struct ways {
	const struct routing *routing;
	bool ordered; /* keep to the routing's order, or else take any shortest path */
	uint32_t count;
	uint32_t *nearest;   /* the switches that reach the target, which is the first */
	struct waypoint *at; /* by switch */
	uint32_t *choices;   /* link indexes; a switch's start at its `first_link` */
	uint32_t *scratch;
};

/* Returns 0 or -ENOMEM. Destroy it in either case. */
int ways_init(struct ways *ways, const struct routing *routing, bool ordered);
void ways_destroy(struct ways *ways);

/* Takes time in proportion to the links. Each choice leads one hop nearer. */
void ways_aim(struct ways *ways, uint32_t target);

static inline uint32_t *ways_choices(const struct ways *ways, uint32_t from)
{
	return ways->choices + ways->routing->graph.first_link[from];
}

/* For adaptive routing: fills one set for each switch with its ports that lead equally fast to
 * the switch `target`. Any mix of them is as free of credit loops as the engine's own tables.
 * Returns 0 or -ENOMEM. */
int routing_equal_ports(const struct routing *routing, uint32_t target, struct port_set *sets);
