/* cli/program/inspect.h: tells, before a program starts, whether our library can get into it. */
#pragma once

#include "base/util.h"

#include <limits.h>

/* Finds the file that execvp would run, or else one of that name that it cannot run. */
bool inspect_locate(const char *name, char path[PATH_MAX]);

bool inspect_is_elf(const char *path);

/* Names the cause on stderr if the program, or a script's interpreter, is out of reach. */
void inspect_warn(const char *path);
