/* routing/repair/history.h: what repairs have changed since the engine ran, so that its routes
 * can come back with the links that they used. */
#pragma once

#include "routing/graph.h"
#include "routing/repair/journal.h"

struct repair_history {
	struct graph graph; /* the engine's */
	struct journal journal;
	uint32_t order[]; /* the engine's */
};

/* It may be NULL. */
void repair_history_destroy(struct repair_history *history);
