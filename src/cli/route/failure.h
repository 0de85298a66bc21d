/* cli/route/failure.h: takes nodes and cables out of a topology, and finds what that cuts off. */
#pragma once

#include "topology/topology.h"

#include <jansson.h>

/* Each of `names` is NODE, which loses its cables and LIDs, or NODE:PORT, which loses its cable.
 * Returns 0 or -EINVAL. */
int failure_apply(struct topology *topology, const json_t *names, struct error *err);

/* The ports with a LID that lie outside the part with the most hosts. NULL if memory ran out. */
json_t *failure_cut_off(const struct topology *topology);
