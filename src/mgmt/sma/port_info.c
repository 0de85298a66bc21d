/* mgmt/sma/port_info.c: PortInfo (IBA 14.2.5.6), and the attributes that add to its speeds. A Set
 * with any invalid value changes nothing. */
#include "mgmt/sma/attributes.h"
#include "net/subnet/subnet.h"
#include "proto/mad/smp.h"

#define FEC_MODES_SUPPORTED 0x1 /* in the capabilities of PortInfoExtended */
#define FEC_MODE_NONE 0x1	/* no link here corrects errors */

/* Speeds that share fields, where each has a bit. */
struct speed_family {
	enum link_speed first, last;
};

static const struct speed_family BASE = { SPEED_SDR, SPEED_QDR };
static const struct speed_family MELLANOX = { SPEED_FDR10, SPEED_FDR10 };
static const struct speed_family EXTENDED = { SPEED_FDR, SPEED_NDR };
static const struct speed_family EXTENDED2 = { SPEED_XDR, SPEED_XDR };

struct link_choice {
	uint16_t speeds; /* 1 << enum link_speed */
	uint8_t widths;
};

static uint32_t family_bits(struct speed_family family, uint32_t speeds)
{
	return (speeds & ((2U << family.last) - 1)) >> family.first;
}

/* A faster link shows as the family's best, for the sake of managers that know no better. */
static uint32_t active_bit(struct speed_family family, const struct subnet_port *port)
{
	return port->speed < family.first ? 0
					  : 1U << (MIN(port->speed, family.last) - family.first);
}

/* Reads an "enabled" field: 0 keeps, all ones takes all, and else a supported bit is needed. */
static bool choose_bits(uint32_t asked, struct field field, uint32_t supported, uint32_t *enabled)
{
	if (asked == (UINT64_C(1) << field.width) - 1)
		*enabled = supported;
	else if (asked & supported)
		*enabled = asked & supported;
	else if (asked)
		return false;
	return true;
}

/* `off` is the code that disables the whole family, or 0 if there is none. */
static bool choose_speeds(const struct subnet_port *port, struct speed_family family,
			  struct field field, uint32_t off, struct bytes data, uint16_t *speeds)
{
	const uint32_t asked = field_get32(data, field);
	const uint32_t before = family_bits(family, *speeds);
	uint32_t after = before;

	if (off && asked == off)
		after = 0;
	else if (!choose_bits(asked, field, family_bits(family, subnet_port_speeds_supported(port)),
			      &after))
		return false;
	*speeds ^= (uint16_t)((before ^ after) << family.first);
	return true;
}

/* What a Set of PortInfo enables. False if it asks for what the port cannot do. */
static bool link_choose(const struct smp_call *call, struct bytes port_info,
			struct link_choice *choice)
{
	const struct subnet_port *port = call->port;
	uint32_t widths = port->widths_enabled;

	if (!choose_bits(field_get32(port_info, PORT_INFO_WIDTH_ENABLED), PORT_INFO_WIDTH_ENABLED,
			 subnet_port_widths_supported(port), &widths))
		return false;
	*choice = (struct link_choice){ port->speeds_enabled, (uint8_t)widths };
	if (!choose_speeds(port, BASE, PORT_INFO_SPEED_ENABLED, 0, port_info, &choice->speeds))
		return false;
	if (!(call->modifier & PORT_MODIFIER_EXTENDED_SPEEDS))
		return true;
	return choose_speeds(port, EXTENDED, PORT_INFO_SPEED_EXT_ENABLED, EXTENDED_SPEEDS_OFF,
			     port_info, &choice->speeds) &&
	       choose_speeds(port, EXTENDED2, PORT_INFO_SPEED_EXT2_ENABLED, EXTENDED_SPEEDS2_OFF,
			     port_info, &choice->speeds);
}

static void link_describe(const struct subnet_port *port, struct writable_bytes port_info)
{
	const uint16_t supported = subnet_port_speeds_supported(port);

	field_set(port_info, PORT_INFO_WIDTH_SUPPORTED, subnet_port_widths_supported(port));
	field_set(port_info, PORT_INFO_WIDTH_ENABLED, port->widths_enabled);
	field_set(port_info, PORT_INFO_WIDTH_ACTIVE, link_width_of(port->lanes));
	field_set(port_info, PORT_INFO_SPEED_SUPPORTED, family_bits(BASE, supported));
	field_set(port_info, PORT_INFO_SPEED_ENABLED, family_bits(BASE, port->speeds_enabled));
	field_set(port_info, PORT_INFO_SPEED_ACTIVE, active_bit(BASE, port));
	field_set(port_info, PORT_INFO_SPEED_EXT_SUPPORTED, family_bits(EXTENDED, supported));
	field_set(port_info, PORT_INFO_SPEED_EXT_ENABLED,
		  family_bits(EXTENDED, port->speeds_enabled));
	field_set(port_info, PORT_INFO_SPEED_EXT_ACTIVE, active_bit(EXTENDED, port));
	field_set(port_info, PORT_INFO_SPEED_EXT2_SUPPORTED, family_bits(EXTENDED2, supported));
	field_set(port_info, PORT_INFO_SPEED_EXT2_ENABLED,
		  family_bits(EXTENDED2, port->speeds_enabled));
	field_set(port_info, PORT_INFO_SPEED_EXT2_ACTIVE, active_bit(EXTENDED2, port));
}

uint16_t port_capabilities2(const struct subnet_port *port)
{
	const struct subnet_node *node = port->node;
	uint32_t speeds = subnet_port_speeds_supported(port);
	uint16_t capabilities = PORT_CAP2_INFO_EXTENDED | PORT_CAP2_WIDTH_2X;

	/* Port 0 speaks for the whole switch. */
	for (uint32_t number = 1; node->kind == NODE_SWITCH && number <= node->port_count; number++)
		speeds |= subnet_port_speeds_supported(&node->ports[number]);
	if (speeds & 1U << SPEED_HDR)
		capabilities |= PORT_CAP2_HDR;
	if (speeds & 1U << SPEED_NDR)
		capabilities |= PORT_CAP2_NDR;
	if (speeds & 1U << SPEED_XDR)
		capabilities |= PORT_CAP2_EXTENDED_SPEEDS2 | PORT_CAP2_XDR;
	return capabilities;
}

static const struct {
	enum link_speed speed;
	const struct field *supported, *enabled;
} FEC_FIELDS[] = {
	{ SPEED_FDR, &PORT_EXTENDED_FDR_FEC_SUPPORTED, &PORT_EXTENDED_FDR_FEC_ENABLED },
	{ SPEED_EDR, &PORT_EXTENDED_EDR_FEC_SUPPORTED, &PORT_EXTENDED_EDR_FEC_ENABLED },
	{ SPEED_HDR, &PORT_EXTENDED_HDR_FEC_SUPPORTED, &PORT_EXTENDED_HDR_FEC_ENABLED },
	{ SPEED_NDR, &PORT_EXTENDED_NDR_FEC_SUPPORTED, &PORT_EXTENDED_NDR_FEC_ENABLED },
};

static uint32_t fec_modes(const struct subnet_port *port, enum link_speed speed)
{
	return subnet_port_speeds_supported(port) & 1U << speed ? FEC_MODE_NONE : 0;
}

enum mad_status port_extended_get(const struct smp_call *call, struct writable_bytes data)
{
	field_set(data, PORT_EXTENDED_CAPABILITIES, FEC_MODES_SUPPORTED);
	for (size_t row = 0; row < ARRAY_SIZE(FEC_FIELDS); row++) {
		const uint32_t modes = fec_modes(call->port, FEC_FIELDS[row].speed);

		field_set(data, *FEC_FIELDS[row].supported, modes);
		field_set(data, *FEC_FIELDS[row].enabled, modes);
	}
	return MAD_STATUS_OK;
}

/* With one mode, a valid Set changes nothing. */
enum mad_status port_extended_set(const struct smp_call *call, struct bytes data)
{
	for (size_t row = 0; row < ARRAY_SIZE(FEC_FIELDS); row++) {
		const struct field field = *FEC_FIELDS[row].enabled;
		uint32_t enabled = 0;

		if (!choose_bits(field_get32(data, field), field,
				 fec_modes(call->port, FEC_FIELDS[row].speed), &enabled))
			return MAD_STATUS_BAD_VALUE;
	}
	return MAD_STATUS_OK;
}

enum mad_status mellanox_port_get(const struct smp_call *call, struct writable_bytes data)
{
	const struct subnet_port *port = call->port;

	field_set(data, MELLANOX_PORT_STATE_CHANGE_ENABLE,
		  management_of(port)->state_change_enable);
	field_set(data, MELLANOX_PORT_SPEED_SUPPORTED,
		  family_bits(MELLANOX, subnet_port_speeds_supported(port)));
	field_set(data, MELLANOX_PORT_SPEED_ENABLED, family_bits(MELLANOX, port->speeds_enabled));
	field_set(data, MELLANOX_PORT_SPEED_ACTIVE, port->speed == SPEED_FDR10);
	return MAD_STATUS_OK;
}

/* Here 0 disables. Like the other speeds, it holds from the link's next training. */
enum mad_status mellanox_port_set(const struct smp_call *call, struct bytes data)
{
	struct subnet_port *port = call->port;
	const uint32_t asked = field_get32(data, MELLANOX_PORT_SPEED_ENABLED);

	if (asked & ~family_bits(MELLANOX, subnet_port_speeds_supported(port)))
		return MAD_STATUS_BAD_VALUE;
	if (!management_for_writing(port))
		return MAD_STATUS_BUSY;
	port->agent->state_change_enable = field_get8(data, MELLANOX_PORT_STATE_CHANGE_ENABLE);
	port->speeds_enabled =
		(uint16_t)((port->speeds_enabled & ~(1U << SPEED_FDR10)) | asked << SPEED_FDR10);
	return MAD_STATUS_OK;
}

#define NO_CHANGE 0
#define PHYS_SLEEP 1
#define RESPONSE_TIME 16 /* 4.096 us << this */

static void describe_end_port(const struct smp_call *call, struct writable_bytes data)
{
	const struct subnet_port *port = call->port;
	const struct port_management *state = management_of(port);

	field_set(data, PORT_INFO_M_KEY, m_key_shown(port, call->request));
	field_set(data, PORT_INFO_M_KEY_LEASE, state->m_key_lease_s);
	field_set(data, PORT_INFO_M_KEY_LEVEL, state->m_key_level);
	field_set(data, PORT_INFO_GID_PREFIX, port->gid_prefix);
	field_set(data, PORT_INFO_LID, port->lid);
	field_set(data, PORT_INFO_LMC, port->lmc);
	field_set(data, PORT_INFO_SM_LID, port->sm_lid);
	field_set(data, PORT_INFO_SM_SL, port->sm_sl);
	field_set(data, PORT_INFO_CAPABILITIES, port->capabilities);
	field_set(data, PORT_INFO_CAPABILITIES2, port_capabilities2(port));
	field_set(data, PORT_INFO_INIT_TYPE_REPLY, state->init_type_reply);
	field_set(data, PORT_INFO_GUID_CAP, GUID_CAPACITY);
	field_set(data, PORT_INFO_SUBNET_TIMEOUT, port->subnet_timeout);
	field_set(data, PORT_INFO_RESPONSE_TIME, RESPONSE_TIME);
}

static void describe_violations(const struct subnet_port *port, struct writable_bytes data)
{
	const struct port_management *state = management_of(port);
	const struct port *shared = shared_port_of(port);
	const uint64_t pkeys = state->p_key_violations + (uint64_t)(shared ? shared->bad_pkeys : 0);
	const uint64_t qkeys = state->q_key_violations + (uint64_t)(shared ? shared->bad_qkeys : 0);

	field_set(data, PORT_INFO_M_KEY_VIOLATIONS, state->m_key_violations);
	field_set(data, PORT_INFO_P_KEY_VIOLATIONS, MIN(pkeys, UINT16_MAX));
	field_set(data, PORT_INFO_Q_KEY_VIOLATIONS, MIN(qkeys, UINT16_MAX));
}

enum mad_status port_info_get(const struct smp_call *call, struct writable_bytes data)
{
	const struct subnet_port *port = call->port;
	const struct port_management *state = management_of(port);

	if (subnet_port_is_end(port))
		describe_end_port(call, data);
	describe_violations(port, data);
	link_describe(port, data);
	field_set(data, PORT_INFO_LOCAL_PORT, call->request->entry_port);
	field_set(data, PORT_INFO_STATE, port->state);
	field_set(data, PORT_INFO_PHYS_STATE, port->phys_state);
	field_set(data, PORT_INFO_LINK_DOWN_DEFAULT, state->link_down_default);
	field_set(data, PORT_INFO_MTU_CAP, port->mtu_cap);
	field_set(data, PORT_INFO_NEIGHBOR_MTU, port->neighbor_mtu);
	field_set(data, PORT_INFO_VL_CAP, VL_CODE_FOR_8);
	field_set(data, PORT_INFO_OPERATIONAL_VLS, port->operational_vls);
	field_set(data, PORT_INFO_VL_HIGH_LIMIT, port->vl_high_limit);
	field_set(data, PORT_INFO_VL_HIGH_CAP, ARBITRATION_CAPACITY);
	field_set(data, PORT_INFO_VL_LOW_CAP, ARBITRATION_CAPACITY);
	field_set(data, PORT_INFO_VL_STALL_COUNT, port->vl_stall_count);
	field_set(data, PORT_INFO_HOQ_LIFE, port->hoq_life);
	field_set(data, PORT_INFO_ENFORCE_INBOUND, port->enforces_inbound);
	field_set(data, PORT_INFO_ENFORCE_OUTBOUND, port->enforces_outbound);
	field_set(data, PORT_INFO_PHYSICAL_ERROR_LIMIT, state->physical_error_limit);
	field_set(data, PORT_INFO_OVERRUN_LIMIT, state->overrun_limit);
	return MAD_STATUS_OK;
}

/* A switch's base port 0 has no link, and so ignores what describes one. */
static bool has_link_settings(const struct subnet_port *port)
{
	return port->number || subnet_node_facts(port->node)->enhanced_port0;
}

static bool addresses_are_valid(struct bytes data)
{
	return field_get(data, PORT_INFO_LID) < LID_MULTICAST_FIRST &&
	       field_get(data, PORT_INFO_SM_LID) < LID_MULTICAST_FIRST;
}

static bool states_are_valid(const struct subnet_port *port, struct bytes data)
{
	const enum ibv_port_state state = field_get8(data, PORT_INFO_STATE);
	const uint8_t physical = field_get8(data, PORT_INFO_PHYS_STATE);

	if (physical > PORT_PHYS_DISABLED ||
	    field_get8(data, PORT_INFO_LINK_DOWN_DEFAULT) > PORT_PHYS_POLLING)
		return false;
	if (physical != NO_CHANGE && (state > IBV_PORT_DOWN || port->number == 0))
		return false;
	return state == IBV_PORT_NOP || subnet_port_may_enter(port, state);
}

static bool link_settings_are_valid(const struct subnet_port *port, struct bytes data)
{
	const uint8_t mtu = field_get8(data, PORT_INFO_NEIGHBOR_MTU);

	return mtu >= IBV_MTU_256 && mtu <= port->mtu_cap &&
	       field_get8(data, PORT_INFO_OPERATIONAL_VLS) <= VL_CODE_FOR_8 &&
	       states_are_valid(port, data);
}

static void set_end_port(struct subnet_port *port, struct bytes data, uint32_t lid, uint32_t sm_lid)
{
	struct port_management *state = port->agent;

	state->m_key = field_get(data, PORT_INFO_M_KEY);
	state->m_key_lease_s = field_get16(data, PORT_INFO_M_KEY_LEASE);
	state->m_key_level = field_get8(data, PORT_INFO_M_KEY_LEVEL);
	state->init_type_reply = field_get8(data, PORT_INFO_INIT_TYPE_REPLY);
	port->gid_prefix = field_get(data, PORT_INFO_GID_PREFIX);
	port->lid = lid;
	port->lmc = has_link_settings(port) ? field_get8(data, PORT_INFO_LMC) : 0;
	port->sm_lid = sm_lid;
	port->sm_sl = field_get8(data, PORT_INFO_SM_SL);
	port->subnet_timeout = field_get8(data, PORT_INFO_SUBNET_TIMEOUT);
}

/* Only 0 is taken: a manager that writes back what it read must not lose what came since. */
static void clear_violations(struct subnet_port *port, struct bytes data)
{
	struct port *shared = shared_port_of(port);

	if (!field_get(data, PORT_INFO_M_KEY_VIOLATIONS))
		port->agent->m_key_violations = 0;
	if (!field_get(data, PORT_INFO_P_KEY_VIOLATIONS)) {
		port->agent->p_key_violations = 0;
		if (shared)
			shared->bad_pkeys = 0;
	}
	if (!field_get(data, PORT_INFO_Q_KEY_VIOLATIONS)) {
		port->agent->q_key_violations = 0;
		if (shared)
			shared->bad_qkeys = 0;
	}
}

static void set_link(struct subnet_port *port, struct bytes data, struct link_choice choice)
{
	struct port_management *state = port->agent;

	port->widths_enabled = choice.widths;
	port->speeds_enabled = choice.speeds;
	port->neighbor_mtu = field_get8(data, PORT_INFO_NEIGHBOR_MTU);
	port->operational_vls =
		field_get8(data, PORT_INFO_OPERATIONAL_VLS) ?: port->operational_vls;
	port->vl_high_limit = field_get8(data, PORT_INFO_VL_HIGH_LIMIT);
	state->link_down_default =
		field_get8(data, PORT_INFO_LINK_DOWN_DEFAULT) ?: state->link_down_default;
	port->vl_stall_count = field_get8(data, PORT_INFO_VL_STALL_COUNT);
	port->hoq_life = field_get8(data, PORT_INFO_HOQ_LIFE);
	state->physical_error_limit = field_get8(data, PORT_INFO_PHYSICAL_ERROR_LIMIT);
	state->overrun_limit = field_get8(data, PORT_INFO_OVERRUN_LIMIT);
	if (!subnet_port_is_end(port)) {
		port->enforces_inbound = field_get(data, PORT_INFO_ENFORCE_INBOUND);
		port->enforces_outbound = field_get(data, PORT_INFO_ENFORCE_OUTBOUND);
	}
}

static void change_states(struct subnet_port *port, struct bytes data)
{
	const enum ibv_port_state state = field_get8(data, PORT_INFO_STATE);
	const uint8_t physical = field_get8(data, PORT_INFO_PHYS_STATE);

	if (physical == PORT_PHYS_DISABLED)
		subnet_port_disable(port);
	else if (physical == PORT_PHYS_POLLING || physical == PHYS_SLEEP) /* its peer wakes it */
		subnet_port_train(port);
	else if (state != IBV_PORT_NOP)
		subnet_port_enter(port, state);
}

enum mad_status port_info_write(const struct smp_call *call, struct bytes data, uint32_t lid,
				uint32_t sm_lid)
{
	struct subnet_port *port = call->port;
	const bool is_end = subnet_port_is_end(port);
	const bool has_link = has_link_settings(port);
	struct link_choice choice = { 0 };

	if (has_link && !(link_settings_are_valid(port, data) && link_choose(call, data, &choice)))
		return MAD_STATUS_BAD_VALUE;
	if (!management_for_writing(port))
		return MAD_STATUS_BUSY;

	if (is_end)
		set_end_port(port, data, lid, sm_lid);
	if (has_link)
		set_link(port, data, choice);
	clear_violations(port, data);
	subnet_port_changed(port);
	if (has_link)
		change_states(port, data);
	if (port->capabilities & PORT_CAP_CLIENT_REREGISTER &&
	    field_get(data, PORT_INFO_CLIENT_REREGISTER))
		subnet_port_ask_reregister(port);
	return MAD_STATUS_OK;
}

enum mad_status port_info_set(const struct smp_call *call, struct bytes data)
{
	if (subnet_port_is_end(call->port) && !addresses_are_valid(data))
		return MAD_STATUS_BAD_VALUE;
	return port_info_write(call, data, field_get32(data, PORT_INFO_LID),
			       field_get32(data, PORT_INFO_SM_LID));
}
