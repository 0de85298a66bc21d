/* base/spelling.h: how near a typed word is to a name, for saying what a user may have meant. */
#pragma once

#include <stddef.h>

/* Levenshtein's distance, in either case, over the first 64 bytes of each. */
size_t edit_distance(const char *typed, const char *name);
