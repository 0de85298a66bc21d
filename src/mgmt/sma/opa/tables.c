/* Multicast forwarding, port groups and VL arbitration. */
#include "mgmt/sma/opa/attributes.h"
#include "net/subnet/switch_tables.h"
#include "proto/opa/smp_tables.h"

#define MASKS_PER_WIDE_MASK (OPA_MASK_PORTS / PORTS_PER_MASK)

static uint32_t stored_block(const struct smp_call *call)
{
	return call->modifier * OPA_MASKS / MULTICAST_BLOCK;
}

/* One quarter of the ports of one mask. The lowest ports come last. */
static struct field quarter_field(uint32_t entry, uint32_t quarter)
{
	return smp_entry((entry + 1) * MASKS_PER_WIDE_MASK - 1 - quarter, PORTS_PER_MASK);
}

/* Reads the stored block into `masks`, and returns where the call's entries are. NULL if the switch
 * lacks that block or those ports. */
static uint16_t *read_quarter(const struct smp_call *call, uint32_t quarter,
			      uint16_t masks[MULTICAST_BLOCK])
{
	if (!switch_read_multicast(call->node, stored_block(call),
				   call->selector * MASKS_PER_WIDE_MASK + quarter, masks))
		return NULL;
	return masks + call->modifier * OPA_MASKS % MULTICAST_BLOCK;
}

enum mad_status opa_multicast_get(const struct smp_call *call, struct writable_bytes data)
{
	for (uint32_t quarter = 0; quarter < MASKS_PER_WIDE_MASK; quarter++) {
		uint16_t masks[MULTICAST_BLOCK];
		const uint16_t *entries = read_quarter(call, quarter, masks);

		if (!entries)
			return status_of_check(quarter > 0);
		for (uint32_t entry = 0; entry < OPA_MASKS; entry++)
			field_set(data, quarter_field(entry, quarter), entries[entry]);
	}
	return MAD_STATUS_OK;
}

enum mad_status opa_multicast_set(const struct smp_call *call, struct bytes data)
{
	int result = 0;

	for (uint32_t quarter = 0; quarter < MASKS_PER_WIDE_MASK && !result; quarter++) {
		uint16_t masks[MULTICAST_BLOCK];
		uint16_t *entries = read_quarter(call, quarter, masks);

		if (!entries)
			return status_of_check(quarter > 0);
		for (uint32_t entry = 0; entry < OPA_MASKS; entry++)
			entries[entry] = field_get16(data, quarter_field(entry, quarter));
		result = switch_write_multicast(call->node, stored_block(call),
						call->selector * MASKS_PER_WIDE_MASK + quarter,
						masks);
	}
	return status_of_write(result);
}

enum mad_status opa_groups_get(const struct smp_call *call, struct writable_bytes data)
{
	uint64_t masks[PORT_SET_BLOCK];

	if (!switch_read_port_sets(call->node, call->modifier, call->selector, masks))
		return MAD_STATUS_BAD_VALUE;
	for (uint32_t entry = 0; entry < OPA_MASKS; entry++)
		field_set(data, smp_entry(entry, OPA_MASK_PORTS), masks[entry]);
	return MAD_STATUS_OK;
}

enum mad_status opa_groups_set(const struct smp_call *call, struct bytes data)
{
	uint64_t masks[PORT_SET_BLOCK];

	for (uint32_t entry = 0; entry < OPA_MASKS; entry++)
		masks[entry] = field_get(data, smp_entry(entry, OPA_MASK_PORTS));
	return status_of_write(
		switch_write_port_sets(call->node, call->modifier, call->selector, masks));
}

enum mad_status opa_lid_groups_get(const struct smp_call *call, struct writable_bytes data)
{
	return status_of_check(switch_read_lid_sets(call->node, call->modifier, data.data));
}

enum mad_status opa_lid_groups_set(const struct smp_call *call, struct bytes data)
{
	return status_of_write(switch_write_lid_sets(call->node, call->modifier, data.data));
}

/* No port preempts, so those two sections are empty. */
enum mad_status opa_arbitration_get(const struct smp_call *call, struct writable_bytes data)
{
	if (call->selector <= OPA_ARBITRATION_HIGH)
		arbitration_read(call->port, (enum arbitration_priority)call->selector, data);
	return status_of_check(call->selector <= OPA_ARBITRATION_MATRIX);
}

enum mad_status opa_arbitration_set(const struct smp_call *call, struct bytes data)
{
	if (call->selector <= OPA_ARBITRATION_HIGH)
		return arbitration_write(call->port, (enum arbitration_priority)call->selector,
					 data);
	return status_of_check(call->selector <= OPA_ARBITRATION_MATRIX);
}
