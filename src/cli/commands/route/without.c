/* cli/commands/route/without.c: takes what --without names out of a study, repairs its tables, and
 * compares them with those before. */
#include "cli/commands/route/failures.h"
#include "cli/output.h"
#include "cli/progress.h"

#include <errno.h>
#include <stdlib.h>

/* A full reroute is worth mentioning if it is better by this factor. */
#define MUCH_BETTER 1.1

static void drop_lids(struct topology *topology, uint32_t node)
{
	for (uint32_t number = 0; number <= topology->nodes[node].port_count; number++) {
		struct topology_port *port = topology_port(topology, node, number);

		port->lid = port->lmc = 0;
	}
}

void without_take_out(struct topology *topology, const struct topology_place *place)
{
	for (uint32_t number = place->first; number <= place->last; number++) {
		struct topology_port *port = topology_port(topology, place->node, number);

		if (port->peer_node == NO_NODE)
			continue;
		if (topology_is_internal(topology, port->peer_node))
			drop_lids(topology, port->peer_node);
		topology_port(topology, port->peer_node, port->peer_port)->peer_node = NO_NODE;
		port->peer_node = NO_NODE;
	}
	if (place->first == 0)
		drop_lids(topology, place->node);
}

static int find_losses(const struct study *study, struct topology_selection *losses,
		       struct error *err)
{
	const struct topology *topology = &study->topology;
	const json_t *text;
	size_t i;

	json_array_foreach(arguments_values(study->arguments, "without"), i, text) {
		const int status = topology_select(topology, json_string_value(text), losses, err);

		if (status)
			return status;
	}
	for (i = 0; i < losses->count; i++) {
		const struct topology_place *loss = &losses->places[i];

		if (loss->first &&
		    topology_port(topology, loss->node, loss->first)->peer_node == NO_NODE)
			return fail(err, EINVAL,
				    "\"%s:%u\" has no cable to lose; give a port that has one",
				    topology_display_name(topology, loss->node), loss->first);
	}
	return 0;
}

/* Lists each loss in the report, unless an earlier one has covered it. */
static void take_out_all(struct study *study, const struct topology_selection *losses)
{
	struct topology *topology = &study->topology;
	json_t *list = json_array();

	for (uint32_t i = 0; i < losses->count; i++) {
		const struct topology_place *loss = &losses->places[i];
		bool is_new = false;

		for (uint32_t number = loss->first; number <= loss->last; number++) {
			const struct topology_port *port =
				topology_port(topology, loss->node, number);

			is_new |= port->peer_node != NO_NODE || (!loss->first && port->lid);
		}
		if (is_new)
			json_array_append_new(
				list, route_report_port(topology,
							(struct port_ref){ loss->node,
									   (uint8_t)loss->first }));
		without_take_out(topology, loss);
	}
	json_object_set_new(study->report, "without", list);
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
	const size_t bytes = routes_bytes(&before);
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

/* Adds the findings about some tables to the report, under `key`. */
static int add_findings(struct study *study, const char *key, const struct routes *routes,
			struct error *err)
{
	json_t *findings = json_object();

	json_object_set_new(study->report, key, findings);
	return route_judge(findings, study, routes, err);
}

/* An engine that no longer suits the fabric has no answer. */
static int add_full_reroute(struct study *study, struct error *err)
{
	struct routing fresh;

	progress_stage("routing afresh, to compare");

	int status = routing_init(&fresh, &study->topology, study->routing.asked, err);

	if (status)
		return status == -ENOTSUP ? 0 : status;
	status = add_findings(study, "full_reroute", &fresh.routes, err);
	routing_destroy(&fresh);
	return status;
}

static int keep_whole_ports(struct study *study, struct error *err)
{
	const size_t bytes = study->topology.port_count * sizeof(*study->whole_ports);

	study->whole_ports = malloc(bytes + 1);
	if (!study->whole_ports)
		return routing_out_of_memory(err);
	memcpy(study->whole_ports, study->topology.ports, bytes);
	return 0;
}

int without_apply(struct study *study, struct error *err)
{
	struct topology_selection losses = { 0 };
	int status = find_losses(study, &losses, err);

	progress_stage("checking the whole fabric");
	if (status == 0)
		status = add_findings(study, "before", &study->routing.routes, err);
	if (status == 0)
		status = keep_whole_ports(study, err);
	if (status == 0)
		take_out_all(study, &losses);
	topology_selection_release(&losses);
	if (status || !study->routing.engine)
		return status;
	progress_stage("repairing the routes");
	return repair(study, err) ?: add_full_reroute(study, err);
}

/* A figure of the findings, at `key` within `group` within `outer`; those may be NULL. */
static const struct figure {
	const char *title, *outer, *group, *key;
	int decimals;
} figures[] = {
	{ "Hosts", .key = "hosts" },
	{ "Hosts and switches cut off", .key = "cut_off" },
	{ "Unreachable between hosts", "reach", "hosts", "unreachable", 0 },
	{ "Longer than the shortest", .key = "longer_than_shortest" },
	{ "Links between switches", .group = "load", .key = "links" },
	{ "Idle links", .group = "load", .key = "idle" },
	{ "Routes on the busiest link", .group = "load", .key = "most" },
	{ "Mean routes on a link", .group = "load", .key = "mean", .decimals = 1 },
	{ "Mean congestion", .group = "congestion", .key = "mean", .decimals = 3 },
	{ "Congestion of the worst flow", .group = "congestion", .key = "mean_worst",
	  .decimals = 3 },
};

static double read_figure(const json_t *findings, const struct figure *figure)
{
	const char *path[] = { figure->outer, figure->group, figure->key };

	for (size_t i = 0; i < ARRAY_SIZE(path); i++)
		if (path[i])
			findings = json_object_get(findings, path[i]);
	return json_is_array(findings) ? (double)json_array_size(findings)
				       : json_number_value(findings);
}

static bool is_much_better(const json_t *findings, const json_t *other)
{
	static const struct figure decisive[] = { { .group = "load", .key = "most" },
						  { .group = "congestion", .key = "mean" } };

	for (size_t i = 0; findings && i < ARRAY_SIZE(decisive); i++)
		if (read_figure(findings, &decisive[i]) * MUCH_BETTER <
		    read_figure(other, &decisive[i]))
			return true;
	return false;
}

void without_print(const json_t *report)
{
	const json_t *before = json_object_get(report, "before");
	const json_t *fresh = json_object_get(report, "full_reroute");
	const bool shows_fresh = is_much_better(fresh, report);

	if (!before)
		return;
	route_print_ports("Taken out", json_object_get(report, "without"));
	printf("%-28s %11s %11s %8s%s\n", "", "Before", "After", "Change",
	       shows_fresh ? "  Full reroute" : "");
	for (const struct figure *figure = figures; figure < figures + ARRAY_SIZE(figures);
	     figure++) {
		const double old = read_figure(before, figure), now = read_figure(report, figure);
		char change[FORMAT_BYTES];

		printf("%-28s %11.*f %11.*f", figure->title, figure->decimals, old,
		       figure->decimals, now);
		if (*route_format_change(change, old, now) || shows_fresh)
			printf(" %8s", change);
		if (shows_fresh)
			printf(" %13.*f", figure->decimals, read_figure(fresh, figure));
		putchar('\n');
	}
}
