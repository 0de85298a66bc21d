/* mgmt/sm/policy/qos.c: the lanes of each port, its SL-to-VL tables and its arbitration tables. */
#include "mgmt/sm/policy/internal.h"

/* Returns a port's QoS settings: NULL without QoS, or for a base port 0, which has no lanes. */
static const struct qos_settings *settings_of(const struct sm *sm, struct port_ref port)
{
	const struct policy_config *config = &sm->policy->config;
	const enum node_kind kind = sm->model.topology.nodes[port.node].kind;

	if (!config->has_qos)
		return NULL;
	if (kind != NODE_SWITCH)
		return &config->qos[kind == NODE_ROUTER ? QOS_ROUTER : QOS_ADAPTER];
	if (port.port)
		return &config->qos[QOS_SWITCH_EXTERNAL];
	return field_get(model_switch_info(&sm->model, port.node), SWITCH_INFO_ENHANCED_PORT0)
		       ? &config->qos[QOS_SWITCH_PORT0]
		       : NULL;
}

static uint8_t vl_code_limit(const struct sm *sm, struct port_ref port)
{
	const struct qos_settings *qos = port.node == NO_NODE ? NULL : settings_of(sm, port);

	return qos && qos->max_vls < DATA_LANES_MAX ? log2_ceil(qos->max_vls + 1U) : VL_CODE_FOR_15;
}

void qos_port_settings(const struct sm *sm, struct port_ref port, struct writable_bytes info)
{
	const struct qos_settings *qos = settings_of(sm, port);
	uint8_t limit = port.port ? sm->policy->config.max_vl_code : 0; /* it is for cables */

	if (!qos && !limit)
		return;
	if (qos)
		field_set(info, PORT_INFO_VL_HIGH_LIMIT, qos->high_limit);
	/* Both ends of a link must agree. */
	limit = MIN(limit ? limit : VL_CODE_FOR_15, vl_code_limit(sm, port));
	limit = MIN(limit, vl_code_limit(sm, model_peer(&sm->model, port)));
	if (field_get((struct bytes){ info.data, info.length }, PORT_INFO_OPERATIONAL_VLS) > limit)
		field_set(info, PORT_INFO_OPERATIONAL_VLS, limit);
}

/* A lane that the port does not run wraps around to one that it does, as under OpenSM. */
static uint8_t running_lane(const struct sm *sm, struct port_ref port, uint8_t lane)
{
	const uint8_t code =
		field_get8(model_port_info(&sm->model, port), PORT_INFO_OPERATIONAL_VLS);

	return lane == MANAGEMENT_VL ? lane : (uint8_t)(lane % (1U << (MAX(code, 1) - 1)));
}

bool policy_sl_to_vl(const struct sm *sm, struct port_ref port, struct writable_bytes data)
{
	const struct qos_settings *qos = settings_of(sm, port);

	if (!qos || !model_port_can(&sm->model, port, PORT_CAP_SL_MAPPING))
		return false;
	for (uint32_t sl = 0; sl < SMP_SERVICE_LEVELS; sl++)
		field_set(data, smp_entry(sl, 4), running_lane(sm, port, qos->sl_to_vl[sl]));
	return true;
}

/* Fills a block of an arbitration table. False for one that is left as it is. */
static bool fill_arbitration(const struct sm *sm, struct port_ref port,
			     enum arbitration_block block, struct writable_bytes data)
{
	const struct qos_settings *qos = settings_of(sm, port);
	const bool is_high = block >= ARBITRATION_BLOCK_HIGH;
	const uint32_t first = block % 2 ? 0 : SMP_ARBITRATION_ENTRIES;
	const uint32_t capacity =
		field_get8(model_port_info(&sm->model, port),
			   is_high ? PORT_INFO_VL_HIGH_CAP : PORT_INFO_VL_LOW_CAP);

	if (!qos || capacity <= first)
		return false;
	for (uint32_t i = 0; i < MIN(capacity - first, SMP_ARBITRATION_ENTRIES); i++) {
		const struct lane_weight entry = (is_high ? qos->high : qos->low)[first + i];

		field_set(data, smp_entry_field(&ARBITRATION_ENTRY_LAYOUT, i, ARBITRATION_ENTRY_VL),
			  running_lane(sm, port, entry.vl));
		field_set(data,
			  smp_entry_field(&ARBITRATION_ENTRY_LAYOUT, i, ARBITRATION_ENTRY_WEIGHT),
			  entry.weight);
	}
	return true;
}

/* A port's steps are its arbitration blocks, and then its maps. False after the last. */
static bool next_of_port(const struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	const struct port_ref port = cursor->port;
	const bool on_switch = model_is_switch(&sm->model, port.node);
	const uint32_t output = on_switch ? port.port : 0;
	const bool all_at_once = on_switch && field_get(model_switch_info(&sm->model, port.node),
							SWITCH_INFO_OPTIMIZED_SL_TO_VL) &
						      1;
	const uint32_t last_input =
		on_switch && !all_at_once ? sm->model.topology.nodes[port.node].port_count : 0;

	request->to = port;
	request->method = MAD_METHOD_SET;
	while (cursor->block < ARBITRATION_BLOCK_HIGH_UPPER) {
		request->attribute = SMP_ATTRIBUTE_VL_ARBITRATION;
		request->modifier =
			smp_modifier(SMP_MODIFIER_ARBITRATION_BLOCK, ++cursor->block) | output;
		if (fill_arbitration(sm, port, cursor->block, sm_request_data(request)))
			return true;
	}

	const uint32_t input = cursor->step++;

	request->attribute = SMP_ATTRIBUTE_SL_TO_VL;
	request->modifier = output | (all_at_once ? smp_modifier(SMP_MODIFIER_ALL_INPUTS, true)
						  : smp_modifier(SMP_MODIFIER_INPUT_PORT, input));
	return input <= last_input && policy_sl_to_vl(sm, port, sm_request_data(request));
}

static bool next_table(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request)
{
	for (; model_seek_port(&sm->model, &cursor->port); cursor->port.port++) {
		const struct port_ref port = cursor->port;
		const bool is_up = port.port == 0 || model_peer(&sm->model, port).node != NO_NODE;

		if (is_up && model_port(&sm->model, port)->flags & MODEL_FRESH &&
		    next_of_port(sm, cursor, request))
			return true;
		cursor->block = cursor->step = 0;
	}
	return false;
}

static bool has_qos(struct sm *sm)
{
	return sm->policy->config.has_qos;
}

const struct sm_stage policy_qos_stage = {
	.name = "writing QoS tables",
	.begin = has_qos,
	.next = next_table,
};
