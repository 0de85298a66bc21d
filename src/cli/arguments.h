/* cli/arguments.h: parses the options of a command, and lists them for its help. */
#pragma once

#include "base/error.h"
#include "cli/command.h"

#include <limits.h>

/* Names the value of --topology so that the service finds it too. */

/* `words` follow the command's name and end with NULL. Release the result on failure too. */
int arguments_parse(const struct command *command, char **words, struct arguments *arguments,
		    struct error *err);
void arguments_release(struct arguments *arguments);

/* Reads a duration as a fault rule has it, or a bare number of seconds. Returns 0 or -EINVAL. */
int arguments_read_time(const char *option, const char *text, uint64_t *time_ns, struct error *err);

/* Prints the options that these TAKES_* bits allow. */
void arguments_print_options(uint32_t takes);

/* Appends each rule of the file to the fabric options, as a --fault. */
int rules_read_file(const char *path, json_t *options, struct error *err);
