/* The attributes that are blocks of a port's tables. */
#include "net/subnet/port_tables.h"

#include "mgmt/sma/attributes.h"
#include "proto/mad/smp_tables.h"

enum mad_status guid_info_get(const struct smp_call *call, struct writable_bytes data)
{
	uint64_t guids[SMP_GUIDS];

	if (!port_read_guids(call->port, call->modifier, guids))
		return MAD_STATUS_BAD_VALUE;
	for (uint32_t index = 0; index < SMP_GUIDS; index++)
		field_set(data, smp_entry(index, 64), guids[index]);
	return MAD_STATUS_OK;
}

enum mad_status guid_info_set(const struct smp_call *call, struct bytes data)
{
	uint64_t guids[SMP_GUIDS];

	for (uint32_t index = 0; index < SMP_GUIDS; index++)
		guids[index] = field_get(data, smp_entry(index, 64));
	return status_of_write(port_write_guids(call->port, call->modifier, guids));
}

/* The call has the block alone as its modifier. */
enum mad_status pkey_table_get(const struct smp_call *call, struct writable_bytes data)
{
	uint16_t pkeys[SMP_PKEYS];

	if (!port_read_pkeys(call->port, call->modifier, pkeys))
		return MAD_STATUS_BAD_VALUE;
	smp_block_set16(data, pkeys);
	return MAD_STATUS_OK;
}

enum mad_status pkey_table_set(const struct smp_call *call, struct bytes data)
{
	uint16_t pkeys[SMP_PKEYS];

	smp_block_get16(data, pkeys);
	return status_of_write(port_write_pkeys(call->port, call->modifier, pkeys));
}

struct port_range {
	uint32_t first, last;
};

static uint8_t input_port(const struct smp_call *call)
{
	return call->node->kind == NODE_SWITCH
		       ? field_get8(call->request->mad, SMP_MODIFIER_INPUT_PORT)
		       : 0;
}

/* One port, or all of a switch's if the modifier has that flag. */
static struct port_range ports_meant(const struct smp_call *call, struct field all, uint8_t one)
{
	if (call->node->kind == NODE_SWITCH && field_get(call->request->mad, all))
		return (struct port_range){ 0, call->node->port_count };
	return (struct port_range){ one, one };
}

enum mad_status sl_to_vl_get(const struct smp_call *call, struct writable_bytes data)
{
	if (input_port(call) > call->node->port_count)
		return MAD_STATUS_BAD_VALUE;
	field_set(data, smp_entry(0, 64), port_sl_to_vl(call->port, input_port(call)));
	return MAD_STATUS_OK;
}

enum mad_status sl_to_vl_set(const struct smp_call *call, struct bytes data)
{
	const struct port_range inputs =
		ports_meant(call, SMP_MODIFIER_ALL_INPUTS, input_port(call));
	const struct port_range outputs =
		ports_meant(call, SMP_MODIFIER_ALL_OUTPUTS, call->port->number);
	const uint64_t map = field_get(data, smp_entry(0, 64));
	int result = input_port(call) > call->node->port_count ? -EINVAL : 0;

	for (uint32_t out = outputs.first; out <= outputs.last; out++) {
		for (uint32_t in = inputs.first; !result && in <= inputs.last; in++)
			result = port_write_sl_to_vl(&call->node->ports[out], (uint8_t)in, map);
	}
	return status_of_write(result);
}

/* Each table fits its first block. False for any other. */
static bool arbitration_table(const struct smp_call *call, enum arbitration_priority *priority)
{
	const uint32_t block = field_get32(call->request->mad, SMP_MODIFIER_ARBITRATION_BLOCK);

	*priority = block == ARBITRATION_BLOCK_HIGH ? ARBITRATION_HIGH : ARBITRATION_LOW;
	return block == ARBITRATION_BLOCK_LOW || block == ARBITRATION_BLOCK_HIGH;
}

static struct field arbitration_field(uint32_t index, struct field field)
{
	return smp_entry_field(&ARBITRATION_ENTRY_LAYOUT, index, field);
}

void arbitration_read(const struct subnet_port *port, enum arbitration_priority priority,
		      struct writable_bytes data)
{
	const struct arbitration_entry *entries = port_arbitration(port, priority);

	for (uint32_t index = 0; index < ARBITRATION_CAPACITY; index++) {
		field_set(data, arbitration_field(index, ARBITRATION_ENTRY_VL), entries[index].vl);
		field_set(data, arbitration_field(index, ARBITRATION_ENTRY_WEIGHT),
			  entries[index].weight);
	}
}

enum mad_status arbitration_write(struct subnet_port *port, enum arbitration_priority priority,
				  struct bytes data)
{
	struct arbitration_entry entries[ARBITRATION_CAPACITY];

	for (uint32_t index = 0; index < ARBITRATION_CAPACITY; index++) {
		entries[index].vl =
			field_get8(data, arbitration_field(index, ARBITRATION_ENTRY_VL));
		entries[index].weight =
			field_get8(data, arbitration_field(index, ARBITRATION_ENTRY_WEIGHT));
	}
	return status_of_write(port_write_arbitration(port, priority, entries));
}

enum mad_status arbitration_get(const struct smp_call *call, struct writable_bytes data)
{
	enum arbitration_priority priority;

	if (!arbitration_table(call, &priority))
		return MAD_STATUS_BAD_VALUE;
	arbitration_read(call->port, priority, data);
	return MAD_STATUS_OK;
}

enum mad_status arbitration_set(const struct smp_call *call, struct bytes data)
{
	enum arbitration_priority priority;

	if (!arbitration_table(call, &priority))
		return MAD_STATUS_BAD_VALUE;
	return arbitration_write(call->port, priority, data);
}
