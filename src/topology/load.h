/* topology/load.h: makes a topology from what the user gave, a file or a shape. */
#pragma once

#include "topology/topology.h"
#include "topology/warnings.h"

/* An existing file wins over a shape of that name. Returns 0, or -errno with `topology` empty. */
int topology_load(struct topology *topology, const char *file_or_shape, struct warnings *warnings,
		  struct error *err);
