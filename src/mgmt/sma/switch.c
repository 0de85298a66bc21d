/* SwitchInfo, and the attributes that are blocks of a switch's tables. */
#include "mgmt/sma/attributes.h"
#include "net/subnet/port_tables.h"
#include "net/subnet/switch_tables.h"
#include "proto/mad/smp_node.h"
#include "proto/mad/smp_tables.h"

#define SL_TO_VL_TAKES_ALL_PORTS 1

static bool is_linear(const struct smp_call *call)
{
	return call->node->subnet->forwarding == FORWARDING_LINEAR;
}

enum mad_status switch_info_get(const struct smp_call *call, struct writable_bytes data)
{
	const struct switch_tables *tables = call->node->tables;

	if (is_linear(call)) {
		field_set(data, SWITCH_INFO_LINEAR_CAP, LINEAR_CAPACITY);
	} else {
		field_set(data, SWITCH_INFO_RANDOM_CAP, RANDOM_CAPACITY);
		field_set(data, SWITCH_INFO_LIDS_PER_PORT, RANDOM_CAPACITY);
	}
	field_set(data, SWITCH_INFO_MULTICAST_CAP, MULTICAST_CAPACITY);
	field_set(data, SWITCH_INFO_LINEAR_TOP, tables->linear_top);
	field_set(data, SWITCH_INFO_MULTICAST_TOP, tables->multicast_top);
	field_set(data, SWITCH_INFO_DEFAULT_PORT, tables->default_port);
	field_set(data, SWITCH_INFO_DEFAULT_MULTICAST_PRIMARY,
		  tables->default_multicast_primary_port);
	field_set(data, SWITCH_INFO_DEFAULT_MULTICAST_NOT_PRIMARY,
		  tables->default_multicast_other_port);
	field_set(data, SWITCH_INFO_LIFE_TIME, tables->life_time);
	field_set(data, SWITCH_INFO_PORT_STATE_CHANGE, tables->port_state_change);
	field_set(data, SWITCH_INFO_OPTIMIZED_SL_TO_VL, SL_TO_VL_TAKES_ALL_PORTS);
	field_set(data, SWITCH_INFO_PARTITION_CAP, SWITCH_PORT_PKEYS);
	field_set(data, SWITCH_INFO_INBOUND_ENFORCEMENT_CAP, true);
	field_set(data, SWITCH_INFO_OUTBOUND_ENFORCEMENT_CAP, true);
	field_set(data, SWITCH_INFO_ENHANCED_PORT0, subnet_node_facts(call->node)->enhanced_port0);
	return status_of_check(call->modifier == 0);
}

/* One below the first multicast LID means an empty table. */
static bool multicast_top_is_valid(uint32_t top)
{
	return top == 0 || top == LID_MULTICAST_FIRST - 1 || lid_is_multicast(top);
}

enum mad_status switch_info_write(const struct smp_call *call, struct bytes data,
				  uint32_t linear_top)
{
	struct switch_tables *tables = call->node->tables;
	const uint32_t multicast_top = field_get32(data, SWITCH_INFO_MULTICAST_TOP);

	if (call->modifier || !multicast_top_is_valid(multicast_top))
		return MAD_STATUS_BAD_VALUE;
	tables->linear_top = linear_top;
	tables->multicast_top = multicast_top;
	tables->default_port = field_get8(data, SWITCH_INFO_DEFAULT_PORT);
	tables->default_multicast_primary_port =
		field_get8(data, SWITCH_INFO_DEFAULT_MULTICAST_PRIMARY);
	tables->default_multicast_other_port =
		field_get8(data, SWITCH_INFO_DEFAULT_MULTICAST_NOT_PRIMARY);
	tables->life_time = field_get8(data, SWITCH_INFO_LIFE_TIME);
	if (field_get(data, SWITCH_INFO_PORT_STATE_CHANGE))
		tables->port_state_change = false;
	switch_changed(call->node);
	return MAD_STATUS_OK;
}

enum mad_status switch_info_set(const struct smp_call *call, struct bytes data)
{
	const uint32_t top = is_linear(call) ? field_get32(data, SWITCH_INFO_LINEAR_TOP) : 0;

	return top < LINEAR_CAPACITY ? switch_info_write(call, data, top) : MAD_STATUS_BAD_VALUE;
}

enum mad_status linear_get(const struct smp_call *call, struct writable_bytes data)
{
	if (!is_linear(call))
		return MAD_STATUS_BAD_ATTRIBUTE;
	return status_of_check(switch_read_linear(call->node, call->modifier, data.data));
}

enum mad_status linear_set(const struct smp_call *call, struct bytes data)
{
	if (!is_linear(call))
		return MAD_STATUS_BAD_ATTRIBUTE;
	return status_of_write(switch_write_linear(call->node, call->modifier, data.data));
}

static struct field random_field(uint32_t index, struct field field)
{
	return smp_entry_field(&RANDOM_ENTRY_LAYOUT, index, field);
}

enum mad_status random_get(const struct smp_call *call, struct writable_bytes data)
{
	struct random_entry entries[SMP_RANDOM_ENTRIES];

	if (is_linear(call))
		return MAD_STATUS_BAD_ATTRIBUTE;
	if (!switch_read_random(call->node, call->modifier, entries))
		return MAD_STATUS_BAD_VALUE;
	for (uint32_t index = 0; index < SMP_RANDOM_ENTRIES; index++) {
		field_set(data, random_field(index, RANDOM_ENTRY_LID), entries[index].lid);
		field_set(data, random_field(index, RANDOM_ENTRY_VALID), entries[index].valid);
		field_set(data, random_field(index, RANDOM_ENTRY_LMC), entries[index].lmc);
		field_set(data, random_field(index, RANDOM_ENTRY_PORT), entries[index].port);
	}
	return MAD_STATUS_OK;
}

enum mad_status random_set(const struct smp_call *call, struct bytes data)
{
	struct random_entry entries[SMP_RANDOM_ENTRIES];

	if (is_linear(call))
		return MAD_STATUS_BAD_ATTRIBUTE;
	for (uint32_t index = 0; index < SMP_RANDOM_ENTRIES; index++) {
		entries[index] = (struct random_entry){
			.lid = field_get16(data, random_field(index, RANDOM_ENTRY_LID)),
			.valid = field_get(data, random_field(index, RANDOM_ENTRY_VALID)),
			.lmc = field_get8(data, random_field(index, RANDOM_ENTRY_LMC)),
			.port = field_get8(data, random_field(index, RANDOM_ENTRY_PORT)),
		};
	}
	return status_of_write(switch_write_random(call->node, call->modifier, entries));
}

static uint32_t multicast_block(const struct smp_call *call)
{
	return field_get32(call->request->mad, SMP_MODIFIER_MULTICAST_BLOCK);
}

static uint32_t multicast_position(const struct smp_call *call)
{
	return field_get32(call->request->mad, SMP_MODIFIER_MULTICAST_POSITION);
}

enum mad_status multicast_get(const struct smp_call *call, struct writable_bytes data)
{
	uint16_t masks[SMP_MULTICAST_MASKS];

	if (!switch_read_multicast(call->node, multicast_block(call), multicast_position(call),
				   masks))
		return MAD_STATUS_BAD_VALUE;
	smp_block_set16(data, masks);
	return MAD_STATUS_OK;
}

enum mad_status multicast_set(const struct smp_call *call, struct bytes data)
{
	uint16_t masks[SMP_MULTICAST_MASKS];

	smp_block_get16(data, masks);
	return status_of_write(switch_write_multicast(call->node, multicast_block(call),
						      multicast_position(call), masks));
}

enum mad_status port_groups_get(const struct smp_call *call, struct writable_bytes data)
{
	return status_of_check(switch_read_port_groups(call->node, call->modifier, data.data));
}

enum mad_status port_groups_set(const struct smp_call *call, struct bytes data)
{
	return status_of_write(switch_write_port_groups(call->node, call->modifier, data.data));
}

enum mad_status lid_mask_get(const struct smp_call *call, struct writable_bytes data)
{
	return status_of_check(switch_read_lid_mask(call->node, call->modifier, data.data));
}

enum mad_status lid_mask_set(const struct smp_call *call, struct bytes data)
{
	return status_of_write(switch_write_lid_mask(call->node, call->modifier, data.data));
}
