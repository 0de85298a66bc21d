#include "routing/check/trace.h"

/* Moves `where` over its cable. */
static bool cross(struct lost_route *route, const struct topology *topology)
{
	struct port_ref *at = &route->where;

	if (at->port > topology->nodes[at->node].port_count)
		return false;

	const struct topology_port *port = topology_port(topology, at->node, at->port);

	if (port->peer_node == NO_NODE)
		return false;
	*at = (struct port_ref){ port->peer_node, port->peer_port };
	return true;
}

static enum route_end follow(struct lost_route *route, const struct topology *topology,
			     const struct routes *routes, uint32_t *cables)
{
	struct port_ref *at = &route->where;

	if (at->port && !cross(route, topology))
		return END_NO_CABLE;
	for (*cables = route->source.port != 0; routes->switch_of_node[at->node] != NO_NODE;
	     ++*cables) {
		at->port = routes_port(routes, routes->switch_of_node[at->node], route->lid);
		if (at->port == ROUTE_NONE)
			return END_NO_ENTRY;
		if (at->port == 0)
			break;
		if (*cables > routes->switch_count)
			return END_CIRCLES;
		if (!cross(route, topology))
			return END_NO_CABLE;
	}
	return at->node == route->destination.node && at->port == route->destination.port
		       ? END_ARRIVES
		       : END_WRONG_PORT;
}

uint32_t route_trace(struct lost_route *route, const struct topology *topology,
		     const struct routes *routes)
{
	uint32_t cables = 0;

	route->where = route->source;
	route->end = follow(route, topology, routes, &cables);
	return cables;
}
