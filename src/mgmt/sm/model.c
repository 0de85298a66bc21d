/* mgmt/sm/model.c: keeps the manager's model of its subnet: nodes, LIDs, attributes, cables and
 * directed routes. */
#include "base/util.h"
#include "mgmt/sm/internal.h"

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

bool identity_decode(struct bytes node_info, struct identity *identity)
{
	const struct topology_node node = {
		.guid = field_get(node_info, NODE_INFO_GUID),
		.system_guid = field_get(node_info, NODE_INFO_SYSTEM_GUID),
		.vendor_id = field_get32(node_info, NODE_INFO_VENDOR_ID),
		.device_id = field_get16(node_info, NODE_INFO_DEVICE_ID),
		.kind = field_get8(node_info, NODE_INFO_TYPE),
		.port_count = field_get8(node_info, NODE_INFO_PORT_COUNT),
	};

	*identity = (struct identity){ node, field_get(node_info, NODE_INFO_PORT_GUID),
				       field_get8(node_info, NODE_INFO_LOCAL_PORT) };
	return node.kind >= NODE_ADAPTER && node.kind <= NODE_ROUTER &&
	       node.port_count <= TOPOLOGY_MAX_PORTS && identity->entry_port <= node.port_count &&
	       (identity->entry_port || node.kind == NODE_SWITCH);
}

void model_keep_node_info(struct model *model, struct port_ref port, struct bytes node_info)
{
	struct topology_node *facts = &model->topology.nodes[port.node];
	const bool is_switch = model_is_switch(model, port.node);
	const uint64_t guid = field_get(node_info, NODE_INFO_PORT_GUID);

	memcpy(model->nodes[port.node].info, node_info.data, sizeof(model->nodes->info));
	facts->system_guid = field_get(node_info, NODE_INFO_SYSTEM_GUID);
	if (!is_switch)
		model_port_facts(model, port)->guid = guid;
	else if (topology_port(&model->topology, port.node, 0)->guid != guid)
		for (uint32_t number = 0; number <= facts->port_count; number++)
			topology_port(&model->topology, port.node, number)->guid = guid;
}

void model_keep_description(struct model *model, uint32_t node, struct bytes description)
{
	memcpy(model->topology.nodes[node].description, description.data, DESCRIPTION_BYTES);
}

void model_keep_switch_info(struct model *model, uint32_t node, struct bytes switch_info)
{
	const struct writable_bytes kept = { model->nodes[node].switch_info,
					     sizeof(model->nodes->switch_info) };

	memcpy(kept.data, switch_info.data, kept.length);
	field_set(kept, SWITCH_INFO_PORT_STATE_CHANGE, false);
	model->topology.nodes[node].enhanced_port0 =
		field_get(switch_info, SWITCH_INFO_ENHANCED_PORT0);
}

struct writable_bytes model_rewrite_switch_info(const struct model *model,
						struct sm_request *request)
{
	request->method = MAD_METHOD_SET;
	request->attribute = SMP_ATTRIBUTE_SWITCH_INFO;
	memcpy(request->data, model->nodes[request->to.node].switch_info,
	       sizeof(model->nodes->switch_info));
	return sm_request_data(request);
}

/* Each field has a bit for each speed from its first on, and a later field overrules. */
static enum link_speed decode_speed(struct bytes port_info)
{
	const uint8_t base = field_get8(port_info, PORT_INFO_SPEED_ACTIVE);
	const uint8_t extended = field_get8(port_info, PORT_INFO_SPEED_EXT_ACTIVE);

	if (field_get(port_info, PORT_INFO_SPEED_EXT2_ACTIVE))
		return SPEED_XDR;
	if (extended)
		return (enum link_speed)(SPEED_FDR + __builtin_ctz(extended));
	return base ? (enum link_speed)MIN(__builtin_ctz(base), SPEED_QDR) : SPEED_SDR;
}

void model_keep_port_info(struct model *model, struct port_ref port, struct bytes port_info)
{
	struct topology_port *facts = model_port_facts(model, port);

	memcpy(model_port(model, port)->info, port_info.data, SMP_DATA_SIZE);
	facts->lanes = link_widest(field_get8(port_info, PORT_INFO_WIDTH_ACTIVE)) ?: DEFAULT_LANES;
	facts->speed = (uint8_t)decode_speed(port_info);
}

#define UNREACHED UINT8_MAX

static uint8_t hops_beyond(const struct model *model, uint32_t node)
{
	return model_is_switch(model, node)
		       ? (uint8_t)MIN(model->nodes[node].hops + 1, UNREACHED - 1)
		       : 1;
}

static void plug(struct model *model, struct port_ref port, struct port_ref peer)
{
	model_port_facts(model, port)->peer_node = peer.node;
	model_port_facts(model, port)->peer_port = peer.port;
	model_port(model, port)->flags |= MODEL_TO_SET;
	model->generation++;
}

void cabling_connect(struct model *model, struct port_ref near, struct port_ref far)
{
	struct model_node *reached = &model->nodes[far.node];
	const uint8_t hops = hops_beyond(model, near.node);

	plug(model, near, far);
	plug(model, far, near);
	if (model_is_switch(model, far.node) &&
	    (!(reached->flags & MODEL_PRESENT) || hops < reached->hops)) {
		reached->entry_port = far.port;
		reached->hops = hops;
	}
}

static void unplug(struct model *model, struct port_ref port)
{
	struct model_port *end = model_port(model, port);
	bool any_left = model_is_switch(model, port.node);

	plug(model, port, (struct port_ref){ .node = NO_NODE });
	field_set((struct writable_bytes){ end->info, sizeof(end->info) }, PORT_INFO_STATE,
		  IBV_PORT_DOWN);
	if (any_left || port_ref_equal(port, model->home))
		return;
	end->flags &= MODEL_KNOWN;
	for (port.port = 1; port.port <= model->topology.nodes[port.node].port_count; port.port++)
		any_left |= model_peer(model, port).node != NO_NODE;
	if (!any_left && port.node != model->home.node)
		model->nodes[port.node].flags &= MODEL_QUEUED;
}

static void remove_cable(struct model *model, struct port_ref port)
{
	const struct port_ref peer = model_peer(model, port);

	if (peer.node != NO_NODE) {
		unplug(model, port);
		unplug(model, peer);
	}
}

static void drop_switch(struct model *model, uint32_t node)
{
	for (struct port_ref port = { node, 0 };
	     port.port <= model->topology.nodes[node].port_count; port.port++) {
		remove_cable(model, port);
		model_port(model, port)->flags &= MODEL_KNOWN;
	}
	model->nodes[node].flags &= MODEL_QUEUED;
}

static void reach_beyond(struct model *model, struct port_ref port, uint32_t *queue,
			 uint32_t *count)
{
	const struct port_ref peer = model_peer(model, port);

	if (peer.node == NO_NODE || model->nodes[peer.node].hops != UNREACHED)
		return;
	model->nodes[peer.node].entry_port = peer.port;
	model->nodes[peer.node].hops = hops_beyond(model, port.node);
	queue[(*count)++] = peer.node;
}

/* Breadth first from the manager's port. `queue` has room for every node. */
static void find_routes(struct model *model, uint32_t *queue)
{
	uint32_t count = 0;

	for (uint32_t node = 0; node < model->topology.node_count; node++)
		if (model_is_switch(model, node) && node != model->home.node)
			model->nodes[node].hops = UNREACHED;
	if (model_is_switch(model, model->home.node))
		queue[count++] = model->home.node;
	else
		reach_beyond(model, model->home, queue, &count);
	for (uint32_t at = 0; at < count; at++)
		for (struct port_ref port = { queue[at], 1 };
		     port.port <= model->topology.nodes[port.node].port_count; port.port++)
			reach_beyond(model, port, queue, &count);
}

static bool is_entry(const struct model *model, struct port_ref port)
{
	return model_is_switch(model, port.node) && model->nodes[port.node].entry_port == port.port;
}

void cabling_cut(struct sm *sm, struct port_ref port)
{
	struct model *model = &sm->model;
	const struct port_ref peer = model_peer(model, port);

	if (peer.node == NO_NODE)
		return;
	if (!is_entry(model, port) && !is_entry(model, peer)) {
		remove_cable(model, port);
		return;
	}

	uint32_t *queue = calloc(model->topology.node_count, sizeof(*queue));

	if (!queue) {
		sm_trouble(sm, ENOMEM, "the subnet manager has run out of memory");
		model_port(model, port)->flags |= MODEL_TO_READ;
		return;
	}
	sm_requests_redirect(sm->requests, is_entry(model, port) ? port.node : peer.node);
	remove_cable(model, port);
	find_routes(model, queue);
	free(queue);
	for (uint32_t node = 0; node < model->topology.node_count; node++)
		if (model->nodes[node].hops == UNREACHED &&
		    model->nodes[node].flags & MODEL_PRESENT)
			drop_switch(model, node);
}
