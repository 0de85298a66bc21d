/* cli/commands/fault.c: adds, lists and removes the fault rules of a running fabric. */
#include "cli/output.h"
#include "fault/rule.h"

#include <errno.h>
#include <stdio.h>

static void print_added(json_t *fault)
{
	printf("added rule %lld: %s\n", output_number(fault, "id"), output_text(fault, "rule"));
}

static void print_list(json_t *result)
{
	size_t index;
	json_t *fault;

	printf("%-4s  %-7s  %10s  %10s  %10s  %s\n", "ID", "STATE", "SEED", "MATCHED", "FIRED",
	       "RULE");
	json_array_foreach(json_object_get(result, "rules"), index, fault)
		printf("%-4lld  %-7s  %10lld  %10lld  %10lld  %s\n", output_number(fault, "id"),
		       output_text(fault, "state"), output_number(fault, "seed"),
		       output_number(fault, "matched"), output_number(fault, "fired"),
		       output_text(fault, "rule"));
	json_array_foreach(json_object_get(result, "rules"), index, fault)
		if (json_object_get(fault, "shortfall"))
			printf("this machine cannot honour rule %lld: %s\n",
			       output_number(fault, "id"), output_text(fault, "shortfall"));
}

static void print_cleared(json_t *result)
{
	const size_t count = json_array_size(json_object_get(result, "rules"));

	printf("cleared %zu rule%s\n", count, count == 1 ? "" : "s");
}

static void print_deleted(json_t *fault)
{
	printf("removed rule %lld: %s\n", output_number(fault, "id"), output_text(fault, "rule"));
}

/* The rule may be one word or several. A bad one is refused whether or not a fabric runs. */
static json_t *read_rule(char *const *words, struct error *err)
{
	char text[2 * RULE_TEXT_MAX] = "";
	struct rule rule;

	for (size_t used = 0; *++words; used = strlen(text))
		(void)snprintf(text + used, sizeof(text) - used, " %s", *words);
	return rule_parse(text, &rule, err) ? NULL : json_pack("{ss}", "rule", rule.text);
}

static json_t *read_id(char *const *words, struct error *err)
{
	uint64_t id = 0;

	if (words[1] && !words[2] && value_parse_count(words[1], &id, NULL) == 0)
		return json_pack("{sI}", "id", (json_int_t)id);
	fail(err, EINVAL,
	     "`fault del` needs the ID of one rule, as in `verbfab fault del 2`; `verbfab fault "
	     "list` shows them");
	return NULL;
}

static json_t *read_nothing(char *const *words, struct error *err)
{
	if (!words[1])
		return json_object();
	fail(err, EINVAL,
	     "`fault %s` does not take \"%.100s\"; it acts on all rules, and `fault del ID` "
	     "removes one",
	     words[0], words[1]);
	return NULL;
}

static const struct subcommand {
	const char *name, *request;
	/* Makes the request from the words, of which the first is the subcommand. NULL on failure.
	 */
	json_t *(*read)(char *const *words, struct error *err);
	void (*print_text)(json_t *result);
} subcommands[] = {
	{ "add", "fault_add", read_rule, print_added },
	{ "del", "fault_del", read_id, print_deleted },
	{ "list", "fault_list", read_nothing, print_list },
	{ "clear", "fault_clear", read_nothing, print_cleared },
};

static int perform(const struct subcommand *subcommand, const struct arguments *arguments,
		   struct error *err)
{
	json_t *request = subcommand->read(arguments->operands, err);

	return request ? output_call(arguments, subcommand->request, request,
				     subcommand->print_text, err)
		       : -EINVAL;
}

static int fault(const struct arguments *arguments, struct error *err)
{
	const char *name = arguments->operands[0];

	if (!name)
		return fail(err, EINVAL, "`fault` needs add, del, list or clear, as in `%s`",
			    command_fault.example);
	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++)
		if (strcmp(name, subcommands[i].name) == 0)
			return perform(&subcommands[i], arguments, err);
	return fail(err, EINVAL, "`fault` cannot \"%.100s\"; give add, del, list or clear", name);
}

const struct command command_fault = {
	.name = "fault",
	.usage = "add RULE | del ID | list | clear [--fabric NAME] [--json]",
	.summary = "Break packets, links, work requests or calls, by rules.",
	.example = "verbfab fault add 'drop rate=2% node=a'",
	.options = (const struct command_option[]){ OPTION_FABRIC, OPTION_JSON, { 0 } },
	.operands = OPERANDS_WORDS,
	.run = fault,
};
