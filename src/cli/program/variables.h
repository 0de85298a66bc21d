/* cli/program/variables.h: sets the environment that puts a program on a fabric. */
#pragma once

#include "base/error.h"

/* Changes this process's environment, for its children to inherit. */
int variables_set(const char *directory, uint32_t node_index, struct error *err);
