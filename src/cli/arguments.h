/* cli/arguments.h: parses the options of a command, and lists them for its help. */
#pragma once

#include "cli/command.h"

/* `words` follow the command's name and end with NULL. Release the result on failure too. */
int arguments_parse(const struct command *command, char **words, struct arguments *arguments,
		    struct error *err);
void arguments_release(struct arguments *arguments);

/* Reads a duration as a fault rule has it, or a bare number of seconds. Returns 0 or -EINVAL. */
int arguments_read_time(const char *option, const char *text, uint64_t *time_ns, struct error *err);

/* Prints the options that these TAKES_* bits allow. */
void arguments_print_options(uint32_t takes);
