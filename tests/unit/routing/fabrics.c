#include "fabrics.h"

#include "routing/routing.h"
#include "seeded.h"
#include "topology/topology.h"

#define RANDOM_PORTS 12

void make_shape(struct topology *topology, const char *shape, uint8_t lmc)
{
	*topology = (struct topology){ 0 };
	assert_int_equal(shape_generate(topology, shape, NULL), 0);
	assert_int_equal(lids_assign(topology, lmc, NULL), 0);
}

static uint32_t add_node(struct topology *topology, enum node_kind kind, uint8_t ports)
{
	const struct topology_node node = {
		.guid = (topology->node_count + 1) << 8,
		.kind = (uint8_t)kind,
		.port_count = ports,
	};
	const int index = topology_add_node(topology, &node, NULL);

	assert_true(index >= 0);
	return (uint32_t)index;
}

static uint8_t free_port(const struct topology *topology, uint32_t node, uint8_t other_than)
{
	for (uint8_t port = 1; port <= topology->nodes[node].port_count; port++)
		if (port != other_than && topology_port(topology, node, port)->peer_node == NO_NODE)
			return port;
	return 0;
}

static bool join(struct topology *topology, uint32_t a, uint32_t b)
{
	const struct port_ref from = { a, free_port(topology, a, 0) };
	const struct port_ref to = { b, free_port(topology, b, a == b ? from.port : 0) };

	if (from.port && to.port)
		topology_connect(topology, from, to, DEFAULT_LANES, SPEED_SDR);
	return from.port && to.port;
}

void make_random_graph(struct topology *topology, uint32_t switches, uint8_t lmc)
{
	*topology = (struct topology){ 0 };
	if (!switches)
		return;
	for (uint32_t i = 0; i < switches; i++) {
		add_node(topology, NODE_SWITCH, RANDOM_PORTS);
		while (i && !join(topology, i, random_below(i)))
			;
	}
	for (uint32_t i = 1 + random_below(2 * switches); i--;)
		join(topology, add_node(topology, NODE_ADAPTER, 1), random_below(switches));
	for (uint32_t i = random_below(2 * switches); i--;)
		join(topology, random_below(switches), random_below(switches));
	assert_int_equal(lids_assign(topology, lmc, NULL), 0);
}

void route_with(struct routing *routing, const struct topology *topology, const char *engine)
{
	assert_non_null(engine_find(engine, NULL));
	assert_int_equal(routing_init(routing, topology, engine_find(engine, NULL), NULL), 0);
}

struct port_ref pick_cable(const struct topology *topology, enum node_kind kind)
{
	struct port_ref picked = { NO_NODE, 0 };
	uint32_t seen = 0;

	for (uint32_t node = 0; node < topology->node_count; node++)
		for (uint8_t port = 1; port <= topology->nodes[node].port_count; port++) {
			const uint32_t peer = topology_port(topology, node, port)->peer_node;

			if (topology->nodes[node].kind == NODE_SWITCH && peer != NO_NODE &&
			    topology->nodes[peer].kind == kind && random_below(++seen) == 0)
				picked = (struct port_ref){ node, port };
		}
	return picked;
}

struct port_ref cut_cable(struct topology *topology, struct port_ref end)
{
	struct topology_port *port = topology_port(topology, end.node, end.port);
	const struct port_ref other = { port->peer_node, port->peer_port };

	port->peer_node = topology_port(topology, other.node, other.port)->peer_node = NO_NODE;
	return other;
}

static void assert_arrives(const struct routing *routing, uint32_t from, uint32_t home,
			   uint32_t lid)
{
	bool descending = false;

	for (uint32_t hops = 0; from != home; hops++) {
		const struct graph_link *link = graph_link_at(
			&routing->graph, from, routes_port(&routing->routes, from, lid));

		assert_non_null(link);
		assert_true(hops < routing->graph.switch_count);

		const bool down = routing->rank[link->peer] > routing->rank[from];

		assert_true(down || !descending || !routing->engine->loop_free);
		descending = down;
		from = link->peer;
	}
}

void assert_sound(const struct routing *routing, const struct topology *topology)
{
	struct route_check check;
	struct graph graph;

	assert_int_equal(graph_init(&graph, topology), 0);
	assert_int_equal(graph.link_count, routing->graph.link_count);
	for (uint32_t home = 0; home < graph.switch_count; home++)
		for_each_end(index, &graph, home) {
			const struct graph_end *end = &graph.ends[index];

			for (uint32_t lid = end->lid; lid < end->lid + (1U << end->lmc); lid++) {
				assert_int_equal(routes_port(&routing->routes, home, lid),
						 end->port);
				for (uint32_t from = 0; from < graph.switch_count; from++)
					if (graph.part[from] == graph.part[home])
						assert_arrives(routing, from, home, lid);
			}
		}
	graph_destroy(&graph);
	assert_int_equal(route_check_run(&check, topology, &routing->routes), 0);
	if (routing->engine->loop_free)
		assert_int_equal(check.credit_loop.length + check.management_loop.length, 0);
	route_check_release(&check);
}
