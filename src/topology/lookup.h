/* topology/lookup.h: finds the node that a user means. */
#pragma once

#include "topology/topology.h"

/* `text` is a node's name, its GUID or a port's, its description, or the host name in that.
 * Returns the node's index, -ENOENT, or -ENOTUNIQ when several fit. It scans all nodes. */
int topology_lookup(const struct topology *topology, const char *text, struct error *err);
/* Whether `text` could mean this node, whatever others it fits. */
bool topology_node_fits(const struct topology *topology, uint32_t node, const char *text);
