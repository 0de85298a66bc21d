/* cli/program/shell_line.h: quotes a command, so that a user can paste it into a shell. */
#pragma once

#include <jansson.h>

/* Takes over `words`, a list of strings of any bytes. NULL without memory. */
json_t *shell_line(json_t *words);
