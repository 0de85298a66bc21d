/* cli/topology_source.h: names the value of --topology so that the service finds it too. */
#pragma once

#include "base/error.h"

#include <limits.h>

/* A shape stays as it is, and a file gets its absolute path. Returns 0 or -errno. */
int topology_source_resolve(const char *given, char source[PATH_MAX], struct error *err);
/* The same for an option that always names a file. */
int file_source_resolve(const char *given, char source[PATH_MAX], struct error *err);
