#include "mgmt/sm/model.h"

#include "base/hash.h"

#include <errno.h>
#include <stdlib.h>

#define GUID_SLOTS (UINT32_C(1) << 17) /* over twice the unicast LIDs */

static const struct port_ref NO_PORT = { .node = NO_NODE };

int sm_out_of_memory(struct error *err)
{
	return fail(err, ENOMEM, "the subnet manager has run out of memory");
}

void *sm_reach(void *array, uint32_t *count, uint32_t index, size_t size)
{
	if (index < *count)
		return array;

	const uint32_t wanted = index + index / 4 + 1;
	char *grown = reallocarray(array, wanted, size);

	if (grown) {
		memset(grown + *count * size, 0, (wanted - *count) * size);
		*count = wanted;
	}
	return grown;
}

int model_init(struct model *model, uint32_t first_lid)
{
	*model = (struct model){
		.home = NO_PORT,
		.lid_base = lids_base(first_lid),
		.by_lid = calloc(LID_SPAN, sizeof(*model->by_lid)),
		.by_port_guid = calloc(GUID_SLOTS, sizeof(*model->by_port_guid)),
	};
	return model->by_lid && model->by_port_guid ? 0 : -ENOMEM;
}

void model_destroy(struct model *model)
{
	topology_destroy(&model->topology);
	free(model->by_port_guid);
	free(model->by_lid);
	free(model->ports);
	free(model->nodes);
}

int model_add_node(struct model *model, const struct topology_node *node, struct error *err)
{
	struct model_node *all_nodes = sm_reach(model->nodes, &model->node_capacity,
						model->topology.node_count, sizeof(*all_nodes));
	struct model_port *all_ports =
		sm_reach(model->ports, &model->port_capacity,
			 model->topology.port_count + node->port_count, sizeof(*all_ports));

	model->nodes = all_nodes ?: model->nodes;
	model->ports = all_ports ?: model->ports;
	if (!all_nodes || !all_ports)
		return sm_out_of_memory(err);

	const int index = topology_add_node(&model->topology, node, err);

	if (index >= 0)
		model->generation++;
	return index;
}

struct port_ref model_lid_holder(const struct model *model, uint32_t lid)
{
	return lid >= model->lid_base && lid < model->lid_limit
		       ? model->by_lid[lid - model->lid_base]
		       : NO_PORT;
}

static uint32_t *guid_slot(const struct model *model, uint64_t guid)
{
	for (uint64_t at = hash_add(0, guid);; at++) {
		uint32_t *slot = &model->by_port_guid[at % GUID_SLOTS];
		const struct port_ref port = model_lid_holder(model, *slot);

		if (!*slot || model_port_facts(model, port)->guid == guid)
			return slot;
	}
}

void model_give_lids(struct model *model, struct port_ref port, uint32_t lid, uint8_t lmc)
{
	struct topology_port *facts = model_port_facts(model, port);
	const uint32_t end = lid + (1U << lmc);

	facts->lid = lid;
	facts->lmc = lmc;
	model->lid_limit = MAX(model->lid_limit, model->lid_base);
	while (model->lid_limit < end)
		model->by_lid[model->lid_limit++ - model->lid_base] = NO_PORT;
	for (uint32_t each = lid; each < end; each++)
		model->by_lid[each - model->lid_base] = port;
	*guid_slot(model, facts->guid) = lid;
	model->generation++;
}

void model_forget_lids(struct model *model)
{
	for (uint32_t index = 0; index < model->topology.port_count; index++)
		model->topology.ports[index].lid = 0;
	if (model->lid_limit)
		memset(model->by_port_guid, 0, GUID_SLOTS * sizeof(*model->by_port_guid));
	model->lid_limit = 0;
	model->generation++;
}

struct port_ref model_find_lid(const struct model *model, uint32_t lid)
{
	const struct port_ref port = model_lid_holder(model, lid);

	return port.node != NO_NODE && model_port_present(model, port) ? port : NO_PORT;
}

struct port_ref model_find_port_guid(const struct model *model, uint64_t guid)
{
	return model_find_lid(model, *guid_slot(model, guid));
}

bool model_seek_port(const struct model *model, struct port_ref *port)
{
	for (; port->node < model->topology.node_count; port->node++, port->port = 0) {
		const struct topology_node *node = &model->topology.nodes[port->node];

		for (; port->port <= node->port_count; port->port++)
			if (model->ports[node->first_port + port->port].flags & MODEL_PRESENT)
				return true;
	}
	return false;
}

static bool is_home(const struct model *model, struct port_ref port)
{
	return port.node == model->home.node &&
	       (port.port == model->home.port || model_is_switch(model, port.node));
}

/* The port by which a directed SMP leaves the node before. */
static struct port_ref step_back(const struct model *model, struct port_ref port)
{
	if (model_is_switch(model, port.node))
		port.port = model->nodes[port.node].entry_port;
	return model_peer(model, port);
}

bool model_route_passes(const struct model *model, struct port_ref port, uint32_t node)
{
	while (port.node != node && port.node != NO_NODE && !is_home(model, port))
		port = step_back(model, port);
	return port.node == node;
}

int model_directed_route(const struct model *model, struct port_ref port,
			 uint8_t path[DIRECTED_HOPS_MAX + 1])
{
	uint8_t backwards[DIRECTED_HOPS_MAX];
	int hops = 0;

	while (!is_home(model, port)) {
		if (hops == DIRECTED_HOPS_MAX || model->nodes[port.node].flags & MODEL_MUTE)
			return -EHOSTUNREACH;
		port = step_back(model, port);
		if (port.node == NO_NODE)
			return -EHOSTUNREACH;
		backwards[hops++] = port.port;
	}
	for (int hop = 1; hop <= hops; hop++)
		path[hop] = backwards[hops - hop];
	return hops;
}
