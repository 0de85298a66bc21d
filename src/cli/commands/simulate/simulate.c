/* cli/commands/simulate/simulate.c: runs a job's traffic through a network with time in it. */
#include "cli/commands/simulate/simulate.h"

#include "cli/progress.h"
#include "cli/report_file.h"
#include "client/options.h"

#include <signal.h>
#include <stdlib.h>

#define EXIT_UNFINISHED 3
#define PROGRESS_STEPS 1000000
#define PROGRESS_INTERVAL_NS (200 * NS_PER_MS)
/* So many digits show picoseconds for the first quarter of an hour. */
#define JSON_DIGITS JSON_REAL_PRECISION(15)

static volatile sig_atomic_t interruption;

static void note_signal(int number)
{
	interruption = number;
}

/* A second signal ends the command at once. */
static void catch_signal(int number)
{
	const struct sigaction action = { .sa_handler = note_signal,
					  .sa_flags = (int)(SA_RESETHAND | SA_RESTART) };
	struct sigaction old;

	if (sigaction(number, NULL, &old) == 0 && old.sa_handler != SIG_IGN)
		sigaction(number, &action, NULL);
}

static int run(struct simulation *simulation, struct error *err)
{
	uint64_t shown_ns = clock_tick_ns();
	int status;

	catch_signal(SIGINT);
	catch_signal(SIGTERM);
	progress_stage("simulating %u flows", simulation_results(simulation)->traffic->flow_count);
	while ((status = simulation_advance(simulation, err)) > 0) {
		if (interruption)
			simulation_stop(simulation);
		if (clock_tick_ns() - shown_ns < PROGRESS_INTERVAL_NS)
			continue;
		shown_ns = clock_tick_ns();
		progress_count((uint64_t)(simulation_progress(simulation) * PROGRESS_STEPS),
			       PROGRESS_STEPS);
	}
	return status;
}

/* The flows come last, one on each line. */
static void print_json(const struct simulation_results *results, const json_t *summary)
{
	char *text = json_dumps(summary, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_DIGITS);

	progress_end();
	printf("%.*s,\n  \"flows\": [", (int)(strlen(text) - strlen("\n}")), text);
	free(text);
	for (uint32_t i = 0; i < results->traffic->flow_count && !ferror(stdout); i++) {
		json_t *flow = summary_describe_flow(results, i);

		(void)fputs(i ? ",\n    " : "\n    ", stdout);
		json_dumpf(flow, stdout, JSON_ENSURE_ASCII | JSON_DIGITS);
		json_decref(flow);
	}
	puts("\n  ]\n}");
}

static int present(const struct arguments *arguments, const struct simulation_results *results,
		   struct error *err)
{
	json_t *summary = summary_describe(results);

	if (!summary)
		return fail(err, ENOMEM, "out of memory for the results");

	const bool has_passed = json_is_true(json_object_get(summary, "passed"));

	if (arguments->wants_json)
		print_json(results, summary);
	else
		output_print(arguments, json_incref(summary), summary_print);
	json_decref(summary);
	if (results->end == SIMULATION_STOPPED)
		return EXIT_SIGNAL_BASE + interruption;
	return has_passed ? 0 : EXIT_UNFINISHED;
}

static int check_options(const struct arguments *arguments, struct fabric_options *options,
			 struct error *err)
{
	if (fabric_options_apply(options, arguments->fabric_options, err))
		return -EINVAL;
	if (!options->topology[0] || !arguments_value(arguments, "traffic"))
		return fail(err, EINVAL, "`simulate` needs --%s, as in `%s`",
			    options->topology[0] ? "traffic" : "topology",
			    command_simulate.example);
	if (fabric_options_check_new(options, err))
		return -EINVAL;
	if (!arguments_values(arguments, "tables"))
		return 0;
	if (!fabric_options_use_builtin_manager(options))
		return fail(
			err, EINVAL,
			"--tables routes by LID, which Ethernet does not; give --link-layer ib, "
			"or leave it out");
	if (options->engine || options->forwarding != FORWARDING_LINEAR ||
	    options->manager_texts[POLICY_ADAPTIVE_ROUTING][0])
		return fail(err, EINVAL,
			    "--tables routes by the tables as they are; leave out --%s",
			    options->engine	  ? "engine"
			    : options->forwarding ? "forwarding"
						  : "adaptive-routing");
	return 0;
}

/* `texts` has room for the tables and the rules. */
static struct simulation_plan make_plan(const struct arguments *arguments,
					const struct fabric_options *options, const char **texts)
{
	const json_t *tables = arguments_values(arguments, "tables");
	const char **rules = texts + json_array_size(tables);
	struct simulation_plan plan = { .options = options,
					.has_manager = fabric_options_use_builtin_manager(options),
					.traffic = arguments_value(arguments, "traffic"),
					.tables = texts,
					.table_count = json_array_size(tables),
					.rules = rules,
					.is_recorded = arguments_value(arguments, "report") };

	for (size_t i = 0; i < plan.table_count; i++)
		texts[i] = json_string_value(json_array_get(tables, i));
	for (size_t i = 0; i < json_array_size(arguments->fabric_options); i++) {
		rules[plan.rule_count] =
			fabric_option_text(arguments->fabric_options, i, FAULT_OPTION);
		plan.rule_count += rules[plan.rule_count] != NULL;
	}
	return plan;
}

static int simulate(const struct arguments *arguments, struct error *err)
{
	struct fabric_options options = { .network.is_timed = true };
	struct simulation *simulation = NULL;

	if (check_options(arguments, &options, err))
		return -EINVAL;

	const char **texts = calloc(json_array_size(arguments_values(arguments, "tables")) +
					    json_array_size(arguments->fabric_options),
				    sizeof(*texts));

	if (!texts)
		return fail(err, ENOMEM, "out of memory for the options");

	const struct simulation_plan plan = make_plan(arguments, &options, texts);
	struct report_file report;
	int status = report_file_open(&report, arguments_value(arguments, "report"), err);

	progress_stage("bringing the fabric up");
	if (status == 0)
		status = simulation_create(&simulation, &plan, err) ?: run(simulation, err);
	if (status == 0 && report.path) {
		progress_stage("making the report");
		status = report_file_save(&report, page_print,
					  (void *)simulation_results(simulation), err);
	}
	report_file_close(&report);
	if (status == 0)
		status = present(arguments, simulation_results(simulation), err);
	simulation_destroy(simulation);
	free(texts);
	return status;
}

static const struct command_option simulate_options[] = {
	{ "traffic", "FILE|PATTERN", .help = "the flows, as in 'incast:node[01-08] size=4M'" },
	{ "tables", "DIR|FILE", .help = "route by a dump of OpenSM, ibdiagnet or dump_fts" },
	OPTION_FAULTS,
	{ "report", "FILE", .help = "write an HTML page with plots of rates and queues" },
	OPTION_JSON,
	{ 0 },
};

const struct command command_simulate = {
	.name = "simulate",
	.usage = "--topology FILE|SHAPE --traffic FILE|PATTERN [--tables DIR|FILE]... "
		 "[--faults FILE] [--report FILE] [--json] [FABRIC OPTIONS]",
	.summary = "Time a job's flows on a network, packet by packet, without programs.",
	.example = "verbfab simulate --topology fat-tree:8,2 --traffic incast",
	.options = simulate_options,
	.fabric_options = FABRIC_OPTIONS_SIMULATED,
	.run = simulate,
};
