/* routing/fat_tree/trunks.h: gives each host's LID a trunk, the way down from one top switch that
 * routes to it should share. Flows to one host never compete, so links that serve one host each
 * are never congested. */
#pragma once

#include "routing/fat_tree/tree.h"

#define NO_SLOT UINT8_MAX

struct destination {
	uint32_t column; /* in the tables */
	uint32_t home;	 /* the switch that delivers it */
	uint32_t top;	 /* numbers the trunk's top switch from 1; 0 if it has no trunk */
	uint8_t port;	 /* of `home` */
};

struct trunks {
	/* Those of switch by_level[i] start at first[i]. Switches' own LIDs are not among them. */
	struct destination *destinations;
	uint32_t *first;
	uint32_t count, top_count;
	uint32_t
		*links; /* `level_count` for each destination: those that lead down, then NO_LINK */
	uint8_t *slots;
};

/* By a top's number, which of the switch's links, counted from its first, leads up to it; or
 * NO_SLOT. Of parallel links it names the first. */
static inline uint8_t *trunks_slots(const struct trunks *trunks, uint32_t switch_index)
{
	return trunks->slots + (size_t)switch_index * (trunks->top_count + 1);
}

static inline uint32_t *trunks_links(const struct trunks *trunks, const struct tree *tree,
				     uint32_t destination)
{
	return trunks->links + (size_t)destination * tree->level_count;
}

/* Returns 0 or -ENOMEM. Destroy it either way. */
int trunks_init(struct trunks *trunks, const struct tree *tree, const struct graph *graph,
		const struct routes *routes);
void trunks_destroy(struct trunks *trunks);
