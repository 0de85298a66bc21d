/* topology/write.h: writes a topology as ibnetdiscover does, within what ibsim can read. */
#pragma once

#include "topology/topology.h"

#include <stdio.h>

/* A line of the files whose LIDs go past InfiniBand's. */
#define WIDE_LIDS_REMARK "# Omni-Path LIDs, which --first-lid brings back"

void topology_write(const struct topology *topology, FILE *out);
