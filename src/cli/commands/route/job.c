/* cli/commands/route/job.c: the load that --traffic puts on each link, as JSON, as text and as a
 * picture. */
#include "cli/commands/route/route.h"
#include "cli/draw/drawing.h"
#include "cli/output.h"
#include "cli/progress.h"

#include <errno.h>

#define LINKS_SHOWN 5

struct busy_link {
	struct port_ref from, to;
	struct link_use use;
	double busy_us;
};

static int busiest_first(const void *left, const void *right)
{
	const struct busy_link *a = left, *b = right;

	if (a->busy_us != b->busy_us)
		return a->busy_us < b->busy_us ? 1 : -1;
	if (a->use.flows != b->use.flows)
		return a->use.flows < b->use.flows ? 1 : -1;
	return a->from.node != b->from.node ? (int)a->from.node - (int)b->from.node
					    : a->from.port - b->from.port;
}

/* Lists both directions of every cable, and returns how many links that makes. */
static size_t rank_links(struct busy_link *links, const struct topology *topology,
			 const struct link_use *uses)
{
	size_t count = 0;

	for (uint32_t node = 0; node < topology->node_count; node++) {
		for (uint32_t number = 1; number <= topology->nodes[node].port_count; number++) {
			const struct topology_port *port = topology_port(topology, node, number);
			const struct link_use use = uses[port - topology->ports];

			if (port->peer_node != NO_NODE)
				links[count++] = (struct busy_link){
					{ node, (uint8_t)number },
					{ port->peer_node, port->peer_port },
					use,
					(double)use.bytes * CHAR_BIT / topology_port_mbps(port),
				};
		}
	}
	qsort(links, count, sizeof(*links), busiest_first);
	return count;
}

static bool joins_switches(const struct topology *topology, const struct busy_link *link)
{
	return topology->nodes[link->from.node].kind == NODE_SWITCH &&
	       topology->nodes[link->to.node].kind == NODE_SWITCH;
}

static json_t *describe_totals(const struct topology *topology, const struct traffic_loads *loads,
			       const struct busy_link *links, size_t count)
{
	return json_pack("{si sI sI sf}", "lost_flows", loads->lost_flows, "bytes",
			 (json_int_t)loads->bytes, "most_flows",
			 (json_int_t)traffic_most_flows(loads, topology), "busy_us",
			 count ? links->busy_us : 0);
}

static json_t *describe_links(const struct topology *topology, const struct busy_link *links,
			      size_t count)
{
	json_t *list = json_array();

	for (const struct busy_link *link = links; link < links + count; link++) {
		json_t *row = route_report_port(topology, link->from);

		json_object_update_new(
			row,
			json_pack("{so sb sI sI sf}", "peer", route_report_port(topology, link->to),
				  "between_switches", joins_switches(topology, link), "flows",
				  (json_int_t)link->use.flows, "bytes", (json_int_t)link->use.bytes,
				  "busy_us", link->busy_us));
		json_array_append_new(list, row);
	}
	return list;
}

static int print_picture(void *drawing, FILE *out, struct error *err UNUSED)
{
	drawing_write_svg(drawing, out);
	return 0;
}

static int write_picture(struct study *study, const struct link_use *uses, struct error *err)
{
	if (!study->picture.path)
		return 0;

	/* A file's flows differ in size, so bytes say more of them than their number does. */
	const bool has_even_flows = study->traffic.flow_bytes;
	double *loads = calloc(study->topology.port_count + 1, sizeof(*loads));

	if (!loads)
		return routing_out_of_memory(err);

	/* What --without took out keeps its place in the picture. */
	struct topology whole = study->topology;

	whole.ports = study->whole_ports ?: whole.ports;
	for (uint32_t i = 0; i < whole.port_count; i++)
		loads[i] = study->topology.ports[i].peer_node == NO_NODE
				   ? LOAD_OF_LOST_CABLE
				   : (double)(has_even_flows ? uses[i].flows : uses[i].bytes);

	json_t *network = network_of_loads(&whole, loads, has_even_flows ? "flows" : NULL);
	struct drawing drawing = { 0 };
	const int status =
		drawing_init(&drawing, network, err)
			?: report_file_save(&study->picture, print_picture, &drawing, err);

	drawing_destroy(&drawing);
	json_decref(network);
	free(loads);
	return status;
}

/* Adds to the report's "traffic": all of it, or only the totals, as "before". */
static int measure(struct study *study, bool is_before, struct error *err)
{
	const struct topology *topology = &study->topology;
	json_t *facts = json_object_get(study->report, "traffic");
	struct busy_link *links = calloc(topology->port_count + 1, sizeof(*links));
	struct traffic_loads loads = { 0 };
	int status = 0;

	progress_stage("sending the traffic");
	if (!links || traffic_route(&loads, &study->traffic, &study->routing.routes)) {
		status = routing_out_of_memory(err);
	} else {
		const size_t count = rank_links(links, topology, loads.links);
		json_t *totals = describe_totals(topology, &loads, links, count);

		if (is_before) {
			json_object_set_new(facts, "before", totals);
		} else {
			json_object_update_new(facts, totals);
			json_object_set_new(facts, "links", describe_links(topology, links, count));
			status = write_picture(study, loads.links, err);
		}
	}
	free(loads.links);
	free(links);
	return status;
}

int job_begin(struct study *study, struct error *err)
{
	const char *source = arguments_value(study->arguments, "traffic");
	const char *picture = arguments_value(study->arguments, "picture");

	if (!source)
		return picture ? fail(err, EINVAL,
				      "--picture shows a job's load; give --traffic too, or use "
				      "`verbfab topo draw`")
			       : 0;
	progress_stage("reading the traffic");

	const int status = traffic_load(&study->traffic, source, &study->topology, err)
				   ?: report_file_open(&study->picture, picture, err);

	if (status)
		return status;
	json_object_set_new(study->report, "traffic",
			    json_pack("{si si}", "hosts", study->traffic.member_count, "flows",
				      study->traffic.flow_count));
	return arguments_values(study->arguments, "without") ? measure(study, true, err) : 0;
}

int job_measure(struct study *study, struct error *err)
{
	return study->traffic.topology ? measure(study, false, err) : 0;
}

static const char *format_busy(char text[FORMAT_BYTES], const json_t *object)
{
	double time = output_real(object, "busy_us");
	const char *unit = scale_microseconds(&time);

	(void)snprintf(text, FORMAT_BYTES, "%.1f %s", time, unit);
	return text;
}

static void print_totals(const char *title, const json_t *totals)
{
	char time[FORMAT_BYTES];

	printf("  %slost flows: %lld, most on a link between switches: %lld, busiest link: %s\n",
	       title, output_number(totals, "lost_flows"), output_number(totals, "most_flows"),
	       format_busy(time, totals));
}

static void print_busiest(const json_t *links, bool between_switches)
{
	char bytes[FORMAT_BYTES], time[FORMAT_BYTES];
	const json_t *link;
	size_t i, shown = 0;

	json_array_foreach(links, i, link) {
		const long long flows = output_number(link, "flows");

		if (!flows || shown == LINKS_SHOWN ||
		    json_is_true(json_object_get(link, "between_switches")) != between_switches)
			continue;
		if (!shown++)
			printf("Busiest links %s:\n",
			       between_switches ? "between switches" : "of hosts");
		route_print_port("  ", link, " to ");
		route_print_port("", json_object_get(link, "peer"), "");
		printf(" carries %lld flow%s, %s, for %s\n", flows, flows == 1 ? "" : "s",
		       format_amount(bytes, (double)output_number(link, "bytes"), " ", "B"),
		       format_busy(time, link));
	}
}

void job_print(const json_t *traffic)
{
	const json_t *before = json_object_get(traffic, "before");
	const long long flows = output_number(traffic, "flows");
	char bytes[FORMAT_BYTES];

	printf("Traffic: %lld flow%s among %lld hosts, %s delivered\n", flows,
	       flows == 1 ? "" : "s", output_number(traffic, "hosts"),
	       format_amount(bytes, (double)output_number(traffic, "bytes"), " ", "B"));
	if (before)
		print_totals("before: ", before);
	print_totals(before ? "after:  " : "", traffic);
	print_busiest(json_object_get(traffic, "links"), true);
	print_busiest(json_object_get(traffic, "links"), false);
}
