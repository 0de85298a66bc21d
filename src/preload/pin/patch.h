/* preload/pin/patch.h: turns libc's own entry points for memory calls into jumps to ours.
 * An interposer would miss the calls that libc makes itself, as in free, and those of libraries
 * that look up libc's function. One that patches the same entry points, as UCX and libfabric do,
 * replaces our jump and then calls `syscall`, which we patch too. */
#pragma once

#include <stdbool.h>

/* Patches what is not yet patched: call it before each registration, since hooks may have come.
 * Returns whether we see the program's memory calls. */
bool libc_patch(void);
