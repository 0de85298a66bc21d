/* cli/commands/topo_diff.c: prints what has changed from one topology to another. */
#include "cli/command.h"
#include "cli/output.h"
#include "cli/progress.h"
#include "client/control_values.h"
#include "topology/diff.h"

#include <errno.h>

#define EXIT_DIFFERENT 3

static const char *const change_names[CHANGE_KINDS] = {
	[CHANGE_NODE_REMOVED] = "removed",   [CHANGE_NODE_ADDED] = "added",
	[CHANGE_NODE_REPLACED] = "replaced", [CHANGE_NODE_RENAMED] = "renamed",
	[CHANGE_CABLE_REMOVED] = "removed",  [CHANGE_CABLE_ADDED] = "added",
	[CHANGE_CABLE_MOVED] = "moved",	     [CHANGE_CABLE_RATE] = "changed",
};

static json_t *describe_node(const struct topology *topology, uint32_t index)
{
	const struct topology_node *node = &topology->nodes[index];

	return json_pack("{so so so?}", "name",
			 describe_text(topology_display_name(topology, index)), "description",
			 describe_text(node->description), "guid",
			 node->has_assumed_guid ? NULL : describe_guid(node->guid));
}

static json_t *describe_end(const struct topology *topology, struct port_ref end)
{
	return json_pack("{so so?}", "name",
			 describe_text(topology_display_name(topology, end.node)), "port",
			 end.port ? json_integer(end.port) : NULL);
}

static json_t *describe_side(const struct topology *topology, const struct change *change, int side)
{
	const struct port_ref *ends = change->ends[side];
	const struct topology_port *port = change->ports[side];

	if (!port)
		return ends[0].node == NO_NODE ? NULL : describe_node(topology, ends[0].node);
	return json_pack("{s[oo] so? ss?}", "ends", describe_end(topology, ends[0]),
			 describe_end(topology, ends[1]), "width",
			 port->has_assumed_lanes ? NULL : json_integer(port->lanes), "speed",
			 port->has_assumed_speed ? NULL : link_speed_name(port->speed));
}

static json_t *describe_change(const struct topology topologies[SIDES], const struct change *change)
{
	const int side = change->ends[NEW][0].node == NO_NODE ? OLD : NEW;
	const uint8_t kind = topologies[side].nodes[change->ends[side][0].node].kind;

	return json_pack("{ss ss so? so?}", "change", change_names[change->kind], "kind",
			 change->ports[side] ? "cable" : describe_node_kind(kind), "old",
			 describe_side(&topologies[OLD], change, OLD), "new",
			 describe_side(&topologies[NEW], change, NEW));
}

static void print_end(const json_t *cable, size_t index)
{
	const json_t *end = json_array_get(json_object_get(cable, "ends"), index);

	fputs(output_text(end, "name"), stdout);
	if (output_number(end, "port"))
		printf(":%lld", output_number(end, "port"));
}

static void print_cable(const json_t *cable)
{
	print_end(cable, 0);
	fputs(" - ", stdout);
	print_end(cable, 1);
}

static void print_rate(const char *before, const json_t *cable)
{
	fputs(before, stdout);
	if (output_number(cable, "width"))
		printf("%lldx", output_number(cable, "width"));
	fputs(json_string_value(json_object_get(cable, "speed")) ?: "", stdout);
}

static void print_node(const json_t *node)
{
	fputs(output_text(node, "name"), stdout);
	if (json_is_string(json_object_get(node, "guid")))
		printf(" (%s)", output_text(node, "guid"));
}

static void print_change(const json_t *change)
{
	const json_t *old = json_object_get(change, "old"), *new = json_object_get(change, "new");
	void (*print_side)(const json_t *) =
		output_is(change, "kind", "cable") ? print_cable : print_node;

	printf("%s %s ", output_text(change, "change"), output_text(change, "kind"));
	print_side(json_is_null(old) || output_is(change, "change", "changed") ? new : old);
	if (output_is(change, "change", "changed")) {
		print_rate(" from ", old);
		print_rate(" to ", new);
	} else if (output_is(change, "change", "renamed")) {
		printf(" from \"%s\" to \"%s\"", output_text(old, "description"),
		       output_text(new, "description"));
	} else if (!json_is_null(old) && !json_is_null(new)) {
		fputs(output_is(change, "change", "moved") ? " to " : " by ", stdout);
		print_side(new);
	}
	putchar('\n');
}

static void print_changes(json_t *result)
{
	const json_t *changes = json_object_get(result, "changes");

	for (size_t i = 0; i < json_array_size(changes); i++)
		print_change(json_array_get(changes, i));
}

int topo_diff(const struct arguments *arguments, struct error *err)
{
	char *const *words = arguments->operands + 1;

	if (!words[0] || !words[1] || words[2] || arguments->fabric)
		return fail(err, EINVAL,
			    "`topo diff` takes two files or shapes, the older one first; "
			    "`verbfab topo dump > FILE` saves a running fabric");
	progress_stage("comparing the topologies");

	struct topology topologies[SIDES] = { 0 };
	struct changes changes = { 0 };
	int status = 0;

	for (int side = 0; status == 0 && side < SIDES; side++)
		status = command_load_topology(&topologies[side], words[side], err);
	if (status == 0)
		status = topology_diff(&topologies[OLD], &topologies[NEW], &changes, err);
	if (status == 0) {
		json_t *list = json_array();

		for (uint32_t i = 0; i < changes.count; i++)
			json_array_append_new(list, describe_change(topologies, &changes.items[i]));
		output_print(arguments, json_pack("{so}", "changes", list), print_changes);
		status = changes.count ? EXIT_DIFFERENT : 0;
	}
	free(changes.items);
	for (int side = 0; side < SIDES; side++)
		topology_destroy(&topologies[side]);
	return status;
}
