/* cli/route/dump.h: writes a routed topology as OpenSM's dump files, which ibdmchk reads. */
#pragma once

#include "routing/routing.h"

#define UNICAST_FILE "opensm.fdbs"

/* Makes `folder` if it is missing. Returns 0 or -errno. */
int dump_write(const char *folder, const struct topology *topology, const struct routing *routing,
	       struct error *err);
