/* routing/multicast_tree.c: finds the switch ports that join a multicast group's members. */
#include "base/util.h"
#include "routing/routing.h"

#include <errno.h>
#include <stdlib.h>

/* A group's tree is part of a spanning tree of up links, so its paths keep to the order. */
struct branch {
	const struct graph_link *up; /* NULL at the top */
	uint32_t depth;
	uint32_t members; /* on it or below it */
};

/* Switches with the same parents to choose from choose alike, so their branches join soon. */
static void choose_parent(const struct routing *routing, struct branch *branches, uint32_t from,
			  uint32_t mlid)
{
	const struct graph *graph = &routing->graph;
	struct branch *here = &branches[from];
	uint64_t least = UINT64_MAX;

	for_each_link(index, graph, from) {
		const struct graph_link *link = &graph->links[index];

		if (routing->rank[link->peer] > routing->rank[from])
			continue;

		const uint64_t key = (uint64_t)branches[link->peer].depth << 32 |
				     (hash_add(hash_add(0, mlid), link->peer) & 0xffff) << 16 |
				     (hash_add(hash_add(1, mlid), link->port) & 0xffff);

		if (key < least) {
			least = key;
			here->up = link;
			here->depth = branches[link->peer].depth + 1;
		}
	}
}

/* The switch and its port that deliver to a member. The switch is NO_SWITCH if there is none. */
static struct port_ref find_outlet(const struct routes *routes, const struct topology *topology,
				   struct port_ref member)
{
	if (topology->nodes[member.node].kind == NODE_SWITCH)
		return (struct port_ref){ routes->switch_of_node[member.node], 0 };

	const struct topology_port *port = topology_port(topology, member.node, member.port);

	if (port->peer_node == NO_NODE)
		return (struct port_ref){ NO_SWITCH, 0 };
	return (struct port_ref){ routes->switch_of_node[port->peer_node], port->peer_port };
}

int multicast_tree(const struct routing *routing, const struct topology *topology, uint32_t mlid,
		   const struct port_ref *members, size_t member_count, struct port_set *sets)
{
	const struct graph *graph = &routing->graph;
	struct branch *branches = calloc(graph->switch_count + 1, sizeof(*branches));
	uint32_t *in_part = calloc(graph->switch_count + 1, sizeof(*in_part));
	const bool ready = branches && in_part;

	memset(sets, 0, graph->switch_count * sizeof(*sets));
	for (size_t i = 0; ready && i < member_count; i++) {
		const struct port_ref outlet = find_outlet(&routing->routes, topology, members[i]);

		if (outlet.node == NO_SWITCH)
			continue;
		port_set_add(&sets[outlet.node], outlet.port);
		branches[outlet.node].members++;
		in_part[graph->part[outlet.node]]++;
	}
	for (uint32_t rank = 0; ready && rank < graph->switch_count; rank++)
		choose_parent(routing, branches, routing->order[rank], mlid);
	for (uint32_t rank = graph->switch_count; ready && rank--;) {
		const uint32_t from = routing->order[rank];
		const struct branch *here = &branches[from];

		if (!here->up || !here->members || here->members == in_part[graph->part[from]])
			continue;
		port_set_add(&sets[from], here->up->port);
		port_set_add(&sets[here->up->peer], here->up->peer_port);
		branches[here->up->peer].members += here->members;
	}
	free(in_part);
	free(branches);
	return ready ? 0 : -ENOMEM;
}
