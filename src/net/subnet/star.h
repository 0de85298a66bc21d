/* net/subnet/star.h: the subnet of a fabric without a topology: one switch, and a host on it for
 * each name that is asked for. */
#pragma once

#include "net/subnet/subnet.h"

/* Fills an empty topology with the switch alone. Returns 0 or -errno. */
int star_make_topology(struct topology *topology, struct error *err);
/* Cables a new host to the switch's next port, and the link comes up. NULL on failure. */
struct subnet_node *star_add_host(struct subnet *subnet, const char *name, struct error *err);
