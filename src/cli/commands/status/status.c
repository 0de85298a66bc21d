/* cli/commands/status/status.c: `status`, `nodes` and `log`, which show a running fabric's state.
 */
#include "base/error.h"
#include "cli/command.h"
#include "cli/commands/status/metrics.h"
#include "cli/output.h"
#include "cli/symbols.h"

#include <stdio.h>
#include <string.h>

static void print_options(json_t *options)
{
	const char *key;
	json_t *value;

	printf("options   ");
	json_object_foreach(options, key, value) {
		printf(" %s=", key);
		json_dumpf(value, stdout, JSON_ENCODE_ANY | JSON_COMPACT);
	}
	putchar('\n');
}

static void print_drops(json_t *drops)
{
	const char *cause;
	json_t *count;

	printf("    dropped packets:");
	json_object_foreach(drops, cause, count)
		printf(" %s=%lld", cause, json_integer_value(count));
	putchar('\n');
}

static void print_captures(const json_t *captures)
{
	size_t index;
	json_t *capture;

	json_array_foreach(captures, index, capture) {
		const char *stopped = json_string_value(json_object_get(capture, "stopped"));

		printf("capture    %s, %lld bytes%s%s\n", output_text(capture, "file"),
		       output_number(capture, "bytes"), stopped ? ", stopped: " : "",
		       stopped ? stopped : "");
	}
}

static void print_subnet(const json_t *subnet)
{
	printf("subnet     %lld nodes, %lld of them switches; %lld links, %lld up, %lld active\n",
	       output_number(subnet, "nodes"), output_number(subnet, "switches"),
	       output_number(subnet, "links"), output_number(subnet, "links_up"),
	       output_number(subnet, "links_active"));
}

static void print_manager(const json_t *manager)
{
	const json_t *last = json_object_get(manager, "last_sweep");
	const char *trouble = json_string_value(json_object_get(manager, "trouble"));

	printf("manager    %s at LID %lld, engine %s; %lld sweeps, %lld datagrams, %lld "
	       "unanswered\n",
	       output_text(manager, "state"), output_number(manager, "lid"),
	       output_text(manager, "engine"), output_number(manager, "sweeps"),
	       output_number(manager, "datagrams"), output_number(manager, "timeouts"));
	printf("last sweep %lld datagrams in %.3f s%s%s\n", output_number(last, "datagrams"),
	       output_real(last, "seconds"), trouble ? "; " : "", trouble ? trouble : "");
}

static void print_function(const json_t *function)
{
	if (output_number(function, "number"))
		printf("    virtual function %lld of %s", output_number(function, "number"),
		       output_text(function, "physical"));
	else
		printf("    physical function");
	printf(", %lld service levels\n", output_number(function, "service_levels"));
}

static void print_device(const json_t *device)
{
	const char *name;
	json_t *use;

	printf("  %-20s %10s %10s\n", output_text(device, "name"), "USED", "LIMIT");
	json_object_foreach(json_object_get(device, "resources"), name, use)
		printf("    %-18s %10lld %10lld\n", name, output_number(use, "used"),
		       output_number(use, "limit"));
	if (json_object_get(device, "function"))
		print_function(json_object_get(device, "function"));
	print_drops(json_object_get(device, "dropped"));
}

static void print_node(const json_t *node)
{
	size_t index;
	json_t *device;

	printf("\nnode %s, address %s, programs %lld\n", output_text(node, "name"),
	       output_text(node, "address"), output_number(node, "programs"));
	json_array_foreach(json_object_get(node, "devices"), index, device)
		print_device(device);
}

static void print_status(json_t *status)
{
	size_t index;
	json_t *node;

	printf("fabric     %s (%s)\n", output_text(status, "fabric"),
	       output_text(status, "lifetime"));
	printf("service    pid %lld, version %s\n", output_number(status, "pid"),
	       output_text(status, "version"));
	printf("directory  %s\n", output_text(status, "directory"));
	print_options(json_object_get(status, "options"));
	if (json_object_get(status, "simulated_ns"))
		printf("simulated  %.6f s\n", output_real(status, "simulated_ns") / NS_PER_S);
	if (json_object_get(status, "subnet"))
		print_subnet(json_object_get(status, "subnet"));
	if (json_object_get(status, "manager"))
		print_manager(json_object_get(status, "manager"));
	print_captures(json_object_get(status, "captures"));
	printf("runs       %lld\n", output_number(status, "runs"));
	printf("programs   %lld\n", output_number(status, "programs"));
	json_array_foreach(json_object_get(status, "nodes"), index, node)
		print_node(node);
}

static int show_status(const struct arguments *arguments, struct error *err)
{
	if (arguments_value(arguments, "prometheus"))
		return metrics_print(arguments, err);
	return output_call(arguments, "status", NULL, print_status, err);
}

static const struct command_option status_options[] = {
	OPTION_FABRIC,
	{ "prometheus", .help = "print metrics for Prometheus" },
	OPTION_JSON,
	{ 0 },
};

const struct command command_status = {
	.name = "status",
	.usage = "[--fabric NAME] [--json | --prometheus]",
	.summary = "Show a fabric's options, and each node's use of its resources.",
	.example = "verbfab status --json",
	.options = status_options,
	.run = show_status,
};

/* `nodes` lists a fabric's nodes, one line for each device. */

#define ROW "%-*s  %-19s  %-*s  %-*s"

struct widths {
	int name, address;
	int device; /* 0 if that column is the last */
};

static void widen(int *width, const json_t *object, const char *key)
{
	*width = MAX(*width, (int)strlen(output_text(object, key)));
}

static void print_node_rows(const json_t *node, struct widths widths)
{
	size_t index;
	json_t *device;

	json_array_foreach(json_object_get(node, "devices"), index, device) {
		printf(ROW, widths.name, output_text(node, "name"), output_text(device, "guid"),
		       widths.address, output_text(node, "address"), widths.device,
		       output_text(device, "name"));
		if (json_object_get(node, "kind"))
			printf("  %-7s  ", output_text(node, "kind"));
		if (json_object_get(device, "lid"))
			printf("%8lld  ", output_number(device, "lid"));
		if (json_object_get(node, "kind"))
			printf("%s", output_text(device, "description"));
		putchar('\n');
	}
}

static void print_nodes(json_t *result)
{
	const json_t *nodes = json_object_get(result, "nodes");
	const bool is_subnet = json_object_get(json_array_get(nodes, 0), "kind");
	struct widths widths = { strlen("NAME"), strlen("255.255.255.255"),
				 is_subnet ? strlen("DEVICE") : 0 };
	size_t index;
	json_t *node;

	json_array_foreach(nodes, index, node) {
		widen(&widths.name, node, "name");
		widen(&widths.address, node, "address");
		if (is_subnet)
			widen(&widths.device, json_array_get(json_object_get(node, "devices"), 0),
			      "name");
	}
	printf(ROW, widths.name, "NAME", "GUID", widths.address, "ADDRESS", widths.device,
	       "DEVICE");
	if (is_subnet)
		printf("  KIND     %sDESCRIPTION",
		       json_object_get(json_array_get(nodes, 0), "lid") ? "     LID  " : "");
	putchar('\n');
	json_array_foreach(nodes, index, node)
		print_node_rows(node, widths);
}

static int list_nodes(const struct arguments *arguments, struct error *err)
{
	return output_call(arguments, "nodes", NULL, print_nodes, err);
}

const struct command command_nodes = {
	.name = "nodes",
	.usage = "[--fabric NAME] [--json]",
	.summary = "List a fabric's nodes, with their GUIDs, addresses and devices.",
	.example = "verbfab nodes --fabric lab",
	.options = (const struct command_option[]){ OPTION_FABRIC, OPTION_JSON, { 0 } },
	.run = list_nodes,
};

/* `log` prints a fabric's recent explanations. */

static void print_entry(const json_t *entry)
{
	char time[FORMAT_BYTES];

	printf("%s %s:", format_time_of_day(time, output_real(entry, "time")),
	       output_text(entry, "kind"));
	if (json_is_string(json_object_get(entry, "node")))
		printf(" node %s %s:", output_text(entry, "node"), output_text(entry, "device"));
	if (output_number(entry, "pid"))
		printf(" pid %lld:", output_number(entry, "pid"));
	if (output_number(entry, "qpn"))
		printf(" QP %lld:", output_number(entry, "qpn"));
	printf(" %s", output_text(entry, "text"));
	if (json_is_string(json_object_get(entry, "id")))
		printf(" [%s]", output_text(entry, "id"));
	puts(json_is_true(json_object_get(entry, "suppressed")) ? " (suppressed)" : "");
	symbols_print(stdout, json_object_get(entry, "stacks"));
}

static void print_log(json_t *result)
{
	size_t index;
	json_t *entry;

	if (output_number(result, "lost"))
		log_warning("the log has dropped %lld older entries",
			    output_number(result, "lost"));
	json_array_foreach(json_object_get(result, "entries"), index, entry)
		print_entry(entry);
}

static int show_log(const struct arguments *arguments, struct error *err)
{
	json_t *result, *entry;
	size_t index;
	const int status =
		command_query(arguments, "log", json_pack("{sb}", "stacks", true), &result, err);

	if (status)
		return status;
	json_array_foreach(json_object_get(result, "entries"), index, entry)
		symbols_resolve(json_object_get(entry, "stacks"));
	output_print(arguments, result, print_log);
	return 0;
}

const struct command command_log = {
	.name = "log",
	.usage = "[--fabric NAME] [--json]",
	.summary = "Show a fabric's recent errors, warnings and faults, with their causes.",
	.example = "verbfab log --fabric lab",
	.options = (const struct command_option[]){ OPTION_FABRIC, OPTION_JSON, { 0 } },
	.run = show_log,
};
