/* routing/fat_tree/tree.h: a topology's switches seen as a tree: their levels, the links between
 * them, and an order in which routes that rise and then fall cannot deadlock. */
#pragma once

#include "routing/graph.h"

#define NO_LINK UINT32_MAX

/* One direction of a cable between two switches. */
struct tree_link {
	uint32_t peer;
	uint32_t reverse;
	uint8_t port;
	uint8_t parallel; /* on the first of the links to one peer, their number; else 0 */
};

struct tree_switch {
	uint32_t first_link, end_link; /* those to one peer lie together */
	uint32_t hosts;
	uint32_t hosts_below; /* its own too */
	uint32_t level;	      /* leaves have 0 */
	uint32_t uplinks;
	uint32_t rank; /* its place in `by_rank` */
};

struct tree {
	uint32_t switch_count, link_count, level_count;
	struct tree_switch *switches;
	struct tree_link *links;
	uint32_t *by_level;
	/* A route may move to earlier switches and then to later ones, never the other way round.
	 * That allows the paths that go up and then down the levels, and a detour for other pairs.
	 */
	uint32_t *by_rank;
};

#define for_each_tree_link(link, at)                                                               \
	for (uint32_t link = (at)->first_link; (link) < (at)->end_link; (link)++)

static inline const struct tree_switch *tree_peer(const struct tree *tree, uint32_t link)
{
	return &tree->switches[tree->links[link].peer];
}

/* Returns 0, -ENOMEM, or -ENOTSUP if the graph is no tree. Release it either way. */
int tree_recognise(struct tree *tree, const struct graph *graph);
void tree_release(struct tree *tree);
