/* routing/updown.h: the engines for any graph: up/down, and minhop, which ignores its order. */
#pragma once

#include "routing/engine.h"

int updown_route(struct routing *routing, struct error *err);
int minhop_route(struct routing *routing, struct error *err);
