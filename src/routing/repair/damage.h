/* routing/repair/damage.h: finds the table entries that a change made wrong, and mends them. */
#pragma once

#include "routing/engine.h"
#include "routing/repair/journal.h"

/* Whether `graph` has a link that `other`, which has the same switches, lacks. */
bool damage_has_other_links(const struct graph *graph, const struct graph *other);

/* The tables were made for the graph `before`, which has all links of the routing's. If
 * `reordered`, they were made for another order too. Returns 0, -ENOMEM, or -E2BIG once it is
 * clear that the engine had better start again. */
int damage_mend(struct routing *routing, const struct graph *before, bool reordered,
		struct journal *journal);
