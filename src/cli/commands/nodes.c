/* cli/commands/nodes.c: lists a fabric's nodes, one line for each device. */
#include "cli/connection.h"
#include "cli/output.h"

#include <stdio.h>
#include <string.h>

#define ROW "%-*s  %-19s  %-*s  %s"

static void print_node(const json_t *node, int name_width, int address_width)
{
	size_t index;
	json_t *device;

	json_array_foreach(json_object_get(node, "devices"), index, device) {
		printf(ROW, name_width, output_text(node, "name"), output_text(device, "guid"),
		       address_width, output_text(node, "address"), output_text(device, "name"));
		if (json_object_get(node, "kind"))
			printf("    %-7s  %8lld  %s", output_text(node, "kind"),
			       output_number(node, "lid"), output_text(node, "description"));
		putchar('\n');
	}
}

static void print_text(json_t *result)
{
	const json_t *nodes = json_object_get(result, "nodes");
	size_t name_width = strlen("NAME");
	size_t address_width = strlen("255.255.255.255");
	size_t index;
	json_t *node;

	json_array_foreach(nodes, index, node) {
		name_width = MAX(name_width, strlen(output_text(node, "name")));
		address_width = MAX(address_width, strlen(output_text(node, "address")));
	}
	printf(ROW, (int)name_width, "NAME", "GUID", (int)address_width, "ADDRESS", "DEVICE");
	puts(json_object_get(json_array_get(nodes, 0), "kind") ? "  KIND          LID  DESCRIPTION"
							       : "");
	json_array_foreach(nodes, index, node)
		print_node(node, (int)name_width, (int)address_width);
}

static int list_nodes(const struct arguments *arguments, struct error *err)
{
	json_t *result;
	const int status = connection_query(arguments, "nodes", &result, err);

	if (status == 0)
		output_print(arguments, result, print_text);
	return status;
}

const struct command command_nodes = {
	.name = "nodes",
	.usage = "[--fabric NAME] [--json]",
	.summary = "List a fabric's nodes, with their GUIDs, addresses and devices.",
	.example = "verbfab nodes --fabric lab",
	.takes = TAKES_FABRIC | TAKES_JSON,
	.run = list_nodes,
};
