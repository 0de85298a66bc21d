/* cli/commands/status.c: shows a fabric's service, options and use of resources. */
#include "cli/output.h"
#include "cli/prometheus.h"

#include <stdio.h>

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

static void print_text(json_t *status)
{
	size_t index;
	json_t *node;

	printf("fabric     %s (%s)\n", output_text(status, "fabric"),
	       output_text(status, "lifetime"));
	printf("service    pid %lld, version %s\n", output_number(status, "pid"),
	       output_text(status, "version"));
	printf("directory  %s\n", output_text(status, "directory"));
	print_options(json_object_get(status, "options"));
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
	if (arguments->wants_prometheus)
		return prometheus_print(arguments, err);
	return output_call(arguments, "status", NULL, print_text, err);
}

const struct command command_status = {
	.name = "status",
	.usage = "[--fabric NAME] [--json | --prometheus]",
	.summary = "Show a fabric's options, and each node's use of its resources.",
	.example = "verbfab status --json",
	.takes = TAKES_FABRIC | TAKES_JSON | TAKES_PROMETHEUS,
	.run = show_status,
};
