/* cli/route/tables.h: reads the forwarding tables that OpenSM dumped. */
#pragma once

#include "routing/routing.h"

/* An empty topology is filled from the dump; any other takes the dump's LIDs in place of its own.
 * Returns 0 or -errno. Destroy `routes`, which starts zeroed, either way. */
int tables_read(const char *folder, struct topology *topology, struct routes *routes,
		struct error *err);
