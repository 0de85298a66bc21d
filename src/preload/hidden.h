/* preload/hidden.h: keeps our descriptors out of the program's way. Lock-free and signal-safe. */
#pragma once

#include <stdbool.h>

/* Takes `fd` over and returns its new number, close-on-exec. It stays where it is when no higher
 * number is free. A negative `fd` comes back as it is, with errno kept. */
int fd_hide(int fd);

/* Does nothing to a descriptor that is not hidden. */
void fd_close_hidden(int fd);

bool fd_is_hidden(int fd);

/* The lowest hidden descriptor that is at least `from`, or -1. */
int fd_next_hidden(int from);
