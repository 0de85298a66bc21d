/* core/trail.h: the ports that a path's direct traffic passes on its way.
 * A trail is laid with each route and lasts until the next, so traffic is counted where it went,
 * however late that happens and whatever has become of the switches' tables. */
#pragma once

#include "datapath/traffic.h"

/* The fabric makes it, as the start of one block for free(). */
struct trail {
	void (*count)(const struct trail *trail, struct traffic traffic);
};

/* `trail` may be NULL. */
static inline void trail_count(const struct trail *trail, struct traffic traffic)
{
	if (trail && traffic.packets)
		trail->count(trail, traffic);
}
