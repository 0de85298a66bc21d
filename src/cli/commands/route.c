/* cli/commands/route.c: routes a topology without a fabric, or reads tables, and checks them. */
#include "base/clock.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "cli/route/dump.h"
#include "cli/route/failure.h"
#include "cli/route/report.h"
#include "cli/route/tables.h"
#include "routing/routing.h"
#include "topology/topology.h"

#include <errno.h>
#include <stdlib.h>

#define EXIT_BAD_ROUTES 3
#define PERMUTATION_SEED 1
#define WARNINGS_SHOWN 10

struct study {
	const struct arguments *arguments;
	struct topology topology;
	struct routing routing; /* with --tables, only its `routes` */
	json_t *report;
};

static double ms_since(uint64_t start_ns)
{
	return (double)(clock_now_ns() - start_ns) / NS_PER_MS;
}

static void print_warning(UNUSED struct warnings *warnings, const char *text)
{
	log_warning("warning: %s", text);
}

static json_t *describe_changes(const struct routes *before, const struct routes *after,
				const struct route_changes *changes)
{
	json_int_t entries = 0, switches = 0;

	for (uint32_t s = 0; s < after->switch_count; s++) {
		const json_int_t entries_so_far = entries;

		for (uint32_t block = 0; block < changes->blocks_per_switch; block++) {
			const uint32_t first = after->first_lid + block * ROUTE_BLOCK_LIDS;

			if (!route_block_changed(changes, s, block))
				continue;
			for (uint32_t lid = first; lid < first + ROUTE_BLOCK_LIDS; lid++)
				entries +=
					routes_port(before, s, lid) != routes_port(after, s, lid);
		}
		switches += entries > entries_so_far;
	}
	return json_pack("{sI si sI sb}", "entries", entries, "blocks", changes->block_count,
			 "switches", switches, "rerouted", changes->rerouted);
}

static int repair(struct study *study, struct error *err)
{
	struct routes before = study->routing.routes; /* only for routes_port */
	const size_t bytes = (size_t)before.switch_count * before.lid_count;
	struct route_changes changes;

	before.ports = malloc(bytes + 1);
	if (!before.ports)
		return routing_out_of_memory(err);
	memcpy(before.ports, study->routing.routes.ports, bytes);

	const uint64_t start_ns = clock_now_ns();
	const int status = routing_repair(&study->routing, &study->topology, &changes, err);
	const double ms = ms_since(start_ns);

	if (status == 0) {
		json_t *facts = describe_changes(&before, &study->routing.routes, &changes);

		json_object_set_new(facts, "ms", json_real(ms));
		json_object_set_new(study->report, "repair", facts);
		route_changes_destroy(&changes);
	}
	free(before.ports);
	return status;
}

static int run_engine(struct study *study, struct error *err)
{
	const struct engine *engine = engine_find(study->arguments->engine, err);

	if (!engine || lids_assign(&study->topology, 0, err))
		return -err->code;

	const uint64_t start_ns = clock_now_ns();
	const int status = routing_init(&study->routing, &study->topology, engine, err);

	if (status == 0)
		json_object_update_new(study->report,
				       json_pack("{ss sf}", "engine", study->routing.engine->name,
						 "engine_ms", ms_since(start_ns)));
	return status;
}

static int make_tables(struct study *study, struct error *err)
{
	const struct arguments *arguments = study->arguments;
	struct warnings warnings = { print_warning, .limit = WARNINGS_SHOWN };
	int status = 0;

	progress_stage("reading the topology");
	if (arguments->operands[0])
		status = topology_load(&study->topology, arguments->operands[0], &warnings, err);
	progress_stage(arguments->tables ? "reading the tables" : "routing");
	if (status == 0)
		status = arguments->tables ? tables_read(arguments->tables, &study->topology,
							 &study->routing.routes, err)
					   : run_engine(study, err);
	if (status || !arguments->without)
		return status;
	progress_stage("repairing the routes");
	status = failure_apply(&study->topology, arguments->without, err);
	return status || arguments->tables ? status : repair(study, err);
}

static int judge(struct study *study, struct error *err)
{
	const struct topology *topology = &study->topology;
	const struct routes *routes = &study->routing.routes;
	struct route_check check;
	struct congestion congestion;
	int status;

	progress_stage("checking the routes");
	if (route_check_run(&check, topology, routes) ||
	    route_congestion(&congestion, topology, routes, PERMUTATION_SEED) ||
	    json_object_set_new(study->report, "cut_off", failure_cut_off(topology))) {
		status = routing_out_of_memory(err);
	} else {
		json_object_set_new(study->report, "switches", json_integer(routes->switch_count));
		route_report_add_check(study->report, topology, &check, &congestion);
		output_print(study->arguments, json_incref(study->report), route_report_print);
		status = route_check_passed(&check) ? 0 : EXIT_BAD_ROUTES;
	}
	route_check_release(&check);
	return status;
}

static int route(const struct arguments *arguments, struct error *err)
{
	if (arguments->operands[0] ? arguments->operands[1] != NULL : !arguments->tables)
		return fail(err, EINVAL, "`route` takes one file or shape, as in `%s`",
			    command_route.example);
	if (arguments->tables && (arguments->engine || arguments->dump))
		return fail(err, EINVAL, "--tables checks tables as they are; leave out --%s",
			    arguments->engine ? "engine" : "dump");

	struct study study = { .arguments = arguments, .report = json_object() };
	int status = make_tables(&study, err);

	if (status == 0 && arguments->dump) {
		progress_stage("writing the tables");
		status = dump_write(arguments->dump, &study.topology, &study.routing, err);
	}
	if (status == 0)
		status = judge(&study, err);
	json_decref(study.report);
	routing_destroy(&study.routing);
	topology_destroy(&study.topology);
	return status;
}

const struct command command_route = {
	.name = "route",
	.usage = "FILE|SHAPE [--engine NAME] [--without NODE[:PORT]]... [--dump DIR] "
		 "[--tables DIR] [--json]",
	.summary = "Route a topology offline, and check the tables.",
	.example = "verbfab route fat-tree:8,2",
	.takes = TAKES_JSON | TAKES_WORDS | TAKES_ENGINE | TAKES_ROUTE_OPTIONS,
	.run = route,
};
