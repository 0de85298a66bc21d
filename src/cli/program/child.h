/* cli/program/child.h: runs a program as a child, and stands in for it towards our own parent. */
#pragma once

#include "base/error.h"

/* Passes on signals until the program ends, and gives its wait status. Signals stay blocked
 * afterwards, so that the caller can tidy up. `exists` tells whether the file was found. */
int child_run(char **words, bool exists, int *ending, struct error *err);

/* Dies of the signal that ended the child, or else returns its exit status. */
int child_mirror_ending(int ending);
