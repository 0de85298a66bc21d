#include "routing/check/tree.h"

#include <errno.h>
#include <stdlib.h>

int sink_tree_init(struct sink_tree *tree, const struct links *links)
{
	const size_t count = links->routes->switch_count + 1;

	*tree = (struct sink_tree){
		.links = links,
		.branches = calloc(count, sizeof(*tree->branches)),
		.order = calloc(count, sizeof(*tree->order)),
		.distances = calloc(count, sizeof(*tree->distances)),
		.measured = NO_NODE,
	};
	return tree->branches && tree->order && tree->distances ? 0 : -ENOMEM;
}

void sink_tree_destroy(struct sink_tree *tree)
{
	free(tree->distances);
	free(tree->order);
	free(tree->branches);
}

/* Walks from `start` to a switch whose fate is known, and hands that fate back along the way. The
 * way is kept in the end of `order`, which is free still. Returns the new length of `order`. */
static uint32_t settle(struct sink_tree *tree, uint32_t start, uint32_t settled)
{
	const uint32_t count = tree->links->routes->switch_count;
	struct branch *branches = tree->branches;
	uint32_t top = count, at = start;

	/* Whoever meets the way again has gone round a loop. */
	for (; at != NO_NODE && branches[at].hops == HOPS_UNKNOWN; at = branches[at].next) {
		branches[at].hops = HOPS_CIRCLING;
		tree->order[--top] = at;
	}

	uint16_t hops = at == NO_NODE ? HOPS_LOST : branches[at].hops;

	for (; top < count; top++) {
		if (hops < HOPS_LOST)
			hops++;
		branches[tree->order[top]].hops = hops;
		tree->order[settled++] = tree->order[top];
	}
	return settled;
}

void sink_tree_follow(struct sink_tree *tree, const uint8_t *ports,
		      const struct end_port *destination)
{
	const struct links *links = tree->links;
	const uint32_t count = links->routes->switch_count, last = destination->last_switch;
	uint32_t settled = 0;

	for (uint32_t s = 0; s < count; s++) {
		const uint32_t link = links_find(links, s, ports[s]);

		tree->branches[s] = (struct branch){ link, links->peer[link], 0, HOPS_UNKNOWN };
	}
	if (last != NO_NODE && ports[last] == destination->last_port) {
		tree->branches[last].hops = 0;
		tree->order[settled++] = last;
	}
	for (uint32_t s = 0; s < count; s++)
		if (tree->branches[s].hops == HOPS_UNKNOWN)
			settled = settle(tree, s, settled);
}

void sink_tree_measure(struct sink_tree *tree, uint32_t switch_index)
{
	const struct links *links = tree->links;
	const uint32_t count = links->routes->switch_count;
	uint32_t *queue = tree->order, queued = 0;

	if (tree->measured == switch_index)
		return;
	tree->measured = switch_index;
	memset(tree->distances, 0xff, count * sizeof(*tree->distances));
	tree->distances[switch_index] = 0;
	queue[queued++] = switch_index;
	for (uint32_t taken = 0; taken < queued && queued < count; taken++) {
		const uint32_t s = queue[taken];

		for (uint32_t link = links->first[s]; link < links->first[s + 1]; link++) {
			const uint32_t peer = links->peer[link];

			if (peer == NO_NODE || tree->distances[peer] != HOPS_UNKNOWN)
				continue;
			tree->distances[peer] = (uint16_t)(tree->distances[s] + 1);
			queue[queued++] = peer;
		}
	}
}
