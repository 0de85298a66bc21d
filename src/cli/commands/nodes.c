/* cli/commands/nodes.c: lists a fabric's nodes, one line for each device. */
#include "cli/output.h"

#include <stdio.h>
#include <string.h>

#define ROW "%-*s  %-19s  %-*s  %-*s"

struct widths {
	int name, address;
	int device; /* 0 if that column is the last */
};

static void widen(int *width, const json_t *object, const char *key)
{
	*width = MAX(*width, (int)strlen(output_text(object, key)));
}

static void print_node(const json_t *node, struct widths widths)
{
	size_t index;
	json_t *device;

	json_array_foreach(json_object_get(node, "devices"), index, device) {
		printf(ROW, widths.name, output_text(node, "name"), output_text(device, "guid"),
		       widths.address, output_text(node, "address"), widths.device,
		       output_text(device, "name"));
		if (json_object_get(node, "kind"))
			printf("  %-7s  %8lld  %s", output_text(node, "kind"),
			       output_number(node, "lid"), output_text(node, "description"));
		putchar('\n');
	}
}

static void print_text(json_t *result)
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
	puts(is_subnet ? "  KIND          LID  DESCRIPTION" : "");
	json_array_foreach(nodes, index, node)
		print_node(node, widths);
}

static int list_nodes(const struct arguments *arguments, struct error *err)
{
	return output_call(arguments, "nodes", NULL, print_text, err);
}

const struct command command_nodes = {
	.name = "nodes",
	.usage = "[--fabric NAME] [--json]",
	.summary = "List a fabric's nodes, with their GUIDs, addresses and devices.",
	.example = "verbfab nodes --fabric lab",
	.takes = TAKES_FABRIC | TAKES_JSON,
	.run = list_nodes,
};
