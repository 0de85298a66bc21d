/* cli/commands/gid.c: lists, adds and deletes the GIDs of a node in a running fabric. */
#include "cli/output.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static void print_text(json_t *result)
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
		return output_call(arguments, "gid", request, print_text, err);
	json_decref(request);
	return status;
}

const struct command command_gid = {
	.name = "gid",
	.usage = "add | del | list [ADDRESS] [KEY=VALUE...] [--node NAME] [--fabric NAME] [--json]",
	.summary =
		"List a node's GIDs, or add or delete one, by device, port, index, type and vlan.",
	.example = "verbfab gid add 10.0.0.5 vlan=100 --node a",
	.takes = TAKES_FABRIC | TAKES_NODE | TAKES_JSON | TAKES_WORDS,
	.run = run_gid,
};
