/* routing/paths.h: the links by which each switch may head for one target switch. */
#pragma once

#include "routing/engine.h"

struct waypoint {
	uint32_t hops;	    /* GRAPH_FAR if it cannot reach the target */
	uint32_t down_hops; /* by down links alone */
	uint32_t choice_count;
	bool entered_downward; /* so it must go on down */
};

struct paths {
	const struct routing *routing;
	bool ordered; /* keep to the routing's order, or else take any shortest path */
	uint32_t count;
	uint32_t *nearest;   /* the switches that reach the target, which is the first */
	struct waypoint *at; /* by switch */
	uint32_t *choices;   /* link indexes; a switch's start at its `first_link` */
	uint32_t *scratch;
};

/* Returns 0 or -ENOMEM. Destroy it in either case. */
int paths_init(struct paths *paths, const struct routing *routing, bool ordered);
void paths_destroy(struct paths *paths);

/* Takes time in proportion to the links. Each choice leads one hop nearer. */
void paths_aim(struct paths *paths, uint32_t target);

static inline uint32_t *paths_choices(const struct paths *paths, uint32_t from)
{
	return paths->choices + paths->routing->graph.first_link[from];
}
