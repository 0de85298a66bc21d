/* routing/fat_tree.h: the engine for fat trees, whole or degraded: balanced, complete, and free of
 * credit loops on one lane. */
#pragma once

#include "routing/engine.h"

/* An engine's `route`: declines a graph that is no tree. */
int fat_tree_route(struct routing *routing, struct error *err);
