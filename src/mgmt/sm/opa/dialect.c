#include "mgmt/sm/opa/dialect.h"

#include "mgmt/sm/multicast.h"
#include "mgmt/sm/opa/attributes.h"
#include "proto/opa/smp.h"

#include <stdlib.h>

#define COMMON_HEADER_SIZE OPA_SMP_LID_DATA_OFFSET /* up to the end of the M_Key */
#define POSITIONS_PER_MASK (OPA_MASK_PORTS / SMP_MULTICAST_MASK_PORTS)

static bool is_directed(struct bytes smp)
{
	return field_get(smp, MAD_CLASS) == MAD_CLASS_SUBNET_DIRECTED;
}

static void copy_path(struct bytes in, struct field from, struct writable_bytes out,
		      struct field to)
{
	const struct bytes path = field_bytes(in, from);

	field_set_bytes(out, to, path.data, path.length);
}

static uint32_t widen(uint32_t lid)
{
	return lid == DIRECTED_PERMISSIVE_LID ? OPA_DIRECTED_PERMISSIVE_LID : lid;
}

/* One block of InfiniBand's holds the groups of several, but only a part of their ports. */
static size_t encode_multicast(const struct sm *sm, const struct sm_request *request,
			       struct bytes smp, struct writable_bytes header,
			       struct writable_bytes out)
{
	const uint32_t block = field_get32(smp, SMP_MODIFIER_MULTICAST_BLOCK);
	const uint32_t position =
		field_get32(smp, SMP_MODIFIER_MULTICAST_POSITION) / POSITIONS_PER_MASK;
	const uint32_t count = SMP_MULTICAST_MASKS / OPA_MASKS;

	field_set(header, MAD_MODIFIER,
		  opa_modifier(OPA_MODIFIER_COUNT, count) |
			  opa_modifier(OPA_MODIFIER_POSITION, position) |
			  opa_modifier(OPA_MODIFIER_MULTICAST_BLOCK, block * count));
	if (request->method == MAD_METHOD_GET)
		return 0;

	const struct multicast_table *table = multicast_wanted(sm, request->to.node);
	const uint32_t first = position * POSITIONS_PER_MASK;
	const struct multicast_block *parts = &table->blocks[block * table->positions + first];
	const uint32_t part_count = MIN(table->positions - first, POSITIONS_PER_MASK);

	for (uint32_t group = 0; group < SMP_MULTICAST_MASKS; group++) {
		uint64_t mask = 0;

		for (uint32_t part = 0; part < part_count; part++)
			mask |= (uint64_t)parts[part].masks[group]
				<< part * SMP_MULTICAST_MASK_PORTS;
		field_set(out, smp_entry(group, OPA_MASK_PORTS), mask);
	}
	return SMP_MULTICAST_MASKS * sizeof(uint64_t);
}

/* Ports and blocks are where InfiniBand has them, but must be counted. */
static uint32_t encode_modifier(uint16_t attribute, uint32_t modifier)
{
	if (attribute == SMP_ATTRIBUTE_PORT_INFO)
		return opa_modifier(OPA_MODIFIER_COUNT, 1) |
		       opa_modifier(OPA_MODIFIER_PORT, modifier);
	if (attribute == SMP_ATTRIBUTE_PKEY_TABLE || attribute == SMP_ATTRIBUTE_LINEAR_FORWARDING)
		return opa_modifier(OPA_MODIFIER_COUNT, 1) | modifier;
	return modifier;
}

static struct bytes encode(const struct sm *sm, const struct sm_request *request, struct bytes smp,
			   uint8_t room[OPA_MAD_SIZE])
{
	const struct writable_bytes out = { room, OPA_MAD_SIZE };
	const uint16_t attribute = field_get16(smp, MAD_ATTRIBUTE);

	if (!mad_is_opa(smp))
		return smp;
	memset(room, 0, OPA_MAD_SIZE);
	memcpy(room, smp.data, COMMON_HEADER_SIZE);
	field_set(out, MAD_MODIFIER, encode_modifier(attribute, field_get32(smp, MAD_MODIFIER)));
	if (is_directed(smp)) {
		field_set(out, OPA_DIRECTED_SLID, widen(field_get32(smp, DIRECTED_SLID)));
		field_set(out, OPA_DIRECTED_DLID, widen(field_get32(smp, DIRECTED_DLID)));
		copy_path(smp, DIRECTED_INITIAL_PATH, out, OPA_DIRECTED_INITIAL_PATH);
		copy_path(smp, DIRECTED_RETURN_PATH, out, OPA_DIRECTED_RETURN_PATH);
	}

	const struct writable_bytes data = opa_smp_writable_data(room);
	const size_t length =
		attribute == SMP_ATTRIBUTE_MULTICAST_FORWARDING
			? encode_multicast(sm, request, smp, out, data)
			: opa_attribute_encode(sm, request, attribute, smp_data(smp.data), data);

	return (struct bytes){ room, opa_smp_data_offset(smp) + length };
}

static struct bytes decode(struct sm *sm, const struct sm_request *request, struct bytes smp,
			   uint8_t room[MAD_SIZE])
{
	const struct writable_bytes out = { room, MAD_SIZE };
	const struct bytes ignored = { room, 0 };

	/* Others may ask in InfiniBand's format, but a request is answered in its own. */
	if (!mad_is_opa(smp))
		return request ? ignored : smp;
	if (smp.length < opa_smp_data_offset(smp))
		return ignored;
	memset(room, 0, MAD_SIZE);
	memcpy(room, smp.data, COMMON_HEADER_SIZE);
	if (is_directed(smp)) {
		field_set(out, DIRECTED_SLID, field_get(smp, OPA_DIRECTED_SLID));
		field_set(out, DIRECTED_DLID, field_get(smp, OPA_DIRECTED_DLID));
		copy_path(smp, OPA_DIRECTED_INITIAL_PATH, out, DIRECTED_INITIAL_PATH);
		copy_path(smp, OPA_DIRECTED_RETURN_PATH, out, DIRECTED_RETURN_PATH);
	}
	if (!field_get(smp, DIRECTED_STATUS) &&
	    !opa_attribute_decode(sm, request, field_get16(smp, MAD_ATTRIBUTE), opa_smp_data(smp),
				  smp_writable_data(room)))
		return ignored;
	return (struct bytes){ room, MAD_SIZE };
}

static uint32_t held_lid(const struct sm *sm, struct port_ref port)
{
	return field_get32(opa_kept_port_info(sm, port), OPA_PORT_INFO_LID);
}

const struct sm_dialect opa_dialect = {
	.base_version = MAD_BASE_VERSION_OPA,
	.class_version = OPA_CLASS_VERSION,
	.linear_cap = &WIDE_SWITCH_LINEAR_CAP,
	.linear_top = &WIDE_SWITCH_LINEAR_TOP,
	.encode = encode,
	.decode = decode,
	.held_lid = held_lid,
};

int opa_dialect_create(struct sm *sm, struct error *err)
{
	if (!sm->options.is_opa)
		return 0;
	sm->opa = calloc(1, sizeof(*sm->opa));
	return sm->opa ? 0 : sm_out_of_memory(err);
}

void opa_dialect_destroy(struct sm *sm)
{
	if (!sm->opa)
		return;
	free(sm->opa->ports);
	free(sm->opa->switches);
	free(sm->opa);
}
