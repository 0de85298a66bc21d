/* topology/speed.h: the names of link speeds. */
#pragma once

#include "topology/topology.h"

/* Such as "FDR10". */
const char *link_speed_name(enum link_speed speed);
