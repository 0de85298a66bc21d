#include "mgmt/sm/opa/mappings.h"

#include "mgmt/sm/opa/attributes.h"
#include "mgmt/sm/policy.h"
#include "proto/opa/smp.h"

#define MANAGEMENT 15 /* both the channel and the lane */
#define SPARE_CHANNEL 31

enum step {
	STEP_PKEYS,
	STEP_SL_TO_SC,
	STEP_SC_TO_SL,
	STEP_SC_TO_SC,
	STEP_RECEIVE,
	STEP_TRANSMIT,
	STEP_NEIGHBOR,
	STEPS,
};

static const uint16_t ATTRIBUTES[STEPS] = {
	[STEP_PKEYS] = SMP_ATTRIBUTE_PKEY_TABLE,
	[STEP_SL_TO_SC] = OPA_ATTRIBUTE_SL_TO_SC,
	[STEP_SC_TO_SL] = OPA_ATTRIBUTE_SC_TO_SL,
	[STEP_SC_TO_SC] = OPA_ATTRIBUTE_SC_TO_SC,
	[STEP_RECEIVE] = OPA_ATTRIBUTE_SC_TO_VL_RECEIVE,
	[STEP_TRANSMIT] = OPA_ATTRIBUTE_SC_TO_VL_TRANSMIT,
	[STEP_NEIGHBOR] = OPA_ATTRIBUTE_SC_TO_VL_NEIGHBOR,
};

/* With a partition file, the keys are the policy's to write. */
static bool fill_pkeys(const struct sm *sm, struct port_ref port, struct sm_request *request)
{
	size_t count;
	const uint16_t *keys = policy_pkey_table(sm, port, &count);

	if (sm->options.policy.given[POLICY_PARTITIONS])
		return false;
	for (uint32_t index = 0; index < count; index++)
		field_set(sm_request_data(request), smp_entry(index, 16), keys[index]);
	return true;
}

/* Each of verbs' 16 service levels has the channel of its number, but for the last. */
static void fill_channels(enum step step, uint8_t map[OPA_MAP_SIZE])
{
	for (uint32_t index = 0; index < OPA_MAP_SIZE; index++)
		map[index] = (uint8_t)index;
	if (step != STEP_SC_TO_SC) {
		map[MANAGEMENT] = SPARE_CHANNEL;
		map[SPARE_CHANNEL] = MANAGEMENT;
	}
}

static void fill_lanes(uint32_t lanes, uint8_t map[OPA_MAP_SIZE])
{
	for (uint32_t channel = 0; channel < OPA_MAP_SIZE; channel++)
		map[channel] = (uint8_t)(channel == MANAGEMENT ? MANAGEMENT : channel % lanes);
}

static bool is_wanted(const struct model *model, struct port_ref port, enum step step)
{
	if (step <= STEP_SC_TO_SL)
		return model_is_end_port(model, port);
	if (step == STEP_SC_TO_SC)
		return !port.port;
	return port.port && model_peer(model, port).node != NO_NODE &&
	       model_port_state(model, port) == IBV_PORT_INIT;
}

/* False if the port has no such table. */
static bool fill(const struct sm *sm, struct port_ref port, enum step step,
		 struct sm_request *request)
{
	const uint32_t one = opa_modifier(OPA_MODIFIER_COUNT, 1);

	if (!is_wanted(&sm->model, port, step))
		return false;
	request->to = port;
	request->method = MAD_METHOD_SET;
	request->attribute = ATTRIBUTES[step];
	if (step == STEP_PKEYS)
		return fill_pkeys(sm, port, request);
	if (step >= STEP_RECEIVE) {
		request->modifier = one | opa_modifier(OPA_MODIFIER_PORT, port.port);
		fill_lanes(opa_link_lanes(sm, port), request->data);
		return true;
	}
	if (step == STEP_SC_TO_SC)
		request->modifier = one | opa_modifier(OPA_MODIFIER_ALL_INGRESS, true) |
				    opa_modifier(OPA_MODIFIER_ALL_EGRESS, true) |
				    opa_modifier(OPA_MODIFIER_INGRESS_PORT, 1) |
				    opa_modifier(OPA_MODIFIER_PORT, 1);
	fill_channels(step, request->data);
	return true;
}

static bool next(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	for (; model_seek_port(&sm->model, &cursor->port); cursor->port.port++, cursor->step = 0)
		while (model_port(&sm->model, cursor->port)->flags & MODEL_FRESH &&
		       cursor->step < STEPS)
			if (fill(sm, cursor->port, (enum step)cursor->step++, request))
				return true;
	return false;
}

static bool is_opa(struct sm *sm)
{
	return sm->options.is_opa;
}

const struct sm_stage opa_mappings_stage = { .name = "mapping tables",
					     .begin = is_opa,
					     .next = next };
