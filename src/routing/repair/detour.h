/* routing/repair/detour.h: finds new routes to one LID for the switches that lost theirs. */
#pragma once

#include "routing/engine.h"
#include "routing/repair/journal.h"

/* The switch and port that deliver a LID. */
struct home {
	uint32_t at; /* NO_SWITCH if nobody has the LID */
	uint8_t port;
};

struct detour {
	struct routing *routing;
	struct journal *journal;
	uint32_t column;
	struct home home;
	uint32_t round;	    /* tells this LID's `spots` from those of earlier ones */
	struct spot *spots; /* by switch */
	uint32_t *broken;   /* ranks */
	uint32_t broken_count;
	uint32_t *trail;
	uint32_t *taken; /* by link: the detours that chose it */
};

/* Returns 0 or -ENOMEM. Destroy it in either case. */
int detour_init(struct detour *detour, struct routing *routing, struct journal *journal);
void detour_destroy(struct detour *detour);

/* Begin, name every switch whose entry is wrong, and finish. */
void detour_begin(struct detour *detour, uint32_t column, struct home home);
void detour_break(struct detour *detour, uint32_t from);
void detour_break_all(struct detour *detour);

/* Gives those switches, and all that sent through them, the shortest routes that the order and
 * the other routes allow. An entry stays if it is as good as any. Returns 0 or -ENOMEM. */
int detour_finish(struct detour *detour);
