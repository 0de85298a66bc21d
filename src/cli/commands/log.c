/* cli/commands/log.c: prints a fabric's recent explanations. */
#include "cli/format.h"
#include "cli/output.h"

#include <stdio.h>

static void print_entry(const json_t *entry)
{
	char time[FORMAT_BYTES];

	printf("%s %s:", format_time_of_day(time, output_real(entry, "time")),
	       output_text(entry, "kind"));
	if (json_is_string(json_object_get(entry, "node")))
		printf(" node %s %s:", output_text(entry, "node"), output_text(entry, "device"));
	if (output_number(entry, "pid"))
		printf(" pid %lld:", output_number(entry, "pid"));
	if (output_number(entry, "qpn"))
		printf(" QP %lld:", output_number(entry, "qpn"));
	printf(" %s\n", output_text(entry, "text"));
}

static void print_text(json_t *result)
{
	size_t index;
	json_t *entry;

	if (output_number(result, "lost"))
		log_warning("the log has dropped %lld older entries",
			    output_number(result, "lost"));
	json_array_foreach(json_object_get(result, "entries"), index, entry)
		print_entry(entry);
}

static int show_log(const struct arguments *arguments, struct error *err)
{
	return output_call(arguments, "log", NULL, print_text, err);
}

const struct command command_log = {
	.name = "log",
	.usage = "[--fabric NAME] [--json]",
	.summary = "Show a fabric's recent errors, warnings and faults, with their causes.",
	.example = "verbfab log --fabric lab",
	.takes = TAKES_FABRIC | TAKES_JSON,
	.run = show_log,
};
