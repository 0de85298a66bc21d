#include "cli/draw/network.h"

#include "cli/output.h"
#include "service/values.h"

/* No node of a RoCE fabric has a space in its name. */
#define ETHERNET "RoCE network"

static json_t *name_of(const struct topology_node *node)
{
	return describe_guid(node->guid);
}

json_t *network_of_topology(const struct topology *topology)
{
	json_t *nodes = json_array(), *links = json_array();

	for (uint32_t index = 0; index < topology->node_count; index++) {
		const struct topology_node *node = &topology->nodes[index];
		const char *text =
			node->description[0] || !node->name ? node->description : node->name;

		json_array_append_new(nodes,
				      json_pack("{so ss so}", "name", name_of(node), "kind",
						node->kind == NODE_SWITCH ? "switch" : "adapter",
						"description", describe_text(text)));
		for (uint32_t number = 1; number <= node->port_count; number++) {
			const uint32_t peer = topology_port(topology, index, number)->peer_node;

			if (peer != NO_NODE && peer > index)
				json_array_append_new(links,
						      json_pack("{so so}", "node", name_of(node),
								"peer_node",
								name_of(&topology->nodes[peer])));
		}
	}
	return json_pack("{so so}", "nodes", nodes, "links", links);
}

json_t *network_of_traffic(json_t *traffic)
{
	json_t *nodes = json_object_get(traffic, "nodes"), *node;
	size_t index;

	if (json_array_size(json_object_get(traffic, "links")))
		return json_incref(traffic);

	json_t *links = json_array();

	json_array_foreach(nodes, index, node) {
		if (json_object_get(node, "description"))
			continue;

		json_t *link = json_copy(node);

		json_object_set(link, "node", json_object_get(node, "name"));
		json_object_set_new(link, "peer_node", json_string(ETHERNET));
		json_array_append_new(links, link);
	}
	nodes = json_copy(nodes);
	if (json_array_size(links) || !json_array_size(nodes))
		json_array_append_new(nodes,
				      json_pack("{ss ss}", "name", ETHERNET, "kind", "switch"));
	return json_pack("{so so}", "nodes", nodes, "links", links);
}

uint64_t network_link_load(const json_t *link)
{
	return (uint64_t)MAX(output_number(link, "sent_bytes"),
			     output_number(link, "received_bytes"));
}
