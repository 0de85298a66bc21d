/* mgmt/sm/discovery.c: brings the model up to date by directed route. */
#include "mgmt/sm/internal.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

/* Nothing else is asked until the manager's own link is known to be up. While it is down the model
 * stays as it is, since the subnet goes on without its manager. */
enum home_state {
	HOME_TO_ASK,
	HOME_NOT_UP,
	HOME_UP,
};

struct sm_discovery {
	uint32_t first, last; /* the queue of nodes that have flags */
	uint32_t current;     /* the node that the cursor is in */
	enum home_state home;
};

/* A flag, and the request that it stands for. A request's context is its flag. */
struct question {
	uint16_t flag, attribute;
};

static const struct question NODE_QUESTIONS[] = {
	{ MODEL_TO_READ, SMP_ATTRIBUTE_SWITCH_INFO },
	{ MODEL_TO_ACKNOWLEDGE, SMP_ATTRIBUTE_SWITCH_INFO },
	{ MODEL_TO_DESCRIBE, SMP_ATTRIBUTE_NODE_DESCRIPTION },
};

static const struct question PORT_QUESTIONS[] = {
	{ MODEL_TO_READ, SMP_ATTRIBUTE_PORT_INFO },
	{ MODEL_TO_PROBE, SMP_ATTRIBUTE_NODE_INFO },
	{ MODEL_TO_IDENTIFY, SMP_ATTRIBUTE_NODE_INFO },
};

static void enqueue(struct sm *sm, uint32_t node)
{
	struct sm_discovery *discovery = sm->discovery;
	struct model_node *nodes = sm->model.nodes;

	if (nodes[node].flags & MODEL_QUEUED)
		return;
	nodes[node].flags |= MODEL_QUEUED;
	nodes[node].next_queued = NO_NODE;
	*(discovery->first == NO_NODE ? &discovery->first : &nodes[discovery->last].next_queued) =
		node;
	discovery->last = node;
}

static uint32_t dequeue(struct sm *sm)
{
	const uint32_t node = sm->discovery->first;

	if (node != NO_NODE) {
		sm->discovery->first = sm->model.nodes[node].next_queued;
		sm->model.nodes[node].flags &= (uint16_t)~MODEL_QUEUED;
	}
	return node;
}

static void mark_node(struct sm *sm, uint32_t node, uint16_t flags)
{
	sm->model.nodes[node].flags |= flags;
	enqueue(sm, node);
}

static void mark_port(struct sm *sm, struct port_ref port, uint16_t flags)
{
	model_port(&sm->model, port)->flags |= flags;
	enqueue(sm, port.node);
}

static void mark_for_sweep(struct sm *sm, uint32_t node)
{
	struct model *model = &sm->model;
	uint16_t flags =
		model_is_switch(model, node) && sm->sweeping >= SM_SWEEP_LIGHT ? MODEL_TO_READ : 0;

	if (sm->sweeping >= SM_SWEEP_HEAVY)
		flags |= MODEL_TO_DESCRIBE;
	if (sm->sweeping == SM_SWEEP_ANEW) {
		flags |= MODEL_FRESH | MODEL_TO_FILL;
		for (struct port_ref port = { node, 0 };
		     port.port <= model->topology.nodes[node].port_count; port.port++)
			model_port(model, port)->flags |= MODEL_FRESH;
	}
	mark_node(sm, node, flags);
}

/* Every node is queued, since traps and failures have left flags anywhere. */
static bool begin(struct sm *sm)
{
	struct model *model = &sm->model;

	for (uint32_t index = 0; index < model->topology.port_count; index++) {
		uint16_t *flags = &model->ports[index].flags;

		if (*flags & MODEL_TO_RETRY)
			*flags |= MODEL_TO_READ;
		*flags &= (uint16_t) ~(MODEL_TO_RETRY | MODEL_FOLLOWED);
	}
	sm->discovery->current = NO_NODE;
	sm->discovery->home = HOME_TO_ASK;
	for (uint32_t node = 0; node < model->topology.node_count; node++)
		if (model->nodes[node].flags & MODEL_PRESENT)
			mark_for_sweep(sm, node);
	return true;
}

/* Takes the first question from `*step` on whose flag is set. */
static bool take_question(const struct question questions[3], uint16_t *flags, uint32_t *step,
			  struct sm_request *request)
{
	for (; *step < ARRAY_SIZE(PORT_QUESTIONS); ++*step) {
		const struct question *question = &questions[*step];

		if (*flags & question->flag) {
			*flags &= (uint16_t)~question->flag;
			request->attribute = question->attribute;
			request->context = question->flag;
			++*step;
			return true;
		}
	}
	return false;
}

/* A port by which the node can be asked about itself. */
static struct port_ref any_port(const struct model *model, uint32_t node)
{
	struct port_ref port = { node, model->topology.nodes[node].port_count };

	if (node == model->home.node)
		return model->home;
	while (port.port &&
	       (model_is_switch(model, node) || model_peer(model, port).node == NO_NODE))
		port.port--;
	return port;
}

static bool next_of_node(struct model *model, uint32_t node, struct sm_cursor *cursor,
			 struct sm_request *request)
{
	if (take_question(NODE_QUESTIONS, &model->nodes[node].flags, &cursor->block, request)) {
		request->to = any_port(model, node);
		if (request->context == MODEL_TO_ACKNOWLEDGE)
			field_set(model_rewrite_switch_info(model, request),
				  SWITCH_INFO_PORT_STATE_CHANGE, true);
		return true;
	}
	for (; cursor->port.port <= model->topology.nodes[node].port_count;
	     cursor->port.port++, cursor->step = 0) {
		uint16_t *flags = &model_port(model, cursor->port)->flags;

		if (!(*flags & (MODEL_TO_READ | MODEL_TO_PROBE | MODEL_TO_IDENTIFY)) ||
		    !take_question(PORT_QUESTIONS, flags, &cursor->step, request))
			continue;
		request->to = cursor->port;
		request->modifier = request->context == MODEL_TO_READ ? cursor->port.port : 0;
		request->beyond = request->context == MODEL_TO_PROBE ? cursor->port.port : 0;
		return true;
	}
	return false;
}

static bool next(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	struct sm_discovery *discovery = sm->discovery;

	request->method = MAD_METHOD_GET;
	if (discovery->home == HOME_TO_ASK) {
		discovery->home = HOME_NOT_UP;
		request->to = sm->model.home;
		request->modifier = request->to.port;
		request->attribute = request->to.node == NO_NODE ? SMP_ATTRIBUTE_NODE_INFO
								 : SMP_ATTRIBUTE_PORT_INFO;
		return true;
	}
	if (discovery->home == HOME_NOT_UP)
		return false;
	while (discovery->current == NO_NODE ||
	       !next_of_node(&sm->model, discovery->current, cursor, request)) {
		discovery->current = dequeue(sm);
		if (discovery->current == NO_NODE)
			return false;
		*cursor = (struct sm_cursor){ .port.node = discovery->current };
	}
	return true;
}

/* Returns the node that a NodeInfo describes, or NO_NODE after noting the trouble. */
static uint32_t find_or_add(struct sm *sm, struct bytes node_info, struct identity *identity)
{
	struct error err;

	if (!identity_decode(node_info, identity)) {
		sm_trouble(sm, EPROTO, "node %#018" PRIx64 " gives an impossible NodeInfo",
			   identity->node.guid);
		return NO_NODE;
	}

	const uint32_t known = topology_find_guid(&sm->model.topology, identity->node.guid);
	const int added = known == NO_NODE ? model_add_node(&sm->model, &identity->node, &err) : 0;

	if (added < 0) {
		sm_trouble(sm, err.code, "%s", err.text);
		return NO_NODE;
	}
	return known == NO_NODE ? (uint32_t)added : known;
}

static void welcome(struct sm *sm, struct port_ref port, struct bytes node_info)
{
	const bool is_switch = model_is_switch(&sm->model, port.node);

	model_keep_node_info(&sm->model, port, node_info);
	if (!(sm->model.nodes[port.node].flags & MODEL_PRESENT))
		mark_node(sm, port.node,
			  MODEL_PRESENT | MODEL_FRESH | MODEL_TO_DESCRIBE |
				  (is_switch ? MODEL_TO_READ | MODEL_TO_FILL : 0));
	if (!is_switch)
		mark_port(sm, port, MODEL_TO_READ);
}

static void found_home(struct sm *sm, struct bytes node_info)
{
	struct identity identity;
	const uint32_t node = find_or_add(sm, node_info, &identity);

	if (node == NO_NODE)
		return;
	sm->model.home =
		(struct port_ref){ node,
				   identity.node.kind == NODE_SWITCH ? 0 : identity.entry_port };
	welcome(sm, sm->model.home, node_info);
	model_port(&sm->model, sm->model.home)->flags = 0;
	sm->discovery->home = HOME_TO_ASK;
}

/* Either two nodes share a GUID, or a cable has moved, which reading its old place will show. */
static bool is_taken(struct sm *sm, struct port_ref near, struct port_ref far,
		     const struct topology_node *claim)
{
	const struct model *model = &sm->model;
	const struct topology_node *known = &model->topology.nodes[far.node];

	if (known->kind == claim->kind && known->port_count == claim->port_count && far.port &&
	    !port_ref_equal(near, far)) {
		const struct port_ref rival = model_peer(model, far);

		if (rival.node == NO_NODE)
			return false;
		mark_port(sm, rival, MODEL_TO_READ | MODEL_TO_PROBE);
	}
	sm_trouble(sm, EEXIST,
		   "the node behind port %u of \"%s\" has the GUID %#018" PRIx64
		   " of \"%s\", and is left out; give it a GUID of its own",
		   near.port, model->topology.nodes[near.node].description, claim->guid,
		   known->description);
	return true;
}

static bool in_reach(const struct model *model, struct port_ref port)
{
	if (model_is_switch(model, port.node))
		return model->nodes[port.node].flags & MODEL_PRESENT;
	return port_ref_equal(port, model->home) || model_peer(model, port).node != NO_NODE;
}

static void found_neighbor(struct sm *sm, struct port_ref near, struct bytes node_info)
{
	struct model *model = &sm->model;
	struct identity identity;
	const uint32_t node = find_or_add(sm, node_info, &identity);
	const struct port_ref far = { node, identity.entry_port };

	if (node == NO_NODE || !port_ref_equal(model_peer(model, near), far)) {
		cabling_cut(sm, near);
		if (!in_reach(model, near))
			return;
		if (node == NO_NODE || is_taken(sm, near, far, &identity.node)) {
			model_port(model, near)->flags |= MODEL_TO_RETRY;
			return;
		}
		cabling_connect(model, near, far);
		if (model_port_state(model, near) == IBV_PORT_DOWN)
			mark_port(sm, near, MODEL_TO_READ);
	}
	model_port(model, near)->flags |= MODEL_FOLLOWED;
	model_port(model, far)->flags |= MODEL_FOLLOWED;
	model_port(model, far)->flags &= (uint16_t)~MODEL_TO_PROBE;
	welcome(sm, far, node_info);
	if (model_port_present(model, far) &&
	    model_port_state(model, far) != model_port_state(model, near))
		mark_port(sm, far, MODEL_TO_READ);
}

static void read_port(struct sm *sm, struct port_ref port, struct bytes port_info)
{
	struct model *model = &sm->model;
	uint16_t *flags = &model_port(model, port)->flags;
	const uint8_t state = field_get8(port_info, PORT_INFO_STATE);
	const bool is_new =
		!(*flags & MODEL_PRESENT) || state < model_port_state(model, port) ||
		(state > IBV_PORT_DOWN && model_port_state(model, port) == IBV_PORT_DOWN);
	const bool leads_on = model_is_switch(model, port.node) ? port.port != 0
								: port_ref_equal(port, model->home);

	model_keep_port_info(model, port, port_info);
	*flags |= MODEL_PRESENT | MODEL_KNOWN | MODEL_TO_SET | (is_new ? MODEL_FRESH : 0);
	if (port_ref_equal(port, model->home))
		sm->discovery->home = state > IBV_PORT_DOWN || !port.port ? HOME_UP : HOME_NOT_UP;
	if (!leads_on || sm->discovery->home != HOME_UP)
		return;
	if (state <= IBV_PORT_DOWN)
		cabling_cut(sm, port);
	else if (!(*flags & (MODEL_FOLLOWED | MODEL_TO_RETRY)) &&
		 (model_peer(model, port).node == NO_NODE || *flags & MODEL_FRESH ||
		  sm->sweeping >= SM_SWEEP_HEAVY))
		mark_port(sm, port, MODEL_TO_PROBE);
}

/* The ports are read after PortStateChange is cleared, so that no change falls between the two.
 * Only the master may clear it. */
static void read_switch(struct sm *sm, const struct sm_request *request, struct bytes switch_info)
{
	struct model *model = &sm->model;
	const uint32_t node = request->to.node;
	const bool is_set = request->method == MAD_METHOD_SET;
	const bool has_changed = field_get(switch_info, SWITCH_INFO_PORT_STATE_CHANGE);
	const struct field top = *sm->options.dialect->linear_top;
	const bool was_reset = field_get(switch_info, top) < model_switch_field(model, node, top);

	model_keep_switch_info(model, node, switch_info);
	if (was_reset)
		model->nodes[node].flags |= MODEL_FRESH | MODEL_TO_FILL;
	if (has_changed && !is_set && sm->state == SM_STATE_MASTER) {
		mark_node(sm, node, MODEL_TO_ACKNOWLEDGE);
		return;
	}
	if (!is_set && !has_changed && !(model->nodes[node].flags & MODEL_FRESH) &&
	    sm->sweeping < SM_SWEEP_HEAVY)
		return;
	for (struct port_ref port = { node, 0 };
	     port.port <= model->topology.nodes[node].port_count; port.port++)
		mark_port(sm, port, MODEL_TO_READ);
}

static void response(struct sm *sm, const struct sm_request *request, struct bytes data)
{
	if (request->to.node == NO_NODE)
		found_home(sm, data);
	else if (!in_reach(&sm->model, request->to))
		return;
	else if (request->beyond)
		found_neighbor(sm, request->to, data);
	else if (request->attribute == SMP_ATTRIBUTE_PORT_INFO)
		read_port(sm, request->to, data);
	else if (request->attribute == SMP_ATTRIBUTE_SWITCH_INFO)
		read_switch(sm, request, data);
	else if (request->attribute == SMP_ATTRIBUTE_NODE_INFO)
		model_keep_node_info(&sm->model, request->to, data);
	else
		model_keep_description(&sm->model, request->to.node, data);
}

static bool is_too_far(const struct model *model, const struct sm_request *request)
{
	uint8_t path[DIRECTED_HOPS_MAX + 1];

	return request->beyond &&
	       model_directed_route(model, request->to, path) == DIRECTED_HOPS_MAX;
}

static bool failed(struct sm *sm, const struct sm_request *request, int status UNUSED)
{
	struct model *model = &sm->model;

	if (request->to.node == NO_NODE)
		return false;
	if (!in_reach(model, request->to) || is_too_far(model, request))
		return true;
	if (request->beyond && model_port_state(model, request->to) == IBV_PORT_DOWN)
		return true;
	if (request->attribute == SMP_ATTRIBUTE_SWITCH_INFO ||
	    request->attribute == SMP_ATTRIBUTE_NODE_DESCRIPTION)
		model->nodes[request->to.node].flags |= (uint16_t)request->context;
	else
		model_port(model, request->to)->flags |= MODEL_TO_RETRY;
	return false;
}

static bool end(struct sm *sm)
{
	return sm->discovery->home == HOME_UP;
}

const struct sm_stage discovery_stage = { .name = "discovery",
					  .begin = begin,
					  .next = next,
					  .response = response,
					  .fail = failed,
					  .end = end };

int discovery_create(struct sm *sm, struct error *err)
{
	sm->discovery = malloc(sizeof(*sm->discovery));
	if (!sm->discovery)
		return sm_out_of_memory(err);
	*sm->discovery = (struct sm_discovery){ .first = NO_NODE, .current = NO_NODE };
	return 0;
}

void discovery_destroy(struct sm *sm)
{
	free(sm->discovery);
}
