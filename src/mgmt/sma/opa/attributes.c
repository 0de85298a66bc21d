#include "mgmt/sma/opa/attributes.h"

#include "mgmt/sma/m_key.h"
#include "net/subnet/channels.h"
#include "proto/opa/mad.h"
#include "proto/opa/smp_node.h"
#include "proto/opa/smp_tables.h"

#define WORD 8 /* every port's or block's part is padded to this */
#define PART(name) (&OPA_MODIFIER_##name)

enum counted {
	COUNTS_NOTHING,
	COUNTS_PORTS,
	COUNTS_BLOCKS,
};

/* Where a modifier has each of its parts; NULL for those that it lacks. */
struct addressing {
	enum counted counted;
	const struct field *port, *block, *selector, *all;
};

static const struct addressing ONCE = { COUNTS_NOTHING, NULL, NULL, NULL, NULL };
static const struct addressing PORTS = { COUNTS_PORTS, PART(PORT), NULL, NULL, PART(ALL_PORTS) };
static const struct addressing SECTIONS = { COUNTS_PORTS, PART(PORT), NULL, PART(SECTION),
					    PART(ALL_PORTS) };
static const struct addressing PKEYS = { COUNTS_BLOCKS, PART(PKEY_PORT), PART(PKEY_BLOCK), NULL,
					 NULL };
static const struct addressing LIDS = { COUNTS_BLOCKS, NULL, PART(LINEAR_BLOCK), NULL,
					PART(LINEAR_ALL) };
static const struct addressing MASKS = { COUNTS_BLOCKS, NULL, PART(MULTICAST_BLOCK), PART(POSITION),
					 PART(MULTICAST_ALL) };
static const struct addressing GROUPS = { COUNTS_BLOCKS, NULL, PART(GROUP_BLOCK), PART(POSITION),
					  PART(GROUP_ALL) };
static const struct addressing CABLE = { COUNTS_NOTHING, PART(PORT), PART(CABLE_ADDRESS),
					 PART(CABLE_LAST), NULL };
static const struct addressing EGRESSES = { COUNTS_PORTS, PART(PORT), PART(INGRESS_PORT),
					    PART(ALL_INGRESS), NULL };
static const struct addressing INGRESSES = { COUNTS_BLOCKS, PART(PORT), PART(INGRESS_PORT), NULL,
					     PART(ALL_INGRESS) };

#define MAP(addressing, map)                                                                       \
	{                                                                                          \
		opa_map_get, opa_map_set, &(addressing), OPA_MAP_SIZE, false, map                  \
	}

struct opa_row {
	smp_getter *get;
	smp_setter *set;
	const struct addressing *addressing;
	uint16_t size; /* of one port's or block's part, padded */
	bool switch_only;
	uint8_t selector; /* where the modifier has none */
};

static const struct opa_row ROWS[] = {
	[SMP_ATTRIBUTE_NODE_DESCRIPTION] = { node_description_get, NULL, &ONCE, 64, false, 0 },
	[SMP_ATTRIBUTE_NODE_INFO] = { opa_node_info_get, NULL, &ONCE, 48, false, 0 },
	[SMP_ATTRIBUTE_SWITCH_INFO] = { opa_switch_info_get, opa_switch_info_set, &ONCE, 88, true,
					0 },
	[SMP_ATTRIBUTE_PORT_INFO] = { opa_port_info_get, opa_port_info_set, &PORTS, 248, false, 0 },
	[SMP_ATTRIBUTE_PKEY_TABLE] = { pkey_table_get, pkey_table_set, &PKEYS, 64, false, 0 },
	[SMP_ATTRIBUTE_VL_ARBITRATION] = { opa_arbitration_get, opa_arbitration_set, &SECTIONS,
					   OPA_ARBITRATION_SIZE, false, 0 },
	[SMP_ATTRIBUTE_LINEAR_FORWARDING] = { linear_get, linear_set, &LIDS, 64, true, 0 },
	[SMP_ATTRIBUTE_MULTICAST_FORWARDING] = { opa_multicast_get, opa_multicast_set, &MASKS, 64,
						 true, 0 },
	[SMP_ATTRIBUTE_LED_INFO] = { opa_led_get, opa_led_set, &PORTS, 8, false, 0 },
	[OPA_ATTRIBUTE_CABLE_INFO] = { opa_cable_get, NULL, &CABLE, OPA_CABLE_INFO_SIZE, false, 0 },
	[OPA_ATTRIBUTE_PORT_STATE_INFO] = { opa_port_state_get, NULL, &PORTS, 8, false, 0 },
	[OPA_ATTRIBUTE_PORT_GROUPS] = { opa_groups_get, opa_groups_set, &GROUPS, 64, true, 0 },
	[OPA_ATTRIBUTE_PORT_GROUP_FORWARDING] = { opa_lid_groups_get, opa_lid_groups_set, &LIDS, 64,
						  true, 0 },
	[OPA_ATTRIBUTE_SL_TO_SC] = MAP(ONCE, MAP_SL_TO_SC),
	[OPA_ATTRIBUTE_SC_TO_SL] = MAP(ONCE, MAP_SC_TO_SL),
	[OPA_ATTRIBUTE_SC_TO_VL_RECEIVE] = MAP(PORTS, MAP_SC_TO_VL_RECEIVE),
	[OPA_ATTRIBUTE_SC_TO_VL_TRANSMIT] = MAP(PORTS, MAP_SC_TO_VL_TRANSMIT),
	[OPA_ATTRIBUTE_SC_TO_VL_NEIGHBOR] = MAP(PORTS, MAP_SC_TO_VL_NEIGHBOR),
	[OPA_ATTRIBUTE_SC_TO_SC] = { opa_crossing_get, opa_crossing_set, &EGRESSES, OPA_MAP_SIZE,
				     true, 0 },
};

/* SC-to-SC for all egresses counts ingresses instead. */
static const struct opa_row FAN = {
	opa_crossing_get, opa_fan_set, &INGRESSES, OPA_MAP_SIZE, true, 0
};

/* One attribute of an SMP, which has several if it is an Aggregate. */
struct inquiry {
	const struct mad_datagram *request;
	uint16_t attribute;
	uint32_t modifier;
	struct bytes data;
};

static bool is_set(const struct inquiry *inquiry)
{
	return field_get8(inquiry->request->mad, MAD_METHOD) == MAD_METHOD_SET;
}

static uint32_t part_of(const struct inquiry *inquiry, const struct field *part)
{
	return part ? opa_modifier_get(inquiry->modifier, *part) : 0;
}

/* The call for the port or block that comes `step` after the first. False without such a port. */
static bool call_at(const struct inquiry *inquiry, const struct opa_row *row, uint32_t step,
		    struct smp_call *call)
{
	const struct addressing *addressing = row->addressing;
	struct subnet_port *entry = inquiry->request->port.subnet_port;
	struct subnet_node *node = entry->node;
	const uint32_t number = (part_of(inquiry, addressing->port) ?: entry->number) +
				(addressing->counted == COUNTS_PORTS ? step : 0);

	if (number > node->port_count)
		return false;
	*call = (struct smp_call){
		.request = inquiry->request,
		.node = node,
		.end_port = entry,
		.port = &node->ports[number],
		.modifier = part_of(inquiry, addressing->block) +
			    (addressing->counted == COUNTS_BLOCKS ? step : 0),
		.selector = part_of(inquiry, addressing->selector) | row->selector,
	};
	if (addressing == &ONCE)
		call->modifier = inquiry->modifier;
	/* Each port of an adapter has its own M_Key. */
	return subnet_end_port(call->port) == entry || m_key_admits(call->port, inquiry->request);
}

static enum mad_status write_parts(const struct inquiry *inquiry, const struct opa_row *row,
				   uint32_t count)
{
	const bool all = part_of(inquiry, row->addressing->all);
	struct smp_call call;

	/* The last part may come without its padding. */
	if (inquiry->data.length + WORD <= (size_t)count * row->size)
		return MAD_STATUS_BAD_VALUE;
	for (uint32_t step = 0; step < count || all; step++) {
		const struct bytes given = bytes_after(inquiry->data, step % count * row->size);
		uint8_t part[OPA_ARBITRATION_SIZE] = { 0 };
		enum mad_status status = MAD_STATUS_BAD_VALUE;

		memcpy(part, given.data, MIN(given.length, row->size));
		if (call_at(inquiry, row, step, &call))
			status = row->set(&call, (struct bytes){ part, row->size });
		/* "All" ends where the ports or blocks do. */
		if (status)
			return step >= count && status == MAD_STATUS_BAD_VALUE ? MAD_STATUS_OK
									       : status;
	}
	return MAD_STATUS_OK;
}

static enum mad_status read_parts(const struct inquiry *inquiry, const struct opa_row *row,
				  uint32_t count, uint8_t *data)
{
	enum mad_status status = MAD_STATUS_OK;
	struct smp_call call;

	for (uint32_t step = 0; step < count && !status; step++, data += row->size) {
		if (!call_at(inquiry, row, step, &call))
			return MAD_STATUS_BAD_VALUE;
		status = row->get(&call, (struct writable_bytes){ data, row->size });
	}
	return status;
}

/* NULL if the node does not have the attribute, or cannot set it. */
static const struct opa_row *find_row(const struct inquiry *inquiry)
{
	const struct subnet_node *node = inquiry->request->port.subnet_port->node;

	if (inquiry->attribute >= ARRAY_SIZE(ROWS))
		return NULL;

	const bool fans =
		inquiry->attribute == OPA_ATTRIBUTE_SC_TO_SC && part_of(inquiry, PART(ALL_EGRESS));
	const struct opa_row *row = fans ? &FAN : &ROWS[inquiry->attribute];

	if (!row->get || (is_set(inquiry) && !row->set))
		return NULL;
	return row->switch_only && node->kind != NODE_SWITCH ? NULL : row;
}

static enum mad_status serve(const struct inquiry *inquiry, struct writable_bytes *data)
{
	const struct opa_row *row = find_row(inquiry);
	const size_t room = data->length;

	data->length = 0;
	if (!row)
		return MAD_STATUS_BAD_ATTRIBUTE;

	const uint32_t count = row->addressing->counted ? part_of(inquiry, PART(COUNT)) : 1;
	struct smp_call last;

	if (!count || (size_t)count * row->size > room || !call_at(inquiry, row, count - 1, &last))
		return MAD_STATUS_BAD_VALUE;
	data->length = (size_t)count * row->size;

	const enum mad_status written =
		is_set(inquiry) ? write_parts(inquiry, row, count) : MAD_STATUS_OK;
	const enum mad_status read = read_parts(inquiry, row, count, data->data);

	return written ? written : read;
}

/* Stops at the first segment that fails, and marks it. */
static enum mad_status serve_aggregate(const struct inquiry *whole, struct writable_bytes *data)
{
	const uint32_t segments = part_of(whole, PART(SEGMENTS));
	const size_t room = data->length;
	enum mad_status status = status_of_check(segments > 0);

	data->length = 0;
	for (uint32_t index = 0; index < segments && !status; index++) {
		const struct bytes header = bytes_after(whole->data, data->length);
		const size_t size = (size_t)field_get8(header, OPA_SEGMENT_WORDS) * WORD;
		const struct writable_bytes echo = { data->data + data->length, WORD };
		struct inquiry segment = { whole->request,
					   field_get16(header, OPA_SEGMENT_ATTRIBUTE),
					   field_get32(header, OPA_SEGMENT_MODIFIER),
					   bytes_after(header, WORD) };

		if (header.length < WORD || data->length + WORD + size > room)
			return MAD_STATUS_BAD_VALUE;
		segment.data.length = MIN(segment.data.length, size);
		memcpy(echo.data, header.data, WORD);
		status = serve(&segment, &(struct writable_bytes){ echo.data + WORD, size });
		field_set(echo, OPA_SEGMENT_ERROR, status != MAD_STATUS_OK);
		data->length += WORD + size;
	}
	return status;
}

enum mad_status opa_attribute_serve(const struct mad_datagram *request, struct writable_bytes *data)
{
	const struct inquiry inquiry = { request, field_get16(request->mad, MAD_ATTRIBUTE),
					 field_get32(request->mad, MAD_MODIFIER),
					 opa_smp_data(request->mad) };

	return inquiry.attribute == OPA_ATTRIBUTE_AGGREGATE ? serve_aggregate(&inquiry, data)
							    : serve(&inquiry, data);
}
