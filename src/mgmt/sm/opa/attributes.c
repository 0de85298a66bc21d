#include "mgmt/sm/opa/attributes.h"

#include "mgmt/sa/groups.h"
#include "proto/opa/smp.h"

static const struct field_pair MANAGER_TWINS[] = {
	TWIN(SM_INFO_GUID),	TWIN(SM_INFO_KEY),   TWIN(SM_INFO_ACTIVITY_COUNT),
	TWIN(SM_INFO_PRIORITY), TWIN(SM_INFO_STATE), { 0 },
};

static const struct field_pair SWITCH_SETTINGS[] = {
	{ &WIDE_SWITCH_LINEAR_TOP, &OPA_SWITCH_INFO_LINEAR_TOP },
	TWIN(SWITCH_INFO_LIFE_TIME),
	TWIN(SWITCH_INFO_PORT_STATE_CHANGE),
	{ 0 },
};

static const struct field_pair SWITCH_FACTS[] = {
	{ &WIDE_SWITCH_LINEAR_CAP, &OPA_SWITCH_INFO_LINEAR_CAP },
	TWIN(SWITCH_INFO_PARTITION_CAP),
	TWIN(SWITCH_INFO_ENHANCED_PORT0),
	{ 0 },
};

static const struct field_pair PORT_SETTINGS[] = {
	TWIN(PORT_INFO_M_KEY),
	TWIN(PORT_INFO_M_KEY_LEASE),
	TWIN(PORT_INFO_M_KEY_LEVEL),
	TWIN(PORT_INFO_GID_PREFIX),
	TWIN(PORT_INFO_LMC),
	TWIN(PORT_INFO_SM_SL),
	TWIN(PORT_INFO_STATE),
	TWIN(PORT_INFO_PHYS_STATE),
	TWIN(PORT_INFO_SUBNET_TIMEOUT),
	TWIN(PORT_INFO_ENFORCE_INBOUND),
	TWIN(PORT_INFO_ENFORCE_OUTBOUND),
	TWIN(PORT_INFO_CLIENT_REREGISTER),
	{ 0 },
};

static const struct field_pair PORT_FACTS[] = {
	TWIN(PORT_INFO_LID),
	TWIN(PORT_INFO_SM_LID),

	TWIN(PORT_INFO_LOCAL_PORT),
	TWIN(PORT_INFO_RESPONSE_TIME),
	TWIN(PORT_INFO_HOQ_LIFE),
	TWIN(PORT_INFO_VL_STALL_COUNT),
	TWIN(PORT_INFO_M_KEY_VIOLATIONS),
	TWIN(PORT_INFO_P_KEY_VIOLATIONS),
	TWIN(PORT_INFO_Q_KEY_VIOLATIONS),
	{ 0 },
};

struct bytes opa_kept_port_info(const struct sm *sm, struct port_ref port)
{
	const uint32_t index = model_port_index(&sm->model, port);

	return index < sm->opa->port_count
		       ? (struct bytes){ sm->opa->ports[index].info, OPA_PORT_INFO_LAYOUT.size }
		       : (struct bytes){ 0 };
}

/* The lesser of what the two ends of a link say. */
static uint32_t agreed(const struct sm *sm, struct port_ref port, struct field field)
{
	const struct port_ref peer = model_peer(&sm->model, port);

	return MIN(field_get32(opa_kept_port_info(sm, port), field),
		   field_get32(opa_kept_port_info(sm, peer.node == NO_NODE ? port : peer), field));
}

uint32_t opa_link_lanes(const struct sm *sm, struct port_ref port)
{
	return MIN(MAX(agreed(sm, port, OPA_PORT_INFO_VL_CAP), 1), MANAGEMENT_VL);
}

static void encode_lanes(const struct sm *sm, struct port_ref port, struct bytes in,
			 struct writable_bytes out)
{
	const uint32_t lanes = opa_link_lanes(sm, port);

	field_set(out, OPA_PORT_INFO_OPERATIONAL_VLS, lanes);
	for (uint32_t vl = 0; vl < lanes; vl++) {
		field_set(out, opa_lane_field(OPA_PORT_INFO_NEIGHBOR_MTU, vl),
			  agreed(sm, port, OPA_PORT_INFO_MTU_CAP));
		field_set(out, opa_lane_field(OPA_PORT_INFO_VL_STALL_COUNT, vl),
			  field_get(in, PORT_INFO_VL_STALL_COUNT));
		field_set(out, opa_lane_field(OPA_PORT_INFO_HOQ_LIFE, vl),
			  field_get(in, PORT_INFO_HOQ_LIFE));
	}
}

static size_t encode_port(const struct sm *sm, struct port_ref port, struct bytes in,
			  struct writable_bytes out)
{
	const struct model *model = &sm->model;

	memcpy(out.data, sm->opa->ports[model_port_index(&sm->model, port)].info,
	       OPA_PORT_INFO_LAYOUT.size);
	fields_to_opa(PORT_SETTINGS, in, out);
	field_set(out, OPA_PORT_INFO_SPEED_ENABLED, 0);
	field_set(out, OPA_PORT_INFO_WIDTH_ENABLED, 0);
	field_set(out, OPA_PORT_INFO_DOWNGRADE_ENABLED, 0);
	if (model_is_end_port(model, port)) {
		field_set(out, OPA_PORT_INFO_LID, model_lid(model, port));
		field_set(out, OPA_PORT_INFO_SM_LID, model_lid(model, model->home));
	}
	if (port.port || model->topology.nodes[port.node].enhanced_port0)
		encode_lanes(sm, port, in, out);
	return sizeof(struct opa_port);
}

static size_t encode_switch(const struct sm *sm, uint32_t node, struct bytes in,
			    struct writable_bytes out)
{
	const uint32_t top = field_get32(in, SWITCH_INFO_MULTICAST_TOP);

	memcpy(out.data, sm->opa->switches[node].info, OPA_SWITCH_INFO_LAYOUT.size);
	fields_to_opa(SWITCH_SETTINGS, in, out);
	if (sm->options.policy.given[POLICY_ADAPTIVE_ROUTING]) {
		/* A group is numbered by its lowest port. */
		field_set(out, OPA_SWITCH_INFO_PORT_GROUP_TOP,
			  sm->model.topology.nodes[node].port_count);
		field_set(out, OPA_SWITCH_INFO_ADAPTIVE_ENABLED, true);
	}
	if (top >= LID_MULTICAST_FIRST)
		field_set(out, OPA_SWITCH_INFO_MULTICAST_TOP, multicast_top_to_opa(top));
	return sizeof(struct opa_switch);
}

size_t opa_attribute_encode(const struct sm *sm, const struct sm_request *request,
			    uint16_t attribute, struct bytes in, struct writable_bytes out)
{
	if (attribute == SMP_ATTRIBUTE_SM_INFO) {
		fields_to_opa(MANAGER_TWINS, in, out);
		return align_up(OPA_SM_INFO_LAYOUT.size, 8);
	}
	if (!request || request->method == MAD_METHOD_GET)
		return 0;
	if (attribute == SMP_ATTRIBUTE_PORT_INFO)
		return encode_port(sm, request->to, in, out);
	if (attribute == SMP_ATTRIBUTE_SWITCH_INFO)
		return encode_switch(sm, request->to.node, in, out);
	memcpy(out.data, in.data, in.length);
	return in.length;
}

static uint32_t lane_code(uint32_t lanes)
{
	return lanes >= MANAGEMENT_VL ? VL_CODE_FOR_15 : log2_floor(lanes | 1) + 1U;
}

/* As Linux shows such a link to verbs: 25 Gb/s as EDR, and MTUs up to 4096. */
static void decode_link(struct bytes in, struct writable_bytes out)
{
	/* LinkWidthActive for one to four lanes. InfiniBand has none for three. */
	static const uint8_t widths[] = { LINK_WIDTH_1X, LINK_WIDTH_2X, LINK_WIDTH_2X,
					  LINK_WIDTH_4X };
	const uint32_t width = field_get32(in, OPA_PORT_INFO_WIDTH_ACTIVE) | 1U << 3;

	field_set(out, PORT_INFO_WIDTH_ACTIVE, widths[__builtin_ctz(width)]);
	field_set(out, PORT_INFO_SPEED_EXT_ACTIVE, field_get(in, OPA_PORT_INFO_SPEED_ACTIVE));
	field_set(out, PORT_INFO_MTU_CAP, MIN(field_get(in, OPA_PORT_INFO_MTU_CAP), IBV_MTU_4096));
	field_set(out, PORT_INFO_NEIGHBOR_MTU,
		  MIN(field_get(in, OPA_PORT_INFO_NEIGHBOR_MTU), IBV_MTU_4096));
	field_set(out, PORT_INFO_VL_CAP, lane_code(field_get32(in, OPA_PORT_INFO_VL_CAP)));
	field_set(out, PORT_INFO_OPERATIONAL_VLS,
		  lane_code(field_get32(in, OPA_PORT_INFO_OPERATIONAL_VLS)));
}

static bool decode_port(struct sm *sm, const struct sm_request *request, struct bytes in,
			struct writable_bytes out)
{
	const uint32_t index = model_port_index(&sm->model, request->to);
	struct opa_port *ports =
		sm_reach(sm->opa->ports, &sm->opa->port_count, index, sizeof(*ports));

	sm->opa->ports = ports ?: sm->opa->ports;
	if (!ports || in.length < OPA_PORT_INFO_LAYOUT.size)
		return false;
	memcpy(ports[index].info, in.data, OPA_PORT_INFO_LAYOUT.size);
	/* What Omni-Path lacks reads as it was set, so that it is not set again and again. */
	memcpy(out.data,
	       request->method == MAD_METHOD_SET ? request->data
						 : model_port(&sm->model, request->to)->info,
	       SMP_DATA_SIZE);
	fields_from_opa(PORT_SETTINGS, in, out);
	fields_from_opa(PORT_FACTS, in, out);
	decode_link(in, out);
	/* The speed shows as an extended one, and switches always have a multicast top. */
	field_set(out, PORT_INFO_CAPABILITIES,
		  field_get(in, OPA_PORT_INFO_CAPABILITIES) | PORT_CAP_EXTENDED_SPEEDS |
			  (request->to.port ? 0 : PORT_CAP_MULTICAST_TOP));
	return true;
}

static bool decode_switch(struct sm_opa *opa, uint32_t node, struct bytes in,
			  struct writable_bytes out)
{
	struct opa_switch *switches =
		sm_reach(opa->switches, &opa->node_count, node, sizeof(*switches));
	const uint32_t top = field_get32(in, OPA_SWITCH_INFO_MULTICAST_TOP);

	opa->switches = switches ?: opa->switches;
	if (!switches || in.length < OPA_SWITCH_INFO_LAYOUT.size)
		return false;
	memcpy(switches[node].info, in.data, OPA_SWITCH_INFO_LAYOUT.size);
	fields_from_opa(SWITCH_SETTINGS, in, out);
	fields_from_opa(SWITCH_FACTS, in, out);
	field_set(out, SWITCH_INFO_LINEAR_CAP,
		  MIN(field_get(in, OPA_SWITCH_INFO_LINEAR_CAP), LID_SPAN));
	field_set(out, SWITCH_INFO_LINEAR_TOP,
		  MIN(field_get(in, OPA_SWITCH_INFO_LINEAR_TOP), TOPOLOGY_MAX_LID));
	field_set(out, SWITCH_INFO_MULTICAST_CAP,
		  MIN(field_get(in, OPA_SWITCH_INFO_MULTICAST_CAP), MLID_COUNT));
	if (top >= OPA_MULTICAST_TOP_BASE)
		field_set(out, SWITCH_INFO_MULTICAST_TOP, multicast_top_from_opa(top));
	field_set(out, SWITCH_INFO_INBOUND_ENFORCEMENT_CAP, true);
	field_set(out, SWITCH_INFO_OUTBOUND_ENFORCEMENT_CAP, true);
	return true;
}

/* Picks the 16 ports that were asked for out of each mask of 64. */
static void decode_multicast(const struct sm_request *request, struct bytes in,
			     struct writable_bytes out)
{
	const uint32_t position =
		smp_modifier_get(request->modifier, SMP_MODIFIER_MULTICAST_POSITION);
	const uint32_t shift = position * SMP_MULTICAST_MASK_PORTS % OPA_MASK_PORTS;

	for (uint32_t group = 0; group < SMP_MULTICAST_MASKS; group++)
		field_set(out, smp_entry(group, SMP_MULTICAST_MASK_PORTS),
			  field_get(in, smp_entry(group, OPA_MASK_PORTS)) >> shift);
}

/* A LID that does not fit becomes 0, which leaves the sender's address to name the issuer. */
static void decode_notice(struct bytes in, struct writable_bytes out)
{
	const uint32_t issuer = field_get32(in, OPA_NOTICE_ISSUER_LID);
	const uint32_t lid = issuer <= TOPOLOGY_MAX_LID ? issuer : 0;
	const uint32_t number = field_get32(in, OPA_NOTICE_TRAP_NUMBER);

	fields_from_opa(NOTICE_TWINS, in, out);
	field_set(out, NOTICE_ISSUER_LID, lid);
	field_set(out, number == TRAP_LINK_STATE ? NOTICE_LINK_LID : NOTICE_PORT_LID, lid);
	if (number == TRAP_CAPABILITIES) {
		field_set(out, NOTICE_CHANGE_CAPABILITIES,
			  field_get(in, OPA_NOTICE_PORT_CAPABILITIES));
		field_set(out, NOTICE_CHANGE_OTHER, field_get(in, OPA_NOTICE_PORT_CHANGES) != 0);
	}
}

bool opa_attribute_decode(struct sm *sm, const struct sm_request *request, uint16_t attribute,
			  struct bytes in, struct writable_bytes out)
{
	switch (attribute) {
	case SMP_ATTRIBUTE_PORT_INFO:
		return request && decode_port(sm, request, in, out);
	case SMP_ATTRIBUTE_SWITCH_INFO:
		return request && decode_switch(sm->opa, request->to.node, in, out);
	case SMP_ATTRIBUTE_NODE_INFO:
		fields_from_opa(NODE_INFO_TWINS, in, out);
		return in.length >= OPA_NODE_INFO_LAYOUT.size;
	case SMP_ATTRIBUTE_SM_INFO:
		fields_from_opa(MANAGER_TWINS, in, out);
		return true;
	case SMP_ATTRIBUTE_NOTICE:
		decode_notice(in, out);
		return true;
	case SMP_ATTRIBUTE_MULTICAST_FORWARDING:
		if (request)
			decode_multicast(request, in, out);
		return request;
	default:
		memcpy(out.data, in.data, MIN(in.length, out.length));
		return true;
	}
}
