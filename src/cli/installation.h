/* cli/installation.h: finds verbfab's other files, relative to the command itself. */
#pragma once

#include "base/error.h"

#include <limits.h>

#define SERVICE_FILE "verbfab-service"
#define DEMO_FILE "verbfab-demo"
#define PRELOAD_FILE "libverbfab-preload.so"

int installation_find(const char *file, char path[PATH_MAX], struct error *err);
