/* routing/engine.h: routes a whole topology with one of the engines.
 *
 * An engine also puts the switches in an order. A link towards an earlier switch leads up, and
 * only the first switch of each connected part has none. Routes that never go up after going down
 * cannot form a credit loop, so repairs, multicast trees and port groups all keep to that order. */
#pragma once

#include "routing/graph.h"

#define ENGINE_NAMES "auto, fat-tree, up-down or minhop"

struct routing;

struct engine {
	const char *name, *opensm_name;
	bool loop_free; /* its routes keep to its order */
	/* Given the graph and tables of ROUTE_NONE, fills the tables and `order`. Returns 0,
	 * -ENOMEM, or -ENOTSUP with nothing written if the graph does not suit it. */
	int (*route)(struct routing *routing, struct error *err);
};

struct routing {
	struct routes routes;
	struct graph graph;
	const struct engine *asked, *engine; /* `engine` made the tables, and is never "auto" */
	uint32_t *order;		     /* the switches, topmost first */
	uint32_t *rank;			     /* by switch: its place in `order` */
	struct repair_history *history;	     /* NULL until the first repair */
};

/* NULL names the default. Returns NULL, and fills `err`, if there is no such engine. */
const struct engine *engine_find(const char *name, struct error *err);

/* Routes to the LIDs that the topology's ports have. A NULL engine is the default.
 * Returns 0, or -errno with `routing` zeroed. A zeroed one may be destroyed. */
int routing_init(struct routing *routing, const struct topology *topology,
		 const struct engine *engine, struct error *err);
void routing_destroy(struct routing *routing);

/* Fills `err` and returns -ENOMEM. */
int routing_out_of_memory(struct error *err);
/* Fills `err` for a failure of routes_init, and returns -errno. Another status is left as it is. */
int routing_explain(int status, struct error *err);

/* Sets `rank` from `order`. */
void routing_rank(struct routing *routing);
/* Whether each connected part has only one switch without an up link. */
bool routing_order_holds(const struct routing *routing);
