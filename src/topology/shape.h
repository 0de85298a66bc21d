/* topology/shape.h: generates fat trees, rings, tori and dragonflies from a few numbers. */
#pragma once

#include "topology/topology.h"

#define SHAPE_FORMS "fat-tree:RADIX,LEVELS[,PODS], ring:N, torus:X,Y or dragonfly:A,H"

/* Whether `text` starts with a shape's name, whatever numbers follow. */
bool shape_is_named(const char *text);

/* Fills an empty topology, hosts first. Returns 0 or -errno. */
int shape_generate(struct topology *topology, const char *shape, struct error *err);
