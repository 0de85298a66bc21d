/* cli/top/screen.h: borrows the terminal, and gives it back however the process stops or ends. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>

/* Whether the output is a terminal that can be redrawn. */
bool screen_is_possible(void);
/* Wait with `waiting_mask`: a signal then interrupts the wait when the screen needs drawing.
 * Returns the descriptor that keys come from, or -1. */
int screen_open(sigset_t *waiting_mask);
void screen_close(void);

/* Neither is 0. */
void screen_size(size_t *columns, size_t *lines);
