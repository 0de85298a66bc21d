#include "cli/route/failure.h"

#include "base/forest.h"
#include "cli/route/report.h"
#include "routing/routing.h"
#include "topology/topology.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define NAME_BYTES 256

/* The ports from `first` to `last`. */
struct loss {
	uint32_t node, first, last;
};

static int find_loss(const struct topology *topology, const char *text, struct loss *loss,
		     struct error *err)
{
	const char *colon = strrchr(text, ':');
	const bool ends_in_port = colon && colon[1] && !colon[1 + strspn(colon + 1, "0123456789")];
	/* A description may end like a port. */
	int node = topology_lookup(topology, text, err);
	char name[NAME_BYTES];

	if (node >= 0) {
		*loss = (struct loss){ (uint32_t)node, 0, topology->nodes[node].port_count };
		return 0;
	}
	if (ends_in_port) {
		(void)snprintf(name, sizeof(name), "%.*s", (int)(colon - text), text);
		node = topology_lookup(topology, name, err);
	}
	if (node < 0)
		return -(err->code = EINVAL);

	const unsigned long port = strtoul(colon + 1, NULL, 10);

	if (port < 1 || port > topology->nodes[node].port_count)
		return fail(err, EINVAL, "\"%s\" has no port %s; give one from 1 to %u", name,
			    colon + 1, topology->nodes[node].port_count);
	*loss = (struct loss){ (uint32_t)node, (uint32_t)port, (uint32_t)port };
	if (topology_port(topology, loss->node, loss->first)->peer_node == NO_NODE)
		return fail(err, EINVAL, "\"%s\" has no cable to lose; give a port that has one",
			    text);
	return 0;
}

static void apply_loss(struct topology *topology, const struct loss *loss)
{
	for (uint32_t number = loss->first; number <= loss->last; number++) {
		struct topology_port *port = topology_port(topology, loss->node, number);

		if (port->peer_node != NO_NODE)
			topology_port(topology, port->peer_node, port->peer_port)->peer_node =
				NO_NODE;
		port->peer_node = NO_NODE;
		if (loss->first == 0)
			port->lid = port->lmc = 0;
	}
}

int failure_apply(struct topology *topology, const json_t *names, struct error *err)
{
	const size_t count = json_array_size(names);
	struct loss *losses = calloc(count + 1, sizeof(*losses));
	int status = 0;

	if (!losses)
		return routing_out_of_memory(err);
	/* All are found first, since two may name the same cable. */
	for (size_t i = 0; status == 0 && i < count; i++)
		status = find_loss(topology, json_string_value(json_array_get(names, i)),
				   &losses[i], err);
	for (size_t i = 0; status == 0 && i < count; i++)
		apply_loss(topology, &losses[i]);
	free(losses);
	return status;
}

/* A switch is one place, and each port of any other node is one, since those forward nothing. */
static uint32_t place_of(const struct topology *topology, uint32_t node, uint32_t number)
{
	const struct topology_node *owner = &topology->nodes[node];

	return owner->first_port + (owner->kind == NODE_SWITCH ? 0 : number);
}

static void join_parts(const struct topology *topology, uint32_t *parents)
{
	forest_init(parents, topology->port_count);
	for (uint32_t node = 0; node < topology->node_count; node++) {
		for (uint32_t number = 1; number <= topology->nodes[node].port_count; number++) {
			const struct topology_port *port = topology_port(topology, node, number);

			if (port->peer_node == NO_NODE)
				continue;

			const uint32_t far = forest_root(
				parents, place_of(topology, port->peer_node, port->peer_port));

			parents[forest_root(parents, place_of(topology, node, number))] = far;
		}
	}
}

/* A part's hosts count for more than any number of switches. `weights` begin zeroed. */
static uint32_t find_main_part(const struct topology *topology, uint32_t *parents,
			       uint64_t *weights)
{
	uint32_t best = 0;

	for (uint32_t node = 0; node < topology->node_count; node++) {
		for (uint32_t number = 0; number <= topology->nodes[node].port_count; number++) {
			const uint32_t root =
				forest_root(parents, place_of(topology, node, number));

			if (topology_port(topology, node, number)->lid)
				weights[root] += number ? TOPOLOGY_MAX_NODES : 1;
			if (weights[root] > weights[best])
				best = root;
		}
	}
	return best;
}

static json_t *list_cut_off(const struct topology *topology, uint32_t *parents, uint64_t *weights)
{
	join_parts(topology, parents);

	const uint32_t main_part = find_main_part(topology, parents, weights);
	json_t *list = json_array();

	for (uint32_t node = 0; node < topology->node_count; node++)
		for (uint8_t number = 0; number <= topology->nodes[node].port_count; number++)
			if (topology_port(topology, node, number)->lid &&
			    forest_root(parents, place_of(topology, node, number)) != main_part)
				json_array_append_new(
					list, route_report_port(topology,
								(struct port_ref){ node, number }));
	return list;
}

json_t *failure_cut_off(const struct topology *topology)
{
	uint32_t *parents = calloc(topology->port_count + 1, sizeof(*parents));
	uint64_t *weights = calloc(topology->port_count + 1, sizeof(*weights));
	json_t *list = parents && weights ? list_cut_off(topology, parents, weights) : NULL;

	free(weights);
	free(parents);
	return list;
}
