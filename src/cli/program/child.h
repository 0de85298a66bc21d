/* cli/program/child.h: runs a program as a child, and stands in for it towards our own parent. */
#pragma once

#include "base/error.h"

/* Passes on signals until the program ends, and gives its wait status. Signals stay blocked
 * afterwards, so that the caller can tidy up. `path` is NULL if no file was found. */
int child_run(char **words, const char *path, int *ending, struct error *err);

/* Dies of the signal that ended the child, or else returns its exit status. */
int child_mirror_ending(int ending);
