#include "mgmt/sma/attributes.h"

#include "proto/mad/smp_tables.h"

/* Bits 31 and 30 say which speeds the sender understands. */
#define MODIFIER_WITHOUT_FLAGS UINT32_C(0x3fffffff)
#define VENDOR_ATTRIBUTES 0xff00
/* Standard and vendors' attributes differ in their low bytes too. */
#define ROW(attribute) (SMP_ATTRIBUTE_##attribute & 0xff)

enum subject {
	OF_END_PORT,
	OF_SWITCH,
	OF_NUMBERED_PORT, /* the modifier is its number; on an adapter, 0 is the port of entry */
	/* An adapter's port of entry; on a switch, the port in one half of the modifier. */
	OF_PORT_IN_HIGH_HALF,
	OF_PORT_IN_LOW_BYTE,
};

struct attribute {
	smp_getter *get;
	smp_setter *set;
	enum subject subject;
	uint16_t vendor; /* VENDOR_ATTRIBUTES, or 0 */
};

static const struct attribute ATTRIBUTES[256] = {
	[ROW(NOTICE)] = { notice_get, notice_set, OF_END_PORT, 0 },
	[ROW(NODE_DESCRIPTION)] = { node_description_get, NULL, OF_END_PORT, 0 },
	[ROW(NODE_INFO)] = { node_info_get, NULL, OF_END_PORT, 0 },
	[ROW(SWITCH_INFO)] = { switch_info_get, switch_info_set, OF_SWITCH, 0 },
	[ROW(GUID_INFO)] = { guid_info_get, guid_info_set, OF_END_PORT, 0 },
	[ROW(PORT_INFO)] = { port_info_get, port_info_set, OF_NUMBERED_PORT, 0 },
	[ROW(PKEY_TABLE)] = { pkey_table_get, pkey_table_set, OF_PORT_IN_HIGH_HALF, 0 },
	[ROW(SL_TO_VL)] = { sl_to_vl_get, sl_to_vl_set, OF_PORT_IN_LOW_BYTE, 0 },
	[ROW(VL_ARBITRATION)] = { arbitration_get, arbitration_set, OF_PORT_IN_LOW_BYTE, 0 },
	[ROW(LINEAR_FORWARDING)] = { linear_get, linear_set, OF_SWITCH, 0 },
	[ROW(RANDOM_FORWARDING)] = { random_get, random_set, OF_SWITCH, 0 },
	[ROW(MULTICAST_FORWARDING)] = { multicast_get, multicast_set, OF_SWITCH, 0 },
	[ROW(VENDOR_DIAG)] = { vendor_diag_get, NULL, OF_END_PORT, 0 },
	[ROW(LED_INFO)] = { led_info_get, led_info_set, OF_END_PORT, 0 },
	[ROW(PORT_INFO_EXTENDED)] = { port_extended_get, port_extended_set, OF_NUMBERED_PORT, 0 },
	[ROW(PORT_GROUPS)] = { port_groups_get, port_groups_set, OF_SWITCH, VENDOR_ATTRIBUTES },
	[ROW(ADAPTIVE_LID_MASK)] = { lid_mask_get, lid_mask_set, OF_SWITCH, VENDOR_ATTRIBUTES },
	[ROW(MELLANOX_PORT_INFO)] = { mellanox_port_get, mellanox_port_set, OF_NUMBERED_PORT,
				      VENDOR_ATTRIBUTES },
};

static uint32_t subject_port_number(const struct smp_call *call, enum subject subject)
{
	const bool on_switch = call->node->kind == NODE_SWITCH;
	const uint32_t number = call->modifier & MODIFIER_WITHOUT_FLAGS;

	if (subject == OF_NUMBERED_PORT && number)
		return number;
	if (subject == OF_PORT_IN_HIGH_HALF && on_switch)
		return field_get16(call->request->mad, SMP_MODIFIER_PKEY_PORT);
	if (subject == OF_PORT_IN_LOW_BYTE && on_switch)
		return field_get8(call->request->mad, SMP_MODIFIER_PORT);
	return call->end_port->number;
}

/* NULL if the node does not have it. */
static const struct attribute *find_attribute(const struct subnet_node *node, uint16_t id)
{
	const struct attribute *attribute = &ATTRIBUTES[id & 0xff];

	if (!attribute->get || attribute->vendor != (id & VENDOR_ATTRIBUTES))
		return NULL;
	return attribute->subject == OF_SWITCH && node->kind != NODE_SWITCH ? NULL : attribute;
}

static struct smp_call call_of(const struct mad_datagram *request)
{
	return (struct smp_call){
		.request = request,
		.node = request->port.subnet_port->node,
		.end_port = request->port.subnet_port,
		.modifier = field_get32(request->mad, MAD_MODIFIER),
	};
}

struct subnet_port *attribute_guardian(const struct mad_datagram *request)
{
	const struct smp_call call = call_of(request);
	const struct attribute *attribute =
		find_attribute(call.node, field_get16(request->mad, MAD_ATTRIBUTE));
	const uint32_t number =
		attribute ? subject_port_number(&call, attribute->subject) : UINT32_MAX;

	return number > call.node->port_count ? call.end_port
					      : subnet_end_port(&call.node->ports[number]);
}

enum mad_status attribute_serve(const struct mad_datagram *request, struct writable_bytes data)
{
	struct smp_call call = call_of(request);
	const struct attribute *attribute =
		find_attribute(call.node, field_get16(request->mad, MAD_ATTRIBUTE));
	const bool is_set = field_get8(request->mad, MAD_METHOD) == MAD_METHOD_SET;

	if (!attribute || (is_set && !attribute->set))
		return MAD_STATUS_BAD_ATTRIBUTE;

	const uint32_t number = subject_port_number(&call, attribute->subject);

	if (number > call.node->port_count)
		return MAD_STATUS_BAD_VALUE;
	call.port = &call.node->ports[number];
	if (attribute->subject == OF_PORT_IN_HIGH_HALF)
		call.modifier = field_get32(request->mad, SMP_MODIFIER_PKEY_BLOCK);

	const enum mad_status written =
		is_set ? attribute->set(&call, smp_data(request->mad.data)) : MAD_STATUS_OK;
	const enum mad_status read = attribute->get(&call, data);

	return written ? written : read;
}
