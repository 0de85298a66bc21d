/* fabric/route.h: works out where what a port sends along a path arrives. */
#pragma once

#include "fabric/fabric.h"
#include "hca/path.h"

/* The route's generation is left to the caller. */
struct route fabric_route(const struct fabric *fabric, const struct device *from,
			  const struct path *path);
