/* fuzz/commands.h: runs a command of verbfab in this process, on files that hold the input. */
#pragma once

#include <stddef.h>

/* Changes to a new folder under TMPDIR. */
void commands_set_up(void);

void commands_write(const char *name, const void *data, size_t size);
/* Writes what precedes the first form feed to one file, and the rest to the other. */
void commands_write_pair(const char *first, const char *second, const void *data, size_t size);

/* `line` has words with spaces between. Returns the exit status or -errno. With --json, any output
 * must be valid JSON. */
int commands_run(const char *line);
