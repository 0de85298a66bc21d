#include "mgmt/sm/cabling.h"

#include <errno.h>
#include <stdlib.h>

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
