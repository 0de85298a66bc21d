/* mgmt/sm/port_settings.c: gives each end port its LIDs, writes each port's PortInfo, and takes its
 * link from Init to Active. */
#include "mgmt/sm/internal.h"

#include <errno.h>

/* Where a port's LID comes from. Each source serves all ports before the next is tried. */
enum source {
	SOURCE_PORT,
	SOURCE_OWNER,
	SOURCE_LOWEST_FREE,
	SOURCES,
};

static struct lid_range range_of(const struct sm *sm)
{
	return lid_range(sm->options.first_lid, sm->options.last_lid);
}

static bool is_free(const struct sm *sm, uint32_t lid, uint8_t lmc)
{
	const uint32_t count = 1U << lmc;

	if (!lid_range_holds(range_of(sm), lid, lmc))
		return false;
	for (uint32_t each = lid; each < MIN(lid + count, sm->model.lid_limit); each++)
		if (model_lid_holder(&sm->model, each).node != NO_NODE)
			return false;
	return true;
}

/* `*next` is where the last search for that many LIDs ended. Returns 0 if none are left. */
static uint32_t lowest_free(const struct sm *sm, uint8_t lmc, uint32_t *next)
{
	const struct lid_range range = range_of(sm);

	*next = MAX(*next, range.first);
	while (*next <= range.last && !is_free(sm, *next, lmc))
		++*next;
	return *next <= range.last ? *next : 0;
}

static uint32_t preferred(const struct sm *sm, struct port_ref port)
{
	const struct sm_options *options = &sm->options;

	return options->preferred_lid
		       ? options->preferred_lid(options->owner,
						sm->model.topology.nodes[port.node].guid, port.port)
		       : 0;
}

/* Returns how many ports are still without. */
static uint32_t assign_from(struct sm *sm, enum source source)
{
	struct model *model = &sm->model;
	uint32_t next[2] = { 0 }, without = 0;

	for (struct port_ref port = { 0 }; model_seek_port(model, &port); port.port++) {
		if (!model_is_end_port(model, port) || model_lid(model, port))
			continue;

		const uint8_t lmc = port.port ? sm->options.lmc : 0;
		uint32_t lid = sm->options.dialect->held_lid(sm, port);

		if (source == SOURCE_OWNER)
			lid = preferred(sm, port);
		else if (source == SOURCE_LOWEST_FREE)
			lid = lowest_free(sm, lmc, &next[lmc != 0]);
		if (is_free(sm, lid, lmc))
			model_give_lids(model, port, lid, lmc);
		else
			without++;
	}
	return without;
}

static bool assign(struct sm *sm)
{
	uint32_t without = 1;

	/* Another master may have given out others meanwhile. */
	if (sm->sweeping == SM_SWEEP_ANEW)
		model_forget_lids(&sm->model);
	for (enum source source = 0; without && source < SOURCES; source++)
		without = assign_from(sm, source);
	if (without)
		sm_trouble(sm, ENOSPC, "no LIDs are left for %u ports; lower --lmc", without);
	return false;
}

const struct sm_stage lids_stage = { .name = "LIDs", .begin = assign };

/* The three times are 4.096 us << N. */
#define SUBNET_TIMEOUT 18
#define HOQ_LIFE_TO_SWITCH 18
#define HOQ_LIFE_TO_HOST 16
#define VL_STALL_COUNT 7
#define ERROR_LIMIT 8

static bool has_link(const struct model *model, struct port_ref port)
{
	return port.port || model->topology.nodes[port.node].enhanced_port0;
}

/* The port itself for a switch's port 0, which has no far end to agree with. */
static struct port_ref partner(const struct model *model, struct port_ref port)
{
	return port.port ? model_peer(model, port) : port;
}

/* Whether the link is up, and both of its ends are known. */
static bool can_be_set(const struct model *model, struct port_ref port)
{
	const struct port_ref other = partner(model, port);

	return other.node != NO_NODE && model_port_present(model, other) &&
	       model_lid(model, port) &&
	       (!port.port || model_port_state(model, port) >= IBV_PORT_INIT);
}

static uint64_t lesser(struct bytes a, struct bytes b, struct field field)
{
	return MAX(MIN(field_get(a, field), field_get(b, field)), 1);
}

static void choose_addresses(const struct sm *sm, struct port_ref port, struct writable_bytes wish)
{
	const struct topology_port *facts = model_port_facts(&sm->model, port);

	field_set(wish, PORT_INFO_GID_PREFIX, sm->options.prefix);
	field_set(wish, PORT_INFO_LID, facts->lid);
	field_set(wish, PORT_INFO_LMC, facts->lmc);
	field_set(wish, PORT_INFO_SM_LID, model_lid(&sm->model, sm->model.home));
	field_set(wish, PORT_INFO_SM_SL, 0);
	field_set(wish, PORT_INFO_SUBNET_TIMEOUT, SUBNET_TIMEOUT);
}

static void choose_link(const struct model *model, struct port_ref port, struct writable_bytes wish)
{
	const struct port_ref other = partner(model, port);
	const struct bytes own = model_port_info(model, port), far = model_port_info(model, other);

	field_set(wish, PORT_INFO_NEIGHBOR_MTU, lesser(own, far, PORT_INFO_MTU_CAP));
	field_set(wish, PORT_INFO_OPERATIONAL_VLS, lesser(own, far, PORT_INFO_VL_CAP));
	field_set(wish, PORT_INFO_PHYSICAL_ERROR_LIMIT, ERROR_LIMIT);
	field_set(wish, PORT_INFO_OVERRUN_LIMIT, ERROR_LIMIT);
	if (model_is_end_port(model, port))
		return;
	field_set(wish, PORT_INFO_VL_STALL_COUNT, VL_STALL_COUNT);
	field_set(wish, PORT_INFO_HOQ_LIFE,
		  model_is_switch(model, other.node) ? HOQ_LIFE_TO_SWITCH : HOQ_LIFE_TO_HOST);
}

/* Fills the request's data with the PortInfo that the port should have. */
static void choose_settings(const struct sm *sm, struct port_ref port, struct sm_request *request)
{
	const struct writable_bytes wish = sm_request_data(request);

	memcpy(wish.data, model_port(&sm->model, port)->info, wish.length);
	if (model_is_end_port(&sm->model, port))
		choose_addresses(sm, port, wish);
	if (has_link(&sm->model, port))
		choose_link(&sm->model, port, wish);
	policy_port_settings(sm, port, wish);
}

/* Zeros leave the physical link as it is. `state` may be IBV_PORT_NOP. */
static void make_set(const struct model *model, struct port_ref port, enum ibv_port_state state,
		     struct sm_request *request)
{
	const struct writable_bytes data = sm_request_data(request);

	request->to = port;
	request->method = MAD_METHOD_SET;
	request->attribute = SMP_ATTRIBUTE_PORT_INFO;
	request->modifier = port.port;
	if (model_port_can(model, port, PORT_CAP_EXTENDED_SPEEDS))
		request->modifier |= PORT_MODIFIER_EXTENDED_SPEEDS;
	field_set(data, PORT_INFO_STATE, state);
	field_set(data, PORT_INFO_PHYS_STATE, 0);
	field_set(data, PORT_INFO_LINK_DOWN_DEFAULT, 0);
	field_set(data, PORT_INFO_WIDTH_ENABLED, 0);
	field_set(data, PORT_INFO_SPEED_ENABLED, 0);
	field_set(data, PORT_INFO_SPEED_EXT_ENABLED, 0);
	field_set(data, PORT_INFO_SPEED_EXT2_ENABLED, 0);
	field_set(data, PORT_INFO_CLIENT_REREGISTER, false);
}

static bool next_setting(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	struct model *model = &sm->model;

	while (model_seek_port(model, &cursor->port)) {
		const struct port_ref port = cursor->port;
		struct model_port *known = model_port(model, port);

		cursor->port.port++;
		if (!(known->flags & MODEL_TO_SET) || !can_be_set(model, port))
			continue;

		const bool arms =
			has_link(model, port) && model_port_state(model, port) == IBV_PORT_INIT;

		choose_settings(sm, port, request);
		if (arms || memcmp(request->data, known->info, SMP_DATA_SIZE) != 0) {
			make_set(model, port, arms ? IBV_PORT_ARMED : IBV_PORT_NOP, request);
			return true;
		}
		known->flags &= (uint16_t)~MODEL_TO_SET;
	}
	return false;
}

static bool next_activation(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	struct model *model = &sm->model;

	while (model_seek_port(model, &cursor->port)) {
		const struct port_ref port = cursor->port;
		const bool is_fresh = model_port(model, port)->flags & MODEL_FRESH;
		const uint8_t state = model_port_state(model, port);

		cursor->port.port++;
		if ((state != IBV_PORT_ARMED && !is_fresh) || state < IBV_PORT_ARMED ||
		    !can_be_set(model, port) ||
		    model_port_state(model, partner(model, port)) < IBV_PORT_ARMED)
			continue;

		const bool reregisters = is_fresh && model_is_end_port(model, port) &&
					 model_port_can(model, port, PORT_CAP_CLIENT_REREGISTER);

		if (state != IBV_PORT_ARMED && !reregisters)
			continue;
		choose_settings(sm, port, request);
		make_set(model, port, state == IBV_PORT_ARMED ? IBV_PORT_ACTIVE : IBV_PORT_NOP,
			 request);
		field_set(sm_request_data(request), PORT_INFO_CLIENT_REREGISTER, reregisters);
		return true;
	}
	return false;
}

/* A link that has fallen back meanwhile is discovery's to deal with. */
static void was_set(struct sm *sm, const struct sm_request *request, struct bytes port_info)
{
	struct model_port *known = model_port(&sm->model, request->to);

	if (field_get(port_info, PORT_INFO_STATE) < model_port_state(&sm->model, request->to)) {
		known->flags |= MODEL_TO_RETRY;
		sm_sweep_soon(sm, SM_SWEEP_CHANGES);
		return;
	}
	model_keep_port_info(&sm->model, request->to, port_info);
	known->flags &= (uint16_t)~MODEL_TO_SET;
}

/* The Set may have taken effect all the same, since a repeated change of state is refused. */
static bool was_not_set(struct sm *sm, const struct sm_request *request, int status UNUSED)
{
	model_port(&sm->model, request->to)->flags |= MODEL_TO_RETRY;
	return false;
}

const struct sm_stage port_settings_stage = {
	.name = "port settings", .next = next_setting, .response = was_set, .fail = was_not_set
};

const struct sm_stage activation_stage = {
	.name = "activation", .next = next_activation, .response = was_set, .fail = was_not_set
};
