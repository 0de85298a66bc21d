/* preload/pin/move.h: takes pinned pages out of one system call's way, while the service holds up
 * their regions. Threads: the caller holds the lock of the pins throughout. */
#pragma once

#include "preload/maps.h"

/* How regions keep their pages. Where the kernel refuses a way, they get a copy. */
enum keeping {
	KEEP_PAGES,	    /* private ones move to a hidden mapping */
	KEEP_ALIAS,	    /* shared ones get a second, hidden mapping */
	KEEP_ALIAS_OR_STAY, /* the same, but a copy would be worse than none */
	KEEP_COPY,
	KEEP_NOTHING,	/* they went unseen, and what lies there now is not theirs */
	KEEP_FOLLOWING, /* the call itself moves them */
};

/* It starts as zeros. */
struct move {
	struct stretch *stretches, *last;
	bool lacks_memory, is_prepared;
	/* What the call did to the pages that are followed. */
	uint64_t shift;
	bool is_unshared;
};

/* Adds the pinned pages of `mapping`, which the call unmaps or not. It changes no mapping yet. */
void move_add(struct move *move, const struct mapping *mapping, enum keeping keeping, bool unmaps);

/* Before the call. False if there is no memory to keep the pages in. */
bool move_prepare(struct move *move);
/* Always follows. If the call had no effect, the pages go back. */
void move_finish(struct move *move, bool took_effect);
