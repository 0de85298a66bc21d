/* cli/commands/topo.c: checks or draws a topology, and writes that of a running fabric. */
#include "cli/connection.h"
#include "cli/draw/command.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "service/values.h"
#include "topology/topology.h"

#include <errno.h>
#include <stdio.h>

#define PROBLEMS_SHOWN 100

struct problems {
	struct warnings warnings;
	json_t *list;
};

static void note_problem(struct warnings *warnings, const char *text)
{
	log_warning("warning: %s", text);
	json_array_append_new(container_of(warnings, struct problems, warnings)->list,
			      describe_text(text));
}

static void print_count(const json_t *result, const char *key, const char *one, const char *many,
			const char *end)
{
	const long long count = output_number(result, key);

	printf("%lld %s%s", count, count == 1 ? one : many, end);
}

static void print_counts(json_t *result)
{
	print_count(result, "switches", "switch", "switches", ", ");
	print_count(result, "adapters", "adapter", "adapters", ", ");
	print_count(result, "routers", "router", "routers", ", ");
	print_count(result, "links", "link", "links", "; ");
	print_count(result, "problem_count", "problem", "problems", "\n");
}

static int check(const struct arguments *arguments, struct error *err)
{
	char *const *words = arguments->operands + 1;

	if (!words[0] || words[1])
		return fail(err, EINVAL, "`topo check` takes one file or shape, as in `%s`",
			    command_topo.example);

	progress_stage("checking the topology");

	struct problems problems = { { note_problem, .limit = PROBLEMS_SHOWN }, json_array() };
	struct topology topology;
	int status = topology_load(&topology, words[0], &problems.warnings, err);

	if (status == 0)
		status = topology_check(&topology, &problems.warnings, err);
	if (problems.warnings.count > PROBLEMS_SHOWN)
		log_warning("warning: %u more problems are not shown",
			    problems.warnings.count - PROBLEMS_SHOWN);

	const struct topology_counts counts = topology_count(&topology);

	if (status == 0)
		output_print(arguments,
			     json_pack("{si si si si si sO}", "switches", counts.switches,
				       "adapters", counts.adapters, "routers", counts.routers,
				       "links", counts.links, "problem_count",
				       problems.warnings.count, "problems", problems.list),
			     print_counts);
	json_decref(problems.list);
	topology_destroy(&topology);
	return status;
}

static void print_file(json_t *result)
{
	fputs(output_text(result, "text"), stdout);
}

static int dump(const struct arguments *arguments, struct error *err)
{
	json_t *result;

	if (arguments->operands[1])
		return fail(err, EINVAL,
			    "`topo dump` does not take \"%.100s\"; it prints the running fabric, "
			    "so save it with `> FILE`",
			    arguments->operands[1]);

	const int status = connection_query(
		arguments, arguments->wants_json ? "topology_nodes" : "topology_text", NULL,
		&result, err);

	if (status == 0)
		output_print_as_is(arguments, result, print_file);
	return status;
}

static int topo(const struct arguments *arguments, struct error *err)
{
	const char *name = arguments->operands[0];

	if (!name)
		return fail(err, EINVAL, "`topo` needs check, draw or dump, as in `%s`",
			    command_topo.example);
	if (strcmp(name, "draw") == 0)
		return draw_topology(arguments, err);
	if (arguments->format)
		return fail(err, EINVAL, "only `topo draw` takes --format; leave it out");
	if (strcmp(name, "check") == 0)
		return check(arguments, err);
	if (strcmp(name, "dump") == 0)
		return dump(arguments, err);
	return fail(err, EINVAL, "`topo` cannot \"%.100s\"; give check, draw or dump", name);
}

const struct command command_topo = {
	.name = "topo",
	.usage = "check FILE|SHAPE | draw [FILE|SHAPE] | dump [--fabric NAME] [--json]",
	.summary = "Check or draw a topology, or write the running fabric's as a file.",
	.example = "verbfab topo check fat-tree:8,2",
	.takes = TAKES_FABRIC | TAKES_JSON | TAKES_WORDS | TAKES_FORMAT,
	.run = topo,
};
