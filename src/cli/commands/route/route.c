/* cli/commands/route/route.c: routes a topology without a fabric, or reads tables, and checks them.
 */
#include "cli/commands/route/route.h"

#include "cli/commands/route/failures.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "routing/routing.h"
#include "topology/topology.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define EXIT_BAD_ROUTES 3
#define PERMUTATION_SEED 1

static int run_engine(struct study *study, struct error *err)
{
	const struct engine *engine = engine_find(arguments_value(study->arguments, "engine"), err);
	int status = engine ? lids_assign(&study->topology, 0, err) : -EINVAL;

	if (status)
		return status;

	const uint64_t start_ns = clock_now_ns();

	status = routing_init(&study->routing, &study->topology, engine, err);
	if (status == 0)
		json_object_update_new(study->report,
				       json_pack("{ss sf}", "engine", study->routing.engine->name,
						 "engine_ms", ms_since(start_ns)));
	return status;
}

static int read_tables(struct study *study, struct error *err)
{
	const json_t *given = arguments_values(study->arguments, "tables");
	const size_t count = json_array_size(given);
	const char **paths = calloc(count, sizeof(*paths));

	if (!paths)
		return routing_out_of_memory(err);
	for (size_t i = 0; i < count; i++)
		paths[i] = json_string_value(json_array_get(given, i));

	const int status = dumps_read(paths, count, &study->topology, &study->routing.routes,
				      &study->lanes, err);

	free(paths);
	return status;
}

static int make_tables(struct study *study, struct error *err)
{
	const struct arguments *arguments = study->arguments;
	const char *tables = arguments_value(arguments, "tables");
	int status = 0;

	progress_stage("reading the topology");
	if (arguments->operands[0])
		status = command_load_topology(&study->topology, arguments->operands[0], err);
	progress_stage(tables ? "reading the tables" : "routing");
	if (status == 0)
		status = tables ? read_tables(study, err) : run_engine(study, err);
	if (status == 0)
		status = job_begin(study, err);
	if (status || !arguments_values(arguments, "without"))
		return status;
	return without_apply(study, err);
}

int route_judge(json_t *findings, const struct study *study, const struct routes *routes,
		struct error *err)
{
	const struct topology *topology = &study->topology;
	struct route_check check;
	struct route_congestion congestion;
	int status = 0;

	if (route_check_run(&check, topology, routes) ||
	    lanes_judge(findings, &check, study, routes) ||
	    route_congestion(&congestion, topology, routes, PERMUTATION_SEED) ||
	    json_object_set_new(findings, "cut_off", cut_off_list(topology))) {
		status = routing_out_of_memory(err);
	} else {
		json_object_set_new(findings, "switches", json_integer(routes->switch_count));
		route_report_add_check(findings, topology, &check, &congestion);
	}
	route_check_release(&check);
	return status;
}

static int judge(struct study *study, struct error *err)
{
	progress_stage("checking the routes");

	int status = route_judge(study->report, study, &study->routing.routes, err);

	if (status == 0 && arguments_values(study->arguments, "each-failure"))
		status = each_failure_add(study, err);
	if (status)
		return status;
	output_print(study->arguments, json_incref(study->report), route_report_print);
	return json_is_true(json_object_get(study->report, "passed")) ? 0 : EXIT_BAD_ROUTES;
}

static int route(const struct arguments *arguments, struct error *err)
{
	const char *engine = arguments_value(arguments, "engine");
	const char *dump = arguments_value(arguments, "dump");
	const char *tables = arguments_value(arguments, "tables");

	if (arguments->operands[0] ? arguments->operands[1] != NULL : !tables)
		return fail(err, EINVAL, "`route` takes one file or shape, as in `%s`",
			    command_route.example);
	if (tables && (engine || dump))
		return fail(err, EINVAL, "--tables checks tables as they are; leave out --%s",
			    engine ? "engine" : "dump");
	if (tables && arguments_values(arguments, "each-failure"))
		return fail(err, EINVAL,
			    "--each-failure repairs tables as the built-in manager does, so it "
			    "needs its own; give the topology without --tables");

	struct study study = { .arguments = arguments, .picture.fd = -1, .report = json_object() };
	int status = lanes_read_option(&study, err) ?: make_tables(&study, err);

	if (status == 0 && dump) {
		progress_stage("writing the tables");
		status = dump_write(dump, &study.topology, &study.routing, err);
	}
	if (status == 0)
		status = job_measure(&study, err);
	if (status == 0)
		status = judge(&study, err);
	json_decref(study.report);
	report_file_close(&study.picture);
	free(study.whole_ports);
	traffic_destroy(&study.traffic);
	dumped_lanes_destroy(&study.lanes);
	routing_destroy(&study.routing);
	topology_destroy(&study.topology);
	return status;
}

static const struct command_option route_options[] = {
	OPTION_ENGINE,
	{ "without", "NODE[:PORT]", .help = "let these fail; also a chassis, pattern or list" },
	{ "each-failure", .help = "rank all single failures, the worst first" },
	{ "dump", "DIR", .help = "write the tables there, in OpenSM's files" },
	{ "tables", "DIR|FILE", .help = "check a dump of OpenSM, ibdiagnet or dump_fts" },
	{ "lanes", "N", .help = "let routes spread over so many virtual lanes" },
	{ "traffic", "FILE|PATTERN", .help = "load the links, as with all-to-all:node[01-04]" },
	{ "picture", "FILE", .help = "draw that load as SVG" },
	OPTION_JSON,
	{ 0 },
};

const struct command command_route = {
	.name = "route",
	.usage = "FILE|SHAPE [--engine NAME] [--without NODE[:PORT]]... [--each-failure] "
		 "[--dump DIR] [--tables DIR|FILE]... [--lanes N] "
		 "[--traffic FILE|PATTERN [--picture FILE]] [--json]",
	.summary = "Route a topology offline, and check the tables.",
	.example = "verbfab route fat-tree:8,2",
	.options = route_options,
	.operands = OPERANDS_WORDS,
	.run = route,
};
