#include "client/control_values.h"

#include "base/error.h"
#include "base/printable.h"

#include <inttypes.h>
#include <stdlib.h>

static const char *const kind_names[] = {
	[NODE_ADAPTER] = "adapter",
	[NODE_SWITCH] = "switch",
	[NODE_ROUTER] = "router",
};

static const char *const state_names[] = {
	[IBV_PORT_DOWN] = "down",
	[IBV_PORT_INIT] = "init",
	[IBV_PORT_ARMED] = "armed",
	[IBV_PORT_ACTIVE] = "active",
};

const char *request_text(const json_t *request, const char *key)
{
	return json_string_value(json_object_get(request, key));
}

const char *describe_port_state(enum ibv_port_state state)
{
	return state_names[state];
}

const char *describe_node_kind(enum node_kind kind)
{
	return kind_names[kind];
}

json_t *describe_text(const char *text)
{
	json_t *string = json_string(text);
	char *copy = string ? NULL : strdup(text);

	if (copy)
		string = json_string(make_utf8(copy));
	free(copy);
	return string;
}

json_t *describe_guid(uint64_t guid)
{
	return json_sprintf("0x%016" PRIx64, guid);
}

json_t *describe_topology_node(const struct topology *topology, uint32_t node)
{
	const struct topology_node *facts = &topology->nodes[node];

	return json_pack("{so ss so so*}", "name",
			 describe_text(topology_display_name(topology, node)), "kind",
			 describe_node_kind(facts->kind), "description",
			 describe_text(facts->description), "internal",
			 topology_is_internal(topology, node) ? json_true() : NULL);
}

static bool is_board(const struct topology *topology, uint32_t node)
{
	for (uint32_t number = 1; number <= topology->nodes[node].port_count; number++) {
		const uint32_t peer = topology_port(topology, node, number)->peer_node;

		if (peer != NO_NODE && peer != node && topology_share_chassis(topology, node, peer))
			return true;
	}
	return false;
}

void describe_chassis(json_t *rows, const struct topology *topology)
{
	char name[CHASSIS_NAME_BYTES];

	for (uint32_t node = 0; node < topology->node_count; node++) {
		if (json_object_get(json_array_get(rows, node), "chassis") ||
		    !is_board(topology, node))
			continue;
		topology_name_chassis(topology, node, name);
		for (uint32_t other = 0; other < topology->node_count; other++)
			if (topology_share_chassis(topology, node, other))
				json_object_set_new(json_array_get(rows, other), "chassis",
						    describe_text(name));
	}
}

json_t *describe_error(const struct error *err)
{
	struct error plain = *err;

	/* The text may quote any bytes, or be cut inside a character, and JSON must be UTF-8. */
	return json_pack("{ss si}", "error", make_printable(plain.text), "code", plain.code);
}
