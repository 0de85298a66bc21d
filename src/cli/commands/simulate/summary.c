/* cli/commands/simulate/summary.c: a simulation's results as JSON, and that JSON as text. */
#include "cli/commands/simulate/simulate.h"

#include "fault/faults.h"

#include <stdlib.h>

#define SHOWN 5

static const char *const state_names[] = { [FLOW_WAITING] = "unstarted",
					   [FLOW_RUNNING] = "unfinished",
					   [FLOW_FINISHED] = "finished",
					   [FLOW_FAILED] = "failed" };

static json_t *microseconds(uint64_t time_ps)
{
	return json_real((double)time_ps / PS_PER_US);
}

static json_t *rounded(double value)
{
	return json_real((double)(uint64_t)(value * 1e4 + 0.5) / 1e4);
}

static json_t *name_member(const struct workload *traffic, const struct member *member)
{
	const struct topology_place *place = &member->place;
	const char *host = traffic->topology->nodes[place->node].host_name;
	const char *name = place->is_whole_host && host
				   ? host
				   : topology_display_name(traffic->topology, place->node);

	return place->first ? json_sprintf("%s:%u", name, place->first) : json_string(name);
}

json_t *summary_describe_flow(const struct simulation_results *results, uint32_t index)
{
	const struct workload *traffic = results->traffic;
	const struct flow flow = traffic_flow(traffic, index);
	const struct member *from = &traffic->members[flow.source];
	const struct member *to = &traffic->members[flow.destination];
	const struct flow_result *result = &results->flows[index];
	const bool has_finished = result->state == FLOW_FINISHED;

	return json_pack(
		"{si si so? so? sI so? so? so? ss ss*}", "source", from->host_number, "destination",
		to->host_number, "source_name", name_member(traffic, from), "destination_name",
		name_member(traffic, to), "bytes", (json_int_t)flow.bytes, "start_us",
		result->state ? microseconds(result->start_ps) : NULL, "finish_us",
		has_finished ? microseconds(result->end_ps) : NULL, "gbps",
		has_finished
			? rounded(gigabits_per_s(flow.bytes, result->end_ps - result->start_ps))
			: NULL,
		"state", state_names[result->state], "failure", result->failure);
}

json_t *summary_describe_cable(const struct simulation_results *results, struct port_ref from)
{
	const struct topology *topology = results->traffic->topology;
	const struct topology_port *port = topology_port(topology, from.node, from.port);

	return json_pack("{ss si ss si}", "node", topology_display_name(topology, from.node),
			 "port", from.port, "peer_node",
			 topology_display_name(topology, port->peer_node), "peer_port",
			 port->peer_port);
}

void ranking_offer(struct ranking *ranking, uint32_t index, double value)
{
	uint32_t at = ranking->count;

	if (value <= 0 || (at == RANKED && value <= ranking->values[RANKED - 1]))
		return;
	ranking->count = MIN(at + 1, RANKED);
	for (at = ranking->count - 1; at && ranking->values[at - 1] < value; at--) {
		ranking->indexes[at] = ranking->indexes[at - 1];
		ranking->values[at] = ranking->values[at - 1];
	}
	ranking->indexes[at] = index;
	ranking->values[at] = value;
}

static json_t *list_flows(const struct simulation_results *results, const struct ranking *ranking)
{
	json_t *list = json_array();

	for (uint32_t i = 0; i < ranking->count; i++)
		json_array_append_new(list, summary_describe_flow(results, ranking->indexes[i]));
	return list;
}

static int compare_times(const void *left, const void *right)
{
	const uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;

	return (a > b) - (a < b);
}

/* A percentile is the time of the flow at its nearest rank. */
static json_t *describe_times(uint64_t *times, uint32_t count)
{
	static const struct {
		const char *key;
		uint64_t per_mille;
	} ranks[] = { { "min", 0 },   { "p50", 500 },  { "p90", 900 },
		      { "p99", 990 }, { "p999", 999 }, { "max", 1000 } };
	json_t *described = count ? json_object() : json_null();
	double sum = 0;

	qsort(times, count, sizeof(*times), compare_times);
	for (size_t i = 0; count && i < ARRAY_SIZE(ranks); i++)
		json_object_set_new(
			described, ranks[i].key,
			microseconds(times[MAX((count * ranks[i].per_mille + 999) / 1000, 1) - 1]));
	for (uint32_t i = 0; i < count; i++)
		sum += (double)times[i];
	if (count)
		json_object_set_new(described, "mean", microseconds((uint64_t)(sum / count)));
	return described;
}

/* Returns when the first flow started. `times` has room for each flow's. */
static uint64_t add_flows(json_t *summary, const struct simulation_results *results,
			  uint64_t *times)
{
	const uint32_t count = results->traffic->flow_count;
	uint32_t states[ARRAY_SIZE(state_names)] = { 0 };
	struct ranking slowest = { 0 }, troubled = { 0 };
	uint64_t first_ps = results->end_ps, last_ps = 0, bytes = 0;

	for (uint32_t i = 0; i < count; i++) {
		const struct flow_result *flow = &results->flows[i];

		if (flow->state != FLOW_WAITING)
			first_ps = MIN(first_ps, flow->start_ps);
		if (flow->state == FLOW_FINISHED) {
			times[states[FLOW_FINISHED]] = flow->end_ps - flow->start_ps;
			ranking_offer(&slowest, i, (double)(flow->end_ps - flow->start_ps));
			last_ps = MAX(last_ps, flow->end_ps);
			bytes += traffic_flow(results->traffic, i).bytes;
		}
		ranking_offer(&troubled, i, flow->state == FLOW_FAILED);
		states[flow->state]++;
	}
	json_object_update_new(
		summary, json_pack("{sb so so? sI si}", "passed", states[FLOW_FINISHED] == count,
				   "first_start_us", microseconds(first_ps), "last_finish_us",
				   states[FLOW_FINISHED] ? microseconds(last_ps) : NULL, "bytes",
				   (json_int_t)bytes, "flow_count", count));
	for (size_t state = 0; state < ARRAY_SIZE(states); state++)
		json_object_set_new(summary, state_names[state], json_integer(states[state]));
	json_object_update_new(summary, json_pack("{so so so}", "completion_us",
						  describe_times(times, states[FLOW_FINISHED]),
						  "slowest_flows", list_flows(results, &slowest),
						  "failed_flows", list_flows(results, &troubled)));
	return first_ps;
}

static double busy_ps(const struct link_result *link)
{
	return (double)link->bytes * CHAR_BIT * PS_PER_US / MAX(link->mbps, 1);
}

static json_t *list_links(const struct simulation_results *results, const struct ranking *ranking,
			  uint64_t span_ps)
{
	json_t *list = json_array();

	for (uint32_t i = 0; i < ranking->count; i++) {
		const struct link_result *link = &results->links[ranking->indexes[i]];
		json_t *row = summary_describe_cable(results, link->from);

		json_object_update_new(
			row,
			json_pack("{sI so so sI sI sI sI}", "bytes", (json_int_t)link->bytes,
				  "utilization", rounded(busy_ps(link) / (double)MAX(span_ps, 1)),
				  "paused_us", microseconds(link->paused_ps), "deepest_queue_bytes",
				  (json_int_t)link->deepest_queue_bytes, "pauses",
				  (json_int_t)link->pauses, "marks", (json_int_t)link->marks,
				  "drops", (json_int_t)link->drops));
		json_array_append_new(list, row);
	}
	return list;
}

static void add_links(json_t *summary, const struct simulation_results *results, uint64_t span_ps)
{
	struct ranking busiest = { 0 }, paused = { 0 }, lossiest = { 0 };

	for (uint32_t i = 0; i < results->link_count; i++) {
		ranking_offer(&busiest, i, busy_ps(&results->links[i]));
		ranking_offer(&paused, i, (double)results->links[i].paused_ps);
		ranking_offer(&lossiest, i, (double)results->links[i].drops);
	}
	json_object_update_new(
		summary,
		json_pack("{so so so}", "busiest_links", list_links(results, &busiest, span_ps),
			  "most_paused_links", list_links(results, &paused, span_ps),
			  "lossiest_links", list_links(results, &lossiest, span_ps)));
}

static json_t *describe_deadlock(const struct simulation_results *results)
{
	if (results->end != SIMULATION_DEADLOCKED)
		return json_null();

	json_t *cycle = json_array();

	for (uint32_t i = 0; i < results->cycle_length; i++) {
		json_t *row = summary_describe_cable(results, results->cycle[i].from);

		json_object_set_new(row, "lane", json_integer(results->cycle[i].lane));
		json_array_append_new(cycle, row);
	}
	return json_pack("{so so}", "time_us", microseconds(results->end_ps), "cycle", cycle);
}

static json_t *list_rules(const struct fabric *fabric)
{
	json_t *list = json_array();
	char reason[REASON_SIZE];

	list_for_each(fault, &faults_of(fabric)->all, struct fault, link) {
		if (!fault->fired)
			fault_why_unfired(fault, reason);
		json_array_append_new(list, json_pack("{ss sI ss*}", "rule", fault->rule.text,
						      "fired", (json_int_t)fault->fired,
						      "why_unfired", fault->fired ? NULL : reason));
	}
	return list;
}

json_t *summary_describe(const struct simulation_results *results)
{
	uint64_t *times = calloc(results->traffic->flow_count + 1, sizeof(*times));

	if (!times)
		return NULL;

	json_t *summary = json_pack(
		"{ss si sI sb so sI sI sI sI sI sI so}", "link_layer",
		results->fabric->link_layer->name, "hosts", results->traffic->member_count, "seed",
		(json_int_t)results->seed, "interrupted", results->end == SIMULATION_STOPPED,
		"end_us", microseconds(results->end_ps), "packet_hops",
		(json_int_t)results->packet_hops, "pauses", (json_int_t)results->pauses, "marks",
		(json_int_t)results->marks, "drops", (json_int_t)results->drops, "retransmissions",
		(json_int_t)results->retransmissions, "timeouts", (json_int_t)results->timeouts,
		"ack_timeout_us", microseconds(results->ack_timeout_ps));

	add_links(summary, results, results->end_ps - add_flows(summary, results, times));
	json_object_set_new(summary, "faults", list_rules(results->fabric));
	json_object_set_new(summary, "stalled", json_boolean(results->end == SIMULATION_STALLED));
	json_object_set_new(summary, "deadlock", describe_deadlock(results));
	free(times);
	return summary;
}

const char *format_microseconds(char text[FORMAT_BYTES], double time_us)
{
	double time = time_us;
	const char *unit = scale_microseconds(&time);
	const int decimals = 1 + (time < 100) + (time < 10);

	(void)snprintf(text, FORMAT_BYTES, "%.*f %s", decimals, time, unit);
	return text;
}

#define TIME_OF(object, key)                                                                       \
	format_microseconds((char[FORMAT_BYTES]){ 0 }, output_real(object, key))
#define BYTES_OF(object, key)                                                                      \
	format_amount((char[FORMAT_BYTES]){ 0 }, output_real(object, key), " ", "B")

static void print_flow(const json_t *flow)
{
	printf("  %s to %s, %s: ", output_text(flow, "source_name"),
	       output_text(flow, "destination_name"), BYTES_OF(flow, "bytes"));
	if (json_object_get(flow, "failure"))
		puts(output_text(flow, "failure"));
	else
		printf("%s, %.2f Gb/s\n",
		       format_microseconds((char[FORMAT_BYTES]){ 0 },
					   output_real(flow, "finish_us") -
						   output_real(flow, "start_us")),
		       output_real(flow, "gbps"));
}

static void print_cable(const json_t *link)
{
	printf("  %s:%lld to %s:%lld", output_text(link, "node"), output_number(link, "port"),
	       output_text(link, "peer_node"), output_number(link, "peer_port"));
}

static void print_link(const json_t *link)
{
	print_cable(link);
	printf(": %.0f%% busy, %s", 100 * output_real(link, "utilization"),
	       BYTES_OF(link, "bytes"));
	if (output_number(link, "deepest_queue_bytes"))
		printf(", queue up to %s", BYTES_OF(link, "deepest_queue_bytes"));
	if (output_real(link, "paused_us") > 0)
		printf(", paused for %s", TIME_OF(link, "paused_us"));
	if (output_number(link, "drops"))
		printf(", drops: %lld", output_number(link, "drops"));
	putchar('\n');
}

static void print_blocked(const json_t *link)
{
	print_cable(link);
	printf(", lane %lld\n", output_number(link, "lane"));
}

static void print_rule(const json_t *rule)
{
	if (output_number(rule, "fired"))
		printf("  %s: fired %lld time%s\n", output_text(rule, "rule"),
		       output_number(rule, "fired"), output_number(rule, "fired") == 1 ? "" : "s");
	else
		printf("  %s: never fired: %s\n", output_text(rule, "rule"),
		       output_text(rule, "why_unfired"));
}

static void print_list(const char *title, const json_t *list, size_t most,
		       void (*print_row)(const json_t *row))
{
	if (json_array_size(list))
		printf("%s:\n", title);
	for (size_t i = 0; i < MIN(json_array_size(list), most); i++)
		print_row(json_array_get(list, i));
}

static void print_totals(const json_t *summary)
{
	const json_t *times = json_object_get(summary, "completion_us");

	printf("Flows: %lld among %lld hosts", output_number(summary, "flow_count"),
	       output_number(summary, "hosts"));
	for (size_t state = ARRAY_SIZE(state_names); state--;)
		if (output_number(summary, state_names[state]))
			printf(", %lld %s", output_number(summary, state_names[state]),
			       state_names[state]);
	putchar('\n');
	if (output_number(summary, "finished"))
		printf("Last finish: %s, with %s delivered\n"
		       "Time of a flow: least %s, median %s, p90 %s, p99 %s, most %s\n",
		       TIME_OF(summary, "last_finish_us"), BYTES_OF(summary, "bytes"),
		       TIME_OF(times, "min"), TIME_OF(times, "p50"), TIME_OF(times, "p90"),
		       TIME_OF(times, "p99"), TIME_OF(times, "max"));
	printf("Packet hops: %lld, pauses: %lld, marks: %lld, drops: %lld, retransmissions: %lld\n",
	       output_number(summary, "packet_hops"), output_number(summary, "pauses"),
	       output_number(summary, "marks"), output_number(summary, "drops"),
	       output_number(summary, "retransmissions"));
	if (output_number(summary, "timeouts"))
		printf("ACK time-outs: %lld, of %s each; `ack_timeout` in the --network file sets "
		       "that time\n",
		       output_number(summary, "timeouts"), TIME_OF(summary, "ack_timeout_us"));
}

void summary_print(json_t *summary)
{
	const json_t *deadlock = json_object_get(summary, "deadlock");

	print_totals(summary);
	print_list("Failed flows", json_object_get(summary, "failed_flows"), SHOWN, print_flow);
	print_list("Slowest flows", json_object_get(summary, "slowest_flows"), RANKED, print_flow);
	print_list("Busiest links", json_object_get(summary, "busiest_links"), SHOWN, print_link);
	print_list("Most paused links", json_object_get(summary, "most_paused_links"), SHOWN,
		   print_link);
	print_list("Links with the most drops", json_object_get(summary, "lossiest_links"), SHOWN,
		   print_link);
	print_list("Fault rules", json_object_get(summary, "faults"), SIZE_MAX, print_rule);
	if (json_is_object(deadlock)) {
		printf("Deadlock at %s. ", TIME_OF(deadlock, "time_us"));
		print_list("Each link of this cycle waits for room at the next",
			   json_object_get(deadlock, "cycle"), SIZE_MAX, print_blocked);
		puts("Route without such a cycle, or spread its routes over lanes; `verbfab route` "
		     "checks tables for one.");
	} else if (json_is_true(json_object_get(summary, "stalled"))) {
		puts("The unfinished flows are paused for ever; give the `pause` rule an end, as "
		     "in for=5ms.");
	} else if (json_is_true(json_object_get(summary, "interrupted"))) {
		printf("Interrupted at %s.\n", TIME_OF(summary, "end_us"));
	} else if (output_number(summary, "unstarted") || output_number(summary, "unfinished")) {
		puts("Flows that are unstarted or unfinished wait for a trigger or a step that "
		     "never comes.");
	}
}
