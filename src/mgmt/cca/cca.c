/* mgmt/cca/cca.c: InfiniBand's class of congestion control, and the CC_Key that guards it. */
#include "mgmt/cca/cca.h"

#include "mgmt/pma/pma.h"
#include "net/subnet/marking.h"

static bool is_set(const struct mad_datagram *request)
{
	return field_get(request->mad, MAD_METHOD) == MAD_METHOD_SET;
}

/* A refusal is counted, and starts the lease after which anyone may read the key (A10.4.1.1). */
static bool key_admits(const struct mad_datagram *request)
{
	struct port_congestion *state = request->port.subnet_port->congestion;
	const uint64_t now_ns = registry_now_ns(request->port.fabric->registry);

	if (!state || !state->key)
		return true;
	if (state->lease_ends_ns && now_ns >= state->lease_ends_ns) {
		state->lease_ends_ns = 0;
		state->key_is_protected = false;
	}
	if (field_get(request->mad, CC_KEY) == state->key) {
		state->lease_ends_ns = 0;
		return true;
	}
	if (!is_set(request) && !state->key_is_protected)
		return true;
	if (state->key_violations < UINT16_MAX)
		state->key_violations++;
	if (!state->lease_ends_ns && state->key_lease_s)
		state->lease_ends_ns = now_ns + state->key_lease_s * NS_PER_S;
	return false;
}

static enum mad_status key_set(struct subnet_port *port, struct bytes data)
{
	struct port_congestion *state = port_congestion_for_writing(port);

	if (!state)
		return MAD_STATUS_BUSY;
	state->key = field_get(data, CC_KEY_INFO_KEY);
	state->key_is_protected = field_get(data, CC_KEY_INFO_PROTECTED);
	state->key_lease_s = field_get16(data, CC_KEY_INFO_LEASE);
	if (!field_get(data, CC_KEY_INFO_VIOLATIONS))
		state->key_violations = 0;
	return MAD_STATUS_OK;
}

static void key_get(const struct port_congestion *state, struct writable_bytes data)
{
	if (!state)
		return;
	field_set(data, CC_KEY_INFO_KEY, state->key);
	field_set(data, CC_KEY_INFO_PROTECTED, state->key_is_protected);
	field_set(data, CC_KEY_INFO_LEASE, state->key_lease_s);
	field_set(data, CC_KEY_INFO_VIOLATIONS, state->key_violations);
}

/* `given` is NULL for a Get. */
static enum mad_status serve_ports(struct subnet_node *node, uint32_t block,
				   const struct bytes *given, struct writable_bytes data)
{
	enum mad_status status = MAD_STATUS_OK;

	if (node->kind != NODE_SWITCH)
		return MAD_STATUS_BAD_ATTRIBUTE;
	if (block > node->port_count / CC_PORT_BLOCK)
		return MAD_STATUS_BAD_VALUE;
	for (size_t i = 0, number = (size_t)block * CC_PORT_BLOCK;
	     i < CC_PORT_BLOCK && number <= node->port_count && !status; i++, number++) {
		if (given)
			status = cca_switch_port_set(&node->ports[number],
						     bytes_after(*given, i * CC_PORT_SIZE));
		cca_switch_port_get(
			&node->ports[number],
			(struct writable_bytes){ data.data + i * CC_PORT_SIZE, CC_PORT_SIZE });
	}
	return status;
}

static enum mad_status set(struct subnet_port *port, uint16_t attribute, uint32_t modifier,
			   struct bytes given, struct writable_bytes data)
{
	switch (attribute) {
	case CC_ATTRIBUTE_KEY_INFO:
		return key_set(port, given);
	case CC_ATTRIBUTE_SWITCH:
		return cca_switch_set(port, given);
	case CC_ATTRIBUTE_SWITCH_PORTS:
		return serve_ports(port->node, modifier, &given, data);
	case CC_ATTRIBUTE_ADAPTER:
		return cca_adapter_set(port, given);
	case CC_ATTRIBUTE_TABLE:
		return cca_table_set(port, modifier, 1, given);
	default:
		return MAD_STATUS_BAD_ATTRIBUTE;
	}
}

static enum mad_status get(struct subnet_port *port, uint16_t attribute, uint32_t modifier,
			   struct writable_bytes data)
{
	switch (attribute) {
	case MAD_ATTRIBUTE_CLASS_PORT_INFO:
		field_set(data, CLASS_PORT_INFO_BASE_VERSION, MAD_BASE_VERSION_IB);
		field_set(data, CLASS_PORT_INFO_CLASS_VERSION, CC_CLASS_VERSION);
		field_set(data, CLASS_PORT_INFO_RESPONSE_TIME, PERFORMANCE_RESPONSE_TIME);
		return MAD_STATUS_OK;
	case CC_ATTRIBUTE_INFO:
		cca_info_get(port, data);
		return MAD_STATUS_OK;
	case CC_ATTRIBUTE_KEY_INFO:
		key_get(port->congestion, data);
		return MAD_STATUS_OK;
	case CC_ATTRIBUTE_LOG:
		cca_log_get(port, data);
		return MAD_STATUS_OK;
	case CC_ATTRIBUTE_TIMESTAMP:
		field_set(data, CC_TIMESTAMP_NOW, cca_timestamp(port));
		return MAD_STATUS_OK;
	case CC_ATTRIBUTE_SWITCH:
		return cca_switch_get(port, data);
	case CC_ATTRIBUTE_SWITCH_PORTS:
		return serve_ports(port->node, modifier, NULL, data);
	case CC_ATTRIBUTE_ADAPTER:
		return cca_adapter_get(port, data);
	case CC_ATTRIBUTE_TABLE:
		return cca_table_get(port, modifier, 1, data);
	default:
		return MAD_STATUS_BAD_ATTRIBUTE;
	}
}

static void respond(const struct mad_datagram *request, bool is_understood)
{
	struct subnet_port *port = request->port.subnet_port;
	const uint16_t attribute = field_get16(request->mad, MAD_ATTRIBUTE);
	const uint32_t modifier = field_get32(request->mad, MAD_MODIFIER);
	const size_t offset = attribute == CC_ATTRIBUTE_LOG ? CC_LOG_OFFSET : CC_DATA_OFFSET;
	uint8_t response[MAD_SIZE] = { 0 };
	const struct writable_bytes data = { response + offset, MAD_SIZE - offset };
	enum mad_status status = is_understood ? MAD_STATUS_OK : MAD_STATUS_BAD_VERSION;

	memcpy(response, request->mad.data, MAD_HEADER_SIZE);
	if (!status && is_set(request))
		status = set(port, attribute, modifier, bytes_after(request->mad, offset), data);
	if (!status)
		status = get(port, attribute, modifier, data);
	mad_reply(request, (struct writable_bytes){ response, MAD_SIZE }, (uint16_t)status);
}

static bool handle(void *owner UNUSED, const struct mad_datagram *request)
{
	const bool is_understood = field_get(request->mad, MAD_CLASS_VERSION) == CC_CLASS_VERSION;

	if (!is_set(request) && field_get(request->mad, MAD_METHOD) != MAD_METHOD_GET)
		return false;
	if (!is_understood || key_admits(request))
		respond(request, is_understood);
	return true;
}

void congestion_agent_start(struct fabric *fabric)
{
	if (fabric->subnet->default_cct &&
	    fabric->subnet->traits.mad_base_version == MAD_BASE_VERSION_IB)
		mad_set_handler(fabric, MAD_CLASS_CONGESTION_CONTROL, handle, NULL);
}
