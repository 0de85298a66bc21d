#include "mgmt/pma/pma.h"

#include "core/registry.h"
#include "proto/mad/mad.h"
#include "proto/mad/perf.h"

#include <string.h>

static const char *const names[PORT_COUNTERS] = {
	[COUNTER_XMIT_BYTES] = "PortXmitData",
	[COUNTER_RCV_BYTES] = "PortRcvData",
	[COUNTER_XMIT_PACKETS] = "PortXmitPkts",
	[COUNTER_RCV_PACKETS] = "PortRcvPkts",
	[COUNTER_UNICAST_XMIT_PACKETS] = "PortUnicastXmitPkts",
	[COUNTER_UNICAST_RCV_PACKETS] = "PortUnicastRcvPkts",
	[COUNTER_MULTICAST_XMIT_PACKETS] = "PortMulticastXmitPkts",
	[COUNTER_MULTICAST_RCV_PACKETS] = "PortMulticastRcvPkts",
	[COUNTER_SYMBOL_ERRORS] = "SymbolErrorCounter",
	[COUNTER_LINK_RECOVERIES] = "LinkErrorRecoveryCounter",
	[COUNTER_LINK_DOWNED] = "LinkDownedCounter",
	[COUNTER_RCV_ERRORS] = "PortRcvErrors",
	[COUNTER_RCV_REMOTE_PHYSICAL_ERRORS] = "PortRcvRemotePhysicalErrors",
	[COUNTER_RCV_SWITCH_RELAY_ERRORS] = "PortRcvSwitchRelayErrors",
	[COUNTER_XMIT_DISCARDS] = "PortXmitDiscards",
	[COUNTER_XMIT_CONSTRAINT_ERRORS] = "PortXmitConstraintErrors",
	[COUNTER_RCV_CONSTRAINT_ERRORS] = "PortRcvConstraintErrors",
	[COUNTER_LINK_INTEGRITY_ERRORS] = "LocalLinkIntegrityErrors",
	[COUNTER_BUFFER_OVERRUNS] = "ExcessiveBufferOverrunErrors",
	[COUNTER_VL15_DROPPED] = "VL15Dropped",
	[COUNTER_XMIT_WAIT] = "PortXmitWait",
	[COUNTER_QP1_DROPPED] = "QP1Dropped",
};

const char *port_counter_name(enum port_counter counter)
{
	return names[counter];
}

#define SELECT2(bit) (16 + (bit))

struct counter_field {
	const struct field *field;
	enum port_counter counter;
	uint8_t select_bit; /* that resets it: CounterSelect2 lies above CounterSelect */
};

static const struct counter_field basic_fields[] = {
	{ &PERF_BASIC_SYMBOL_ERRORS, COUNTER_SYMBOL_ERRORS, 0 },
	{ &PERF_BASIC_LINK_RECOVERIES, COUNTER_LINK_RECOVERIES, 1 },
	{ &PERF_BASIC_LINK_DOWNED, COUNTER_LINK_DOWNED, 2 },
	{ &PERF_BASIC_RCV_ERRORS, COUNTER_RCV_ERRORS, 3 },
	{ &PERF_BASIC_RCV_REMOTE_PHYSICAL_ERRORS, COUNTER_RCV_REMOTE_PHYSICAL_ERRORS, 4 },
	{ &PERF_BASIC_RCV_SWITCH_RELAY_ERRORS, COUNTER_RCV_SWITCH_RELAY_ERRORS, 5 },
	{ &PERF_BASIC_XMIT_DISCARDS, COUNTER_XMIT_DISCARDS, 6 },
	{ &PERF_BASIC_XMIT_CONSTRAINT_ERRORS, COUNTER_XMIT_CONSTRAINT_ERRORS, 7 },
	{ &PERF_BASIC_RCV_CONSTRAINT_ERRORS, COUNTER_RCV_CONSTRAINT_ERRORS, 8 },
	{ &PERF_BASIC_LINK_INTEGRITY_ERRORS, COUNTER_LINK_INTEGRITY_ERRORS, 9 },
	{ &PERF_BASIC_BUFFER_OVERRUNS, COUNTER_BUFFER_OVERRUNS, 10 },
	{ &PERF_BASIC_VL15_DROPPED, COUNTER_VL15_DROPPED, 11 },
	{ &PERF_BASIC_XMIT_DATA, COUNTER_XMIT_BYTES, 12 },
	{ &PERF_BASIC_RCV_DATA, COUNTER_RCV_BYTES, 13 },
	{ &PERF_BASIC_XMIT_PACKETS, COUNTER_XMIT_PACKETS, 14 },
	{ &PERF_BASIC_RCV_PACKETS, COUNTER_RCV_PACKETS, 15 },
	{ &PERF_BASIC_XMIT_WAIT, COUNTER_XMIT_WAIT, SELECT2(0) },
	{ &PERF_BASIC_QP1_DROPPED, COUNTER_QP1_DROPPED, SELECT2(1) },
};

static const struct counter_field extended_fields[] = {
	{ &PERF_EXTENDED_XMIT_DATA, COUNTER_XMIT_BYTES, 0 },
	{ &PERF_EXTENDED_RCV_DATA, COUNTER_RCV_BYTES, 1 },
	{ &PERF_EXTENDED_XMIT_PACKETS, COUNTER_XMIT_PACKETS, 2 },
	{ &PERF_EXTENDED_RCV_PACKETS, COUNTER_RCV_PACKETS, 3 },
	{ &PERF_EXTENDED_UNICAST_XMIT_PACKETS, COUNTER_UNICAST_XMIT_PACKETS, 4 },
	{ &PERF_EXTENDED_UNICAST_RCV_PACKETS, COUNTER_UNICAST_RCV_PACKETS, 5 },
	{ &PERF_EXTENDED_MULTICAST_XMIT_PACKETS, COUNTER_MULTICAST_XMIT_PACKETS, 6 },
	{ &PERF_EXTENDED_MULTICAST_RCV_PACKETS, COUNTER_MULTICAST_RCV_PACKETS, 7 },
	{ &PERF_EXTENDED_SYMBOL_ERRORS, COUNTER_SYMBOL_ERRORS, SELECT2(0) },
	{ &PERF_EXTENDED_LINK_RECOVERIES, COUNTER_LINK_RECOVERIES, SELECT2(1) },
	{ &PERF_EXTENDED_LINK_DOWNED, COUNTER_LINK_DOWNED, SELECT2(2) },
	{ &PERF_EXTENDED_RCV_ERRORS, COUNTER_RCV_ERRORS, SELECT2(3) },
	{ &PERF_EXTENDED_RCV_REMOTE_PHYSICAL_ERRORS, COUNTER_RCV_REMOTE_PHYSICAL_ERRORS,
	  SELECT2(4) },
	{ &PERF_EXTENDED_RCV_SWITCH_RELAY_ERRORS, COUNTER_RCV_SWITCH_RELAY_ERRORS, SELECT2(5) },
	{ &PERF_EXTENDED_XMIT_DISCARDS, COUNTER_XMIT_DISCARDS, SELECT2(6) },
	{ &PERF_EXTENDED_XMIT_CONSTRAINT_ERRORS, COUNTER_XMIT_CONSTRAINT_ERRORS, SELECT2(7) },
	{ &PERF_EXTENDED_RCV_CONSTRAINT_ERRORS, COUNTER_RCV_CONSTRAINT_ERRORS, SELECT2(8) },
	{ &PERF_EXTENDED_LINK_INTEGRITY_ERRORS, COUNTER_LINK_INTEGRITY_ERRORS, SELECT2(9) },
	{ &PERF_EXTENDED_BUFFER_OVERRUNS, COUNTER_BUFFER_OVERRUNS, SELECT2(10) },
	{ &PERF_EXTENDED_VL15_DROPPED, COUNTER_VL15_DROPPED, SELECT2(11) },
	{ &PERF_EXTENDED_XMIT_WAIT, COUNTER_XMIT_WAIT, SELECT2(12) },
	{ &PERF_EXTENDED_QP1_DROPPED, COUNTER_QP1_DROPPED, SELECT2(13) },
};

struct counter_attribute {
	const struct field *port, *select, *select2;
	const struct counter_field *fields;
	size_t count;
};

static const struct counter_attribute basic = { &PERF_BASIC_PORT, &PERF_BASIC_SELECT,
						&PERF_BASIC_SELECT2, basic_fields,
						ARRAY_SIZE(basic_fields) };
static const struct counter_attribute extended = { &PERF_EXTENDED_PORT, &PERF_EXTENDED_SELECT,
						   &PERF_EXTENDED_SELECT2, extended_fields,
						   ARRAY_SIZE(extended_fields) };

struct port_range performance_select_ports(struct subnet_port *asked, uint8_t number)
{
	struct subnet_node *node = asked->node;

	if (number == PERF_ALL_PORTS) {
		const uint32_t first = subnet_node_facts(node)->enhanced_port0 ? 0 : 1;

		return (struct port_range){ &node->ports[first], node->port_count + 1U - first };
	}
	if (number > node->port_count)
		return (struct port_range){ 0 };
	/* An adapter has no port 0, and takes that for the one that was asked. */
	return (struct port_range){ number ? &node->ports[number] : asked, 1 };
}

static uint64_t *counter_if_kept(struct subnet_port *port, enum port_counter counter)
{
	struct port_counters *counters = performance_counters(port);

	return counters ? &counters->values[counter] : NULL;
}

/* A counter sticks at the most that its field holds. */
static uint64_t sum(struct port_range ports, const struct counter_field *row)
{
	const uint64_t most = UINT64_MAX >> (64 - row->field->width);
	uint64_t total = 0;

	for (uint32_t i = 0; i < ports.count; i++) {
		const uint64_t *value = counter_if_kept(&ports.first[i], row->counter);

		if (value)
			total += MIN(*value / port_counter_unit(row->counter), most - total);
	}
	return total;
}

static void reset(struct port_range ports, enum port_counter counter)
{
	for (uint32_t i = 0; i < ports.count; i++) {
		uint64_t *value = counter_if_kept(&ports.first[i], counter);

		if (value)
			*value = 0;
		if (ports.first[i].node->subnet->traits.resets_lanes)
			opa_performance_clear_lanes(&ports.first[i], counter);
	}
}

static enum mad_status answer_counters(const struct counter_attribute *attribute,
				       const struct mad_datagram *request, struct writable_bytes to)
{
	const struct bytes from = bytes_after(request->mad, PERF_DATA_OFFSET);
	const uint8_t number = field_get8(from, *attribute->port);
	const struct port_range ports = performance_select_ports(request->port.subnet_port, number);
	const uint64_t select = field_get(from, *attribute->select);
	const uint64_t select2 = field_get(from, *attribute->select2);
	const uint64_t resets = field_get(request->mad, MAD_METHOD) == MAD_METHOD_SET
					? select | select2 << SELECT2(0)
					: 0;

	if (!ports.count)
		return MAD_STATUS_BAD_VALUE;
	registry_update_counters(request->port.fabric->registry);
	field_set(to, *attribute->port, number);
	field_set(to, *attribute->select, select);
	field_set(to, *attribute->select2, select2);
	for (size_t i = 0; i < attribute->count; i++) {
		const struct counter_field *row = &attribute->fields[i];

		if (resets >> row->select_bit & 1)
			reset(ports, row->counter);
		field_set(to, *row->field, sum(ports, row));
	}
	return MAD_STATUS_OK;
}

static enum mad_status describe_class(struct writable_bytes to)
{
	field_set(to, CLASS_PORT_INFO_BASE_VERSION, MAD_BASE_VERSION_IB);
	field_set(to, CLASS_PORT_INFO_CLASS_VERSION, PERF_CLASS_VERSION);
	field_set(to, CLASS_PORT_INFO_CAPABILITIES,
		  PERF_CAN_SELECT_ALL_PORTS | PERF_HAS_EXTENDED_WIDTH | PERF_HAS_XMIT_WAIT |
			  PERF_HAS_QP1_DROPPED);
	field_set(to, CLASS_PORT_INFO_CAPABILITIES2, PERF_HAS_ADDITIONAL_EXTENDED);
	field_set(to, CLASS_PORT_INFO_RESPONSE_TIME, PERFORMANCE_RESPONSE_TIME);
	return MAD_STATUS_OK;
}

static enum mad_status answer(const struct mad_datagram *request, struct writable_bytes to)
{
	if (field_get(request->mad, MAD_BASE_VERSION) != MAD_BASE_VERSION_IB ||
	    field_get(request->mad, MAD_CLASS_VERSION) != PERF_CLASS_VERSION)
		return MAD_STATUS_BAD_VERSION;

	switch (field_get(request->mad, MAD_ATTRIBUTE)) {
	case MAD_ATTRIBUTE_CLASS_PORT_INFO:
		return field_get(request->mad, MAD_METHOD) == MAD_METHOD_GET
			       ? describe_class(to)
			       : MAD_STATUS_BAD_ATTRIBUTE;
	case PERF_PORT_COUNTERS:
		return answer_counters(&basic, request, to);
	case PERF_PORT_COUNTERS_EXTENDED:
		return answer_counters(&extended, request, to);
	default:
		return performance_answer_details(request, to);
	}
}

static bool handle(void *owner, const struct mad_datagram *request)
{
	const uint8_t method = field_get8(request->mad, MAD_METHOD);
	uint8_t response[MAD_SIZE] = { 0 };
	const struct writable_bytes data = { response + PERF_DATA_OFFSET,
					     MAD_SIZE - PERF_DATA_OFFSET };

	(void)owner;
	if (!request->port.subnet_port || (method != MAD_METHOD_GET && method != MAD_METHOD_SET))
		return false;
	if (mad_is_opa(request->mad)) {
		opa_performance_answer(request);
		return true;
	}
	memcpy(response, request->mad.data, MAD_HEADER_SIZE);
	mad_reply(request, (struct writable_bytes){ response, MAD_SIZE },
		  (uint16_t)answer(request, data));
	return true;
}

void performance_agent_start(struct fabric *fabric)
{
	mad_set_handler(fabric, MAD_CLASS_PERFORMANCE, handle, NULL);
}
