/* cli/commands/link.c: pulls cables out of a running fabric, and puts them back. */
#include "cli/output.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static void print_end(const json_t *end)
{
	printf("%s:%lld is %s (%s)", output_text(end, "node"), output_number(end, "port"),
	       output_text(end, "state"), output_text(end, "physical_state"));
}

static void print_text(json_t *result)
{
	size_t index;
	json_t *link;

	json_array_foreach(json_object_get(result, "links"), index, link) {
		const json_t *peer = json_object_get(link, "peer");

		print_end(link);
		if (peer) {
			printf(", and its peer ");
			print_end(peer);
		}
		putchar('\n');
	}
}

static int set_link(const struct arguments *arguments, struct error *err)
{
	char *const *words = arguments->operands;
	const bool up = words[0] && strcmp(words[0], "up") == 0;

	if (!words[0] || (!up && strcmp(words[0], "down") != 0) || !words[1] || words[2])
		return fail(err, EINVAL, "`link` needs up or down, and one NODE[:PORT], as in `%s`",
			    command_link.example);

	json_t *request = json_pack("{ss sb}", "port", words[1], "up", up);

	if (!request)
		return fail(err, EINVAL, "the node's name is not UTF-8; give its GUID");
	return output_call(arguments, "link", request, print_text, err);
}

const struct command command_link = {
	.name = "link",
	.usage = "up | down NODE[:PORT] [--fabric NAME] [--json]",
	.summary = "Pull a port's cable, or all of a node's, or put them back.",
	.example = "verbfab link down a:1",
	.takes = TAKES_FABRIC | TAKES_JSON | TAKES_WORDS,
	.run = set_link,
};
