/* cli/progress.h: one line on stderr that says what slow work is doing.
 * It appears after a second, and only on a terminal. A thread draws it, so the work need not pause.
 * Warnings erase it. End it before printing anything else, or running a program on that terminal.
 */
#pragma once

#include "base/util.h"

/* Starts the line, or gives it a new text and no count. */
void progress_stage(const char *format, ...) PRINTF_LIKE(1, 2);
/* Adds a percentage. From then on the line is drawn only after the count has moved, so that it
 * leaves alone a pager that has stopped reading. Cheap enough for an inner loop. */
void progress_count(uint64_t done, uint64_t total);
bool progress_is_running(void);

/* Makes way for a message. The line comes back later. */
void progress_erase(void);
void progress_end(void);
