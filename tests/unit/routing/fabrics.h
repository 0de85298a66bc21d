/* Topologies with LIDs for the engines' tests, and the checks that all tables must pass. */
#pragma once

#include "routing/check.h"
#include "routing/routing.h"

void make_shape(struct topology *topology, const char *shape, uint8_t lmc);

/* Has parallel cables, switches without hosts, and cables from a switch to itself. */
void make_random_graph(struct topology *topology, uint32_t switches, uint8_t lmc);

void route_with(struct routing *routing, const struct topology *topology, const char *engine);

/* Any port of a switch that is cabled to a node of that kind. */
struct port_ref pick_cable(const struct topology *topology, enum node_kind kind);

/* Returns the other end. */
struct port_ref cut_cable(struct topology *topology, struct port_ref end);

/* Each switch reaches each LID in its part. If the engine is loop-free, no route goes up after
 * going down, and the checker finds no credit loop. */
void assert_sound(const struct routing *routing, const struct topology *topology);
