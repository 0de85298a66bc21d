/* cli/commands/ports.c: `link`, `gid` and `counter`, which change the ports of a running fabric. */
#include "cli/output.h"
#include "client/control_values.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void print_end(const json_t *end)
{
	printf("%s:%lld is %s (%s)", output_text(end, "node"), output_number(end, "port"),
	       output_text(end, "state"), output_text(end, "physical_state"));
}

static void print_links(json_t *result)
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
	return output_call(arguments, "link", request, print_links, err);
}

const struct command command_link = {
	.name = "link",
	.usage = "up | down NODE[:PORT] [--fabric NAME] [--json]",
	.summary = "Pull a port's cable, or all of a node's, or put them back.",
	.example = "verbfab link down a:1",
	.options = (const struct command_option[]){ OPTION_FABRIC, OPTION_JSON, { 0 } },
	.operands = OPERANDS_WORDS,
	.run = set_link,
};

static void print_gids(json_t *result)
{
	size_t index;
	json_t *entry;

	printf("%-10s %4s %5s  %-39s %-4s %s\n", "DEVICE", "PORT", "INDEX", "GID", "TYPE",
	       "INTERFACE");
	json_array_foreach(json_object_get(result, "gids"), index, entry)
		printf("%-10s %4lld %5lld  %-39s %-4s %s\n", output_text(entry, "device"),
		       output_number(entry, "port"), output_number(entry, "index"),
		       output_text(entry, "gid"), output_text(entry, "type"),
		       output_text(entry, "interface"));
}

static int put(json_t *request, const char *key, const char *text, struct error *err)
{
	if (json_object_get(request, key) || json_object_set_new(request, key, json_string(text)))
		return fail(err, EINVAL, "`gid` takes one %s, in UTF-8, as in `%s`", key,
			    command_gid.example);
	return 0;
}

static int put_word(json_t *request, const char *word, struct error *err)
{
	static const char *const keys[] = { "device", "port", "index", "type", "vlan", NULL };
	const size_t length = strcspn(word, "=");

	if (!word[length])
		return put(request, "address", word, err);
	for (const char *const *key = keys; *key; key++)
		if (strlen(*key) == length && strncmp(word, *key, length) == 0)
			return put(request, *key, word + length + 1, err);
	return fail(err, EINVAL, "`gid` knows no \"%.40s\"; give device, port, index, type or vlan",
		    word);
}

static int run_gid(const struct arguments *arguments, struct error *err)
{
	const char *action = arguments->operands[0] ?: "";

	if (strcmp(action, "add") != 0 && strcmp(action, "del") != 0 && strcmp(action, "list") != 0)
		return fail(err, EINVAL, "`gid` needs add, del or list, as in `%s`",
			    command_gid.example);

	json_t *request = json_pack("{ss}", "action", action);
	int status = arguments->node ? put(request, "node", arguments->node, err) : 0;

	for (char *const *word = arguments->operands + 1; *word && !status; word++)
		status = put_word(request, *word, err);
	if (!status)
		return output_call(arguments, "gid", request, print_gids, err);
	json_decref(request);
	return status;
}

const struct command command_gid = {
	.name = "gid",
	.usage = "add | del | list [ADDRESS] [KEY=VALUE...] [--node NAME] [--fabric NAME] [--json]",
	.summary =
		"List a node's GIDs, or add or delete one, by device, port, index, type and vlan.",
	.example = "verbfab gid add 10.0.0.5 vlan=100 --node a",
	.options =
		(const struct command_option[]){ OPTION_FABRIC, OPTION_NODE, OPTION_JSON, { 0 } },
	.operands = OPERANDS_WORDS,
	.run = run_gid,
};

static void print_counter(json_t *result)
{
	printf("%s of %s:%lld is %lld (was %lld)\n", output_text(result, "counter"),
	       output_text(result, "node"), output_number(result, "port"),
	       output_number(result, "value"), output_number(result, "previous"));
}

static int read_value(const char *text, json_int_t *value, struct error *err)
{
	const bool is_hex = text[0] == '0' && tolower((unsigned char)text[1]) == 'x';
	char *end;

	*value = strtoll(text, &end, is_hex ? 16 : 10);
	if (!isdigit((unsigned char)text[0]) || *end || *value > COUNTER_VALUE_MAX)
		return fail(err, EINVAL,
			    "\"%.100s\" is no value for a counter; give a whole number from 0 to "
			    "%" PRId64,
			    text, COUNTER_VALUE_MAX);
	return 0;
}

static int set_counter(const struct arguments *arguments, struct error *err)
{
	char *const *words = arguments->operands;
	json_int_t value;

	if (!words[0] || strcmp(words[0], "set") != 0 || !words[1] || !words[2] || !words[3] ||
	    words[4])
		return fail(err, EINVAL,
			    "`counter` needs set, NODE:PORT, a name and a value, as in `%s`",
			    command_counter.example);
	if (read_value(words[3], &value, err))
		return -EINVAL;

	json_t *request =
		json_pack("{ss ss sI}", "port", words[1], "counter", words[2], "value", value);

	if (!request)
		return fail(err, EINVAL,
			    "a name is not UTF-8; give the node's GUID, and the counter's name in "
			    "ASCII");
	return output_call(arguments, "counter_set", request, print_counter, err);
}

const struct command command_counter = {
	.name = "counter",
	.usage = "set NODE:PORT NAME VALUE [--fabric NAME] [--json]",
	.summary = "Set one of a port's counters, to test monitoring.",
	.example = "verbfab counter set a:1 PortXmitWait 5000",
	.options = (const struct command_option[]){ OPTION_FABRIC, OPTION_JSON, { 0 } },
	.operands = OPERANDS_WORDS,
	.run = set_counter,
};
