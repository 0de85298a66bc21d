/* routing/fat_tree/router.h: the engine's state, and its two steps for each batch of targets. */
#pragma once

#include "routing/fat_tree/paths.h"
#include "routing/fat_tree/trunks.h"

struct router {
	struct routes *routes;
	const struct graph *graph;
	struct tree tree;
	struct trunks trunks;
	struct paths paths;
	uint32_t hosts;
	uint32_t first, count; /* the batch of target switches, in `by_level` */
	uint64_t *loads;       /* by link: routes between hosts; estimated above the leaves */
	uint32_t *senders;     /* the switches whose own hosts count in the loads */
	uint32_t sender_count;
	/* The choices for the batch. Slots count from a switch's first link. */
	uint8_t *spare_slots; /* by switch and target: some usable link, or NO_SLOT */
	uint8_t *trunk_slots; /* by switch and destination: the link that joins the trunk */
	bool *has_strays;     /* by destination */
	uint32_t width;	      /* the most destinations in a batch */
	uint8_t *settled;     /* by switch: for one destination, the link that carries its routes */
};

static inline uint8_t *spare_slots(const struct router *router, uint32_t index)
{
	return router->spare_slots + (size_t)index * PATHS_BATCH;
}

static inline uint8_t *trunk_slots(const struct router *router, uint32_t index)
{
	return router->trunk_slots + (size_t)index * router->width;
}

/* Writes every entry of the batch: one that joins the trunk where it can, and else a spare. */
void router_fill(struct router *router);

/* Gives each sender that was left with a spare the least loaded path. */
void router_route_strays(struct router *router);
