/* routing/spread.h: fills the tables, spreading the routes between hosts over the links. */
#pragma once

#include "routing/engine.h"

/* About how many links one pass looks at. */
uint64_t spread_effort(const struct routing *routing);

/* `ordered` is as in `struct ways`. Each pass after the first lifts every LID's routes and lays
 * them again. `strain`, which may be NULL, is lower for a better balance. Returns 0 or -ENOMEM. */
int spread_routes(struct routing *routing, bool ordered, uint32_t passes, double *strain);
