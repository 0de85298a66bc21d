#include "service/dump.h"

#include "datapath/port.h"
#include "service/values.h"
#include "topology/topology.h"

#include <stdlib.h>

static struct topology_port present_facts(const struct subnet_port *port)
{
	struct topology_port facts = *subnet_port_facts(port);

	facts.lid = port->lid;
	facts.lmc = port->lmc;
	facts.lanes = port->lanes;
	facts.speed = port->speed;
	if (port->state < IBV_PORT_INIT)
		facts.peer_node = NO_NODE;
	return facts;
}

static json_t *dump_text(const struct topology *topology)
{
	char *text = NULL;
	size_t length;
	FILE *out = open_memstream(&text, &length);

	if (!out)
		return NULL;
	topology_write(topology, out);

	json_t *result = fclose(out) ? NULL : json_pack("{ss%}", "text", text, length);

	free(text);
	return result;
}

static json_t *dump_port(const struct topology *topology, uint32_t node, uint32_t number)
{
	const struct topology_port *port = topology_port(topology, node, number);
	json_t *link = NULL;

	if (port->peer_node != NO_NODE)
		link = json_pack("{ss? si si ss}", "node", topology->nodes[port->peer_node].name,
				 "port", port->peer_port, "lanes", port->lanes, "speed",
				 link_speed_name(port->speed));
	return json_pack("{si so si si so?}", "number", (int)number, "guid",
			 describe_guid(port->guid), "lid", (int)port->lid, "lmc", port->lmc, "link",
			 link);
}

static json_t *dump_node(const struct topology *topology, uint32_t index)
{
	const struct topology_node *node = &topology->nodes[index];
	json_t *ports = json_array();

	for (uint32_t number = node->kind != NODE_SWITCH; number <= node->port_count; number++)
		json_array_append_new(ports, dump_port(topology, index, number));
	return json_pack("{ss? ss ss so so si si so}", "name", node->name, "kind",
			 describe_node_kind(node->kind), "description", node->description, "guid",
			 describe_guid(node->guid), "system_guid", describe_guid(node->system_guid),
			 "vendor_id", (int)node->vendor_id, "device_id", node->device_id, "ports",
			 ports);
}

static json_t *dump_nodes(const struct topology *topology)
{
	json_t *nodes = json_array();

	for (uint32_t node = 0; node < topology->node_count; node++)
		json_array_append_new(nodes, dump_node(topology, node));
	return json_pack("{so}", "nodes", nodes);
}

json_t *dump_subnet(const struct subnet *subnet, bool as_text)
{
	struct topology present = subnet->topology;

	present.ports = calloc(present.port_count, sizeof(*present.ports));
	if (!present.ports)
		return NULL;
	for (uint32_t index = 0; index < present.port_count; index++)
		present.ports[index] = present_facts(&subnet->ports[index]);

	json_t *result = as_text ? dump_text(&present) : dump_nodes(&present);

	free(present.ports);
	return result;
}
