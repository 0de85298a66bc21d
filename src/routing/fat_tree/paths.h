/* routing/fat_tree/paths.h: which links lie on the shortest paths that the tree's order allows.
 * It works on a batch of target switches at once, with a bit for each. */
#pragma once

#include "routing/fat_tree/tree.h"

#define PATHS_BATCH 64

struct paths {
	uint64_t *usable; /* by link. Any choice among them arrives, and none can deadlock */
	struct search_state *states;
};

/* Returns 0 or -ENOMEM. Destroy it either way. */
int paths_init(struct paths *paths, const struct tree *tree);
void paths_destroy(struct paths *paths);

void paths_find(struct paths *paths, const struct tree *tree, const uint32_t *targets,
		uint32_t count);
