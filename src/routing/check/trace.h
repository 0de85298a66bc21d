/* routing/check/trace.h: follows one route to its end. */
#pragma once

#include "routing/check.h"

/* Fills `end` and `where` from the other members. Returns the cables that it crossed. */
uint32_t route_trace(struct lost_route *route, const struct topology *topology,
		     const struct routes *routes);
