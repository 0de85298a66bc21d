/* routing/check/tree.h: follows the tables from every switch at once to one LID. */
#pragma once

#include "routing/check/links.h"

/* Values of `hops` above every count. */
enum {
	HOPS_LOST = UINT16_MAX - 2,
	HOPS_CIRCLING,
	HOPS_UNKNOWN
};

struct branch {
	uint32_t link;
	uint32_t next;	  /* the switch that `link` leads to, or NO_NODE */
	uint32_t sources; /* 0; for the caller to add up */
	uint16_t hops;	  /* the links between switches that remain */
};

struct sink_tree {
	const struct links *links;
	struct branch *branches; /* for each switch */
	uint32_t *order;	 /* each switch comes after its `next`, unless it circles */
	uint16_t *distances;	 /* for each switch: the fewest hops, or HOPS_UNKNOWN */
	uint32_t measured;	 /* the switch that `distances` lead to */
};

/* Returns 0 or -ENOMEM. Destroy it either way. */
int sink_tree_init(struct sink_tree *tree, const struct links *links);
void sink_tree_destroy(struct sink_tree *tree);

/* `ports` holds each switch's entry for one LID of `destination`. */
void sink_tree_follow(struct sink_tree *tree, const uint8_t *ports,
		      const struct end_port *destination);

/* Fills `distances`, and spoils `order`. It costs nothing to ask for the same switch again. */
void sink_tree_measure(struct sink_tree *tree, uint32_t switch_index);
