/* topology/lookup.h: finds the node that a user means. */
#pragma once

#include "topology/topology.h"

/* `text` is a node's name, its GUID or a port's, its description, or the host name in that.
 * Returns the node's index, -ENOENT, or -ENOTUNIQ when several fit. It scans all nodes. */
int topology_lookup(const struct topology *topology, const char *text, struct error *err);
