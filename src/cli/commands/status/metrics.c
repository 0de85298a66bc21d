#include "cli/commands/status/metrics.h"

#include "base/printable.h"
#include "cli/output.h"

#include <errno.h>
#include <stdio.h>

/* Each queue pair and each port is several series, which a collector keeps for weeks. */
#define QPS_MAX 1000
#define LINKS_WITH_IDLE_PORTS_MAX 2048

struct label {
	const char *name, *key;
};

/* A subject of metrics is one of the lists in the snapshot of traffic. */
struct subject {
	const char *name, *list, *noun;
	const char *state, *state_metric, *state_help; /* NULL if it has no state */
	struct label labels[8];			       /* ends with a NULL name */
};

enum {
	SUBJECT_NODE,
	SUBJECT_PORT,
	SUBJECT_QP
};

static const struct subject subjects[] = {
	[SUBJECT_NODE] = { "node", "nodes", "node",
			   .labels = { { "node", "name" },
				       { "kind", "kind" },
				       { "description", "description" } } },
	[SUBJECT_PORT] = { "port", "ports", "port", "active", "port_active",
			   "Whether the port is active",
			   .labels = { { "node", "node" },
				       { "device", "device" },
				       { "port", "port" },
				       { "peer_node", "peer_node" },
				       { "peer_port", "peer_port" } } },
	[SUBJECT_QP] = { "qp", "qps", "queue pair", "ERR", "qp_failed",
			 "Whether it is in the error state",
			 .labels = { { "node", "node" },
				     { "device", "device" },
				     { "qpn", "qpn" },
				     { "transport", "type" },
				     { "pid", "pid" } } },
};

static const struct {
	const char *key, *help;
} counts[] = {
	{ "sent_bytes", "Bytes sent, with headers," },
	{ "received_bytes", "Bytes received, with headers," },
	{ "sent_packets", "Packets sent" },
	{ "received_packets", "Packets received" },
	{ "errors", "Errors counted" },
	{ "retransmissions", "Retransmissions" },
};

static void print_escaped(const char *text)
{
	for (struct character next; *text; text += next.length) {
		next = character_at(text);
		if (*text == '\\' || *text == '"' || *text == '\n')
			printf("\\%c", *text == '\n' ? 'n' : *text);
		else if (next.is_printable)
			printf("%.*s", (int)next.length, text);
		else /* The format has no escape for these. */
			putchar('?');
	}
}

static void print_label(const char *name, const char *text)
{
	printf(",%s=\"", name);
	print_escaped(text);
	putchar('"');
}

static void declare(const char *metric, const char *type, const char *help)
{
	printf("# HELP verbfab_%s %s.\n# TYPE verbfab_%s %s\n", metric, help, metric, type);
}

static void begin_sample(const char *metric, const json_t *source)
{
	printf("verbfab_%s{fabric=\"", metric);
	print_escaped(output_text(source, "fabric"));
	putchar('"');
}

static void end_sample(long long value)
{
	printf("} %lld\n", value);
}

static void print_gauge(const json_t *status, const char *metric, const char *help,
			const json_t *value)
{
	if (!value)
		return;
	declare(metric, "gauge", help);
	begin_sample(metric, status);
	end_sample(json_integer_value(value));
}

static void print_device_use(const json_t *status, const char *metric, const json_t *node,
			     const char *key)
{
	const char *resource;
	json_t *device, *use;
	size_t index;

	json_array_foreach(json_object_get(node, "devices"), index, device) {
		json_object_foreach(json_object_get(device, "resources"), resource, use) {
			begin_sample(metric, status);
			print_label("node", output_text(node, "name"));
			print_label("device", output_text(device, "name"));
			print_label("resource", resource);
			end_sample(output_number(use, key));
		}
	}
}

static void print_use(const json_t *status, const char *metric, const char *help, const char *key)
{
	size_t index;
	json_t *node;

	declare(metric, "gauge", help);
	json_array_foreach(json_object_get(status, "nodes"), index, node)
		print_device_use(status, metric, node, key);
}

static void print_status_metrics(const json_t *status)
{
	const json_t *subnet = json_object_get(status, "subnet");

	declare("info", "gauge", "The version of the fabric's service");
	begin_sample("info", status);
	print_label("version", output_text(status, "version"));
	end_sample(1);
	print_gauge(status, "runs", "Commands that hold the fabric",
		    json_object_get(status, "runs"));
	print_gauge(status, "programs", "Attached processes", json_object_get(status, "programs"));
	print_gauge(status, "simulated_nanoseconds", "How far the clock of a timed fabric has run",
		    json_object_get(status, "simulated_ns"));
	print_gauge(status, "links", "Cables of the subnet", json_object_get(subnet, "links"));
	print_gauge(status, "links_up", "Cables that are up", json_object_get(subnet, "links_up"));
	print_gauge(status, "links_active", "Cables that are active at both ends",
		    json_object_get(subnet, "links_active"));
	print_use(status, "resources_used", "Resources of a device that are in use", "used");
	print_use(status, "resources_limit", "Resources that a device has", "limit");
}

static void print_row_labels(const json_t *row, const struct subject *subject)
{
	for (const struct label *label = subject->labels; label->name; label++) {
		const json_t *value = json_object_get(row, label->key);

		if (json_is_string(value))
			print_label(label->name, json_string_value(value));
		else if (value)
			printf(",%s=\"%lld\"", label->name, json_integer_value(value));
	}
}

/* Without a `key`, the value says whether the row is in the subject's state. */
static void print_rows(const json_t *traffic, const struct subject *subject, const char *metric,
		       const char *key)
{
	size_t index;
	json_t *row;

	json_array_foreach(json_object_get(traffic, subject->list), index, row) {
		begin_sample(metric, traffic);
		print_row_labels(row, subject);
		end_sample(key ? output_number(row, key) : output_is(row, "state", subject->state));
	}
}

static void print_subject(const json_t *traffic, const struct subject *subject)
{
	char metric[64], help[128];

	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		(void)snprintf(metric, sizeof(metric), "%s_%s_total", subject->name, counts[i].key);
		(void)snprintf(help, sizeof(help), "%s by a %s", counts[i].help, subject->noun);
		declare(metric, "counter", help);
		print_rows(traffic, subject, metric, counts[i].key);
	}
	if (subject->state) {
		declare(subject->state_metric, "gauge", subject->state_help);
		print_rows(traffic, subject, subject->state_metric, NULL);
	}
}

/* A counter that is 0 has no series, since a large subnet would have a million of those. */
static void print_port_causes(const json_t *traffic, const struct subject *ports)
{
	const char *counter;
	json_t *row, *count;
	size_t index;

	declare("port_xmit_wait_total", "counter",
		"PortXmitWait: ticks for which a port lacked credit");
	print_rows(traffic, ports, "port_xmit_wait_total", "xmit_wait");
	declare("port_errors_by_counter_total", "counter", "Errors of a port, by their cause");
	json_array_foreach(json_object_get(traffic, ports->list), index, row) {
		json_object_foreach(json_object_get(row, "errors_by_counter"), counter, count) {
			begin_sample("port_errors_by_counter_total", traffic);
			print_row_labels(row, ports);
			print_label("counter", counter);
			end_sample(json_integer_value(count));
		}
	}
}

/* Only the ports that have met congestion on Ethernet have these. */
static void print_port_congestion(const json_t *traffic, const struct subject *ports)
{
	static const struct {
		const char *metric, *key, *help;
	} series[] = {
		{ "port_pauses_sent_total", "pauses_sent", "PFC pauses that a port sent" },
		{ "port_pauses_received_total", "pauses_received", "PFC pauses that a port got" },
		{ "port_ecn_marks_total", "ecn_marks", "Packets that a switch's port marked" },
		{ "port_pfc_storms_total", "pfc_storms",
		  "Queues that the PFC watchdog gave up on" },
	};
	size_t index;
	json_t *row;

	for (size_t i = 0; i < ARRAY_SIZE(series); i++) {
		declare(series[i].metric, "counter", series[i].help);
		json_array_foreach(json_object_get(traffic, ports->list), index, row) {
			if (!json_object_get(row, series[i].key))
				continue;
			begin_sample(series[i].metric, traffic);
			print_row_labels(row, ports);
			end_sample(output_number(row, series[i].key));
		}
	}
}

static json_t *traffic_request(const json_t *status)
{
	const long long links = output_number(json_object_get(status, "subnet"), "links");

	return json_pack("{sb si}", "active_only", links > LINKS_WITH_IDLE_PORTS_MAX, "max_qps",
			 QPS_MAX);
}

int metrics_print(const struct arguments *arguments, struct error *err)
{
	struct client client;
	json_t *status = NULL, *traffic = NULL;

	if (arguments->wants_json)
		return fail(err, EINVAL, "--prometheus and --json exclude each other; give one");

	int result = command_open_client(&client, arguments, err);

	if (result == 0)
		result = client_call(&client, "status", NULL, &status, err);
	if (result == 0)
		result = client_call(&client, "traffic", traffic_request(status), &traffic, err);
	client_close(&client);
	if (result == 0) {
		print_status_metrics(status);
		print_gauge(status, "qps_left_out", "Queue pairs that have no series of their own",
			    json_object_get(traffic, "qps_left_out"));
		for (size_t i = 0; i < ARRAY_SIZE(subjects); i++)
			print_subject(traffic, &subjects[i]);
		print_port_causes(traffic, &subjects[SUBJECT_PORT]);
		print_port_congestion(traffic, &subjects[SUBJECT_PORT]);
	}
	json_decref(status);
	json_decref(traffic);
	return result;
}
