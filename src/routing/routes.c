#include "routing/routes.h"

#include <errno.h>
#include <stdlib.h>

static void span_lids(struct routes *routes, const struct topology *topology)
{
	uint32_t low = UINT32_MAX, high = 0;

	for (uint32_t i = 0; i < topology->port_count; i++) {
		const struct topology_port *port = &topology->ports[i];

		if (port->lid) {
			low = MIN(low, port->lid);
			high = MAX(high, port->lid + (1U << port->lmc));
		}
	}
	routes->first_lid = high ? (uint32_t)align_down(low, ROUTE_BLOCK_LIDS) : 0;
	routes->lid_count = (uint32_t)align_up(high, ROUTE_BLOCK_LIDS) - routes->first_lid;
}

int routes_init(struct routes *routes, const struct topology *topology)
{
	*routes = (struct routes){ 0 };
	span_lids(routes, topology);
	for (uint32_t node = 0; node < topology->node_count; node++)
		routes->switch_count += topology->nodes[node].kind == NODE_SWITCH;

	const size_t entries = (size_t)routes->switch_count * routes->lid_count;

	if (entries > ROUTES_MAX_ENTRIES) {
		*routes = (struct routes){ 0 };
		return -E2BIG;
	}
	routes->node_of_switch = calloc(routes->switch_count + 1, sizeof(uint32_t));
	routes->switch_of_node = calloc(topology->node_count + 1, sizeof(uint32_t));
	routes->ports = malloc(entries + 1);
	if (!routes->node_of_switch || !routes->switch_of_node || !routes->ports) {
		routes_destroy(routes);
		return -ENOMEM;
	}
	memset(routes->ports, ROUTE_NONE, entries);
	for (uint32_t node = 0, next = 0; node < topology->node_count; node++) {
		const bool is_switch = topology->nodes[node].kind == NODE_SWITCH;

		routes->switch_of_node[node] = is_switch ? next : NO_NODE;
		if (is_switch)
			routes->node_of_switch[next++] = node;
	}
	return 0;
}

void routes_destroy(struct routes *routes)
{
	free(routes->ports);
	free(routes->switch_of_node);
	free(routes->node_of_switch);
	*routes = (struct routes){ 0 };
}
