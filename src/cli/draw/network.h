/* cli/draw/network.h: gives any fabric one form to draw: "nodes" and "links", as in the service's
 * snapshot of traffic. */
#pragma once

#include "topology/topology.h"

#include <jansson.h>

json_t *network_of_topology(const struct topology *topology);
/* A RoCE fabric has no cables, so its nodes get one each, to a switch that stands for the rest. */
json_t *network_of_traffic(json_t *traffic);

/* The bytes of a link's busier direction. */
uint64_t network_link_load(const json_t *link);
