/* cli/draw/command.h: `verbfab topo draw`. */
#pragma once

#include "cli/command.h"

int draw_topology(const struct arguments *arguments, struct error *err);
