/* PortInfo (IBA 14.2.5.6). A Set with any invalid value changes nothing. */
#include "mgmt/sma/m_key.h"
#include "mgmt/sma/speeds.h"
#include "net/subnet/link_state.h"
#include "net/subnet/port_tables.h"
#include "proto/mad/smp_port.h"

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
	field_set(data, PORT_INFO_MTU_CAP, subnet_mtu_cap(port->node->subnet));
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

	return mtu >= IBV_MTU_256 && mtu <= subnet_mtu_cap(port->node->subnet) &&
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
