#include "routing/fat_tree/paths.h"

#include "base/util.h"

#include <errno.h>
#include <stdlib.h>

/* A switch's sets of targets. To rise is to move to an earlier rank. */
struct search_state {
	uint64_t reached;
	uint64_t fresh[2];     /* reached in an even or an odd round, the last such */
	uint64_t rises, falls; /* how its shortest paths start */
	uint64_t must_fall;    /* routes fall into it, or it has no other way */
};

int paths_init(struct paths *paths, const struct tree *tree)
{
	paths->usable = calloc(tree->link_count + 1, sizeof(*paths->usable));
	paths->states = calloc(tree->switch_count + 1, sizeof(*paths->states));
	return paths->usable && paths->states ? 0 : -ENOMEM;
}

void paths_destroy(struct paths *paths)
{
	free(paths->states);
	free(paths->usable);
}

/* Returns the targets that the switch reaches through neighbours of the round before. */
static uint64_t extend(struct paths *paths, const struct tree *tree, uint32_t index, uint32_t round)
{
	const struct tree_switch *at = &tree->switches[index];
	struct search_state *state = &paths->states[index];
	const uint64_t wanted = ~state->reached;
	uint64_t rises = 0, falls = 0;

	if (wanted)
		for_each_tree_link(link, at) {
			const struct search_state *peer = &paths->states[tree->links[link].peer];
			uint64_t found = peer->fresh[(round - 1) % 2] & wanted;

			if (!found)
				continue;
			if (tree_peer(tree, link)->rank < at->rank) {
				rises |= found;
			} else {
				found &= peer->falls;
				falls |= found;
			}
			paths->usable[link] |= found;
		}
	state->rises |= rises;
	state->falls |= falls;
	state->reached |= rises | falls;
	return state->fresh[round % 2] = rises | falls;
}

/* A table cannot tell where a packet came from, so a switch that routes fall into must not rise.
 * That narrows its choice, and is asked of it only by a neighbour that has no other way. */
static void forbid_turns(struct paths *paths, const struct tree *tree, uint32_t index)
{
	const struct tree_switch *at = &tree->switches[index];
	const uint64_t must_fall = paths->states[index].must_fall;
	uint64_t has_a_way = ~must_fall;

	for_each_tree_link(link, at)
		if (tree_peer(tree, link)->rank < at->rank)
			paths->usable[link] &= ~must_fall;
		else
			has_a_way |= paths->usable[link] &
				     paths->states[tree->links[link].peer].must_fall;
	for_each_tree_link(link, at)
		if (tree_peer(tree, link)->rank > at->rank) {
			struct search_state *peer = &paths->states[tree->links[link].peer];

			paths->usable[link] &= peer->must_fall | ~has_a_way;
			peer->must_fall |= paths->usable[link];
		}
}

void paths_find(struct paths *paths, const struct tree *tree, const uint32_t *targets,
		uint32_t count)
{
	const uint64_t unused = count < PATHS_BATCH ? UINT64_MAX << count : 0;

	memset(paths->usable, 0, tree->link_count * sizeof(*paths->usable));
	for (uint32_t i = 0; i < tree->switch_count; i++)
		paths->states[i] = (struct search_state){ .reached = unused };
	for (uint32_t i = 0; i < count; i++) {
		struct search_state *target = &paths->states[targets[i]];

		target->fresh[0] = target->falls = UINT64_C(1) << i;
		target->reached |= target->falls;
	}
	for (uint64_t found = 1, round = 1; found; round++) {
		found = 0;
		for (uint32_t i = 0; i < tree->switch_count; i++)
			found |= extend(paths, tree, i, (uint32_t)round);
	}
	for (uint32_t i = 0; i < tree->switch_count; i++)
		paths->states[i].must_fall = ~paths->states[i].rises;
	for (uint32_t rank = 0; rank < tree->switch_count; rank++)
		forbid_turns(paths, tree, tree->by_rank[rank]);
}
