/* cli/route/subnet_list.h: reads and writes OpenSM's list of links, opensm-subnet.lst. */
#pragma once

#include "topology/topology.h"

#include <stdio.h>

#define SUBNET_LIST_FILE "opensm-subnet.lst"

void subnet_list_write(FILE *file, const struct topology *topology);

/* Fills an empty topology. The list has no LMC. Returns 0 or -errno. */
int subnet_list_read(struct topology *topology, const char *path, struct error *err);
