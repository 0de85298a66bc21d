/* cli/commands/fault.c: adds, lists and clears the fault rules of a running fabric. */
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
}

static void print_cleared(json_t *result)
{
	const size_t count = json_array_size(json_object_get(result, "rules"));

	printf("cleared %zu rule%s\n", count, count == 1 ? "" : "s");
}

static const struct subcommand {
	const char *name, *request;
	bool takes_rule;
	void (*print_text)(json_t *result);
} subcommands[] = {
	{ "add", "fault_add", true, print_added },
	{ "list", "fault_list", false, print_list },
	{ "clear", "fault_clear", false, print_cleared },
};

/* The rule may be one word or several. A bad one is refused whether or not a fabric runs. */
static int read_rule(char *const *words, struct rule *rule, struct error *err)
{
	char text[2 * RULE_TEXT_MAX] = "";

	for (size_t used = 0; *words; used = strlen(text))
		(void)snprintf(text + used, sizeof(text) - used, " %s", *words++);
	return rule_parse(text, rule, err);
}

static int perform(const struct subcommand *subcommand, const struct arguments *arguments,
		   struct error *err)
{
	char *const *words = arguments->operands + 1;
	struct rule rule = { .text = "" };

	if (subcommand->takes_rule && read_rule(words, &rule, err))
		return -EINVAL;
	if (!subcommand->takes_rule && *words)
		return fail(err, EINVAL,
			    "`fault %s` does not take \"%.100s\"; it acts on all rules",
			    subcommand->name, *words);
	return output_call(arguments, subcommand->request, json_pack("{ss}", "rule", rule.text),
			   subcommand->print_text, err);
}

static int fault(const struct arguments *arguments, struct error *err)
{
	const char *name = arguments->operands[0];

	if (!name)
		return fail(err, EINVAL, "`fault` needs add, list or clear, as in `%s`",
			    command_fault.example);
	for (size_t i = 0; i < ARRAY_SIZE(subcommands); i++)
		if (strcmp(name, subcommands[i].name) == 0)
			return perform(&subcommands[i], arguments, err);
	return fail(err, EINVAL, "`fault` cannot \"%.100s\"; give add, list or clear", name);
}

const struct command command_fault = {
	.name = "fault",
	.usage = "add RULE | list | clear [--fabric NAME] [--json]",
	.summary = "Break packets, links, work requests or calls, by rules.",
	.example = "verbfab fault add 'drop rate=2% node=a'",
	.options = (const struct command_option[]){ OPTION_FABRIC, OPTION_JSON, { 0 } },
	.operands = OPERANDS_WORDS,
	.run = fault,
};
