/* topology/file.h: reads the output of ibnetdiscover, and ibsim's net files. */
#pragma once

#include "topology/topology.h"
#include "topology/warnings.h"

#define TOPOLOGY_MAX_BYTES ((size_t)128 << 20) /* with all that is included */

/* Fills an empty topology, in the order of the file. Returns 0 or -errno. */
int topology_read_file(struct topology *topology, const char *path, struct warnings *warnings,
		       struct error *err);
