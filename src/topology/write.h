/* topology/write.h: writes a topology as ibnetdiscover does, within what ibsim can read. */
#pragma once

#include "topology/topology.h"

#include <stdio.h>

void topology_write(const struct topology *topology, FILE *out);
