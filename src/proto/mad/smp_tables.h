/* proto/mad/smp_tables.h: the attributes that are blocks of a table, and their modifiers. */
#pragma once

#include "proto/mad/smp.h"

/* Entries in one block. */
enum {
	SMP_GUIDS = 8,
	SMP_PKEYS = 32,
	SMP_SERVICE_LEVELS = 16,
	SMP_ARBITRATION_ENTRIES = 32,
	SMP_LINEAR_ENTRIES = 64,
	SMP_RANDOM_ENTRIES = 16,
	SMP_MULTICAST_MASKS = 32,
	SMP_PORT_GROUP_ENTRIES = 64,
	SMP_ADAPTIVE_LIDS = 512,
};

#define SMP_MULTICAST_MASK_PORTS 16

enum arbitration_block {
	ARBITRATION_BLOCK_LOW = 1,
	ARBITRATION_BLOCK_LOW_UPPER,
	ARBITRATION_BLOCK_HIGH,
	ARBITRATION_BLOCK_HIGH_UPPER,
};

#define RANDOM_ENTRY_FIELDS(X)                                                                     \
	X(RANDOM_ENTRY_LID, 0, 0, 16, DECIMAL)                                                     \
	X(RANDOM_ENTRY_VALID, 2, 0, 1, DECIMAL)                                                    \
	X(RANDOM_ENTRY_LMC, 2, 1, 3, DECIMAL)                                                      \
	X(RANDOM_ENTRY_PORT, 3, 0, 8, DECIMAL)
DEFINE_LAYOUT(RANDOM_ENTRY, 4);

#define ARBITRATION_ENTRY_FIELDS(X)                                                                \
	X(ARBITRATION_ENTRY_VL, 0, 4, 4, DECIMAL)                                                  \
	X(ARBITRATION_ENTRY_WEIGHT, 1, 0, 8, DECIMAL)
DEFINE_LAYOUT(ARBITRATION_ENTRY, 2);

/* The parts of the modifier, as fields of the MAD header. */
#define SMP_MODIFIER_FIELDS(X)                                                                     \
	X(SMP_MODIFIER_PKEY_PORT, 20, 0, 16, DECIMAL)                                              \
	X(SMP_MODIFIER_PKEY_BLOCK, 22, 0, 16, DECIMAL)                                             \
	X(SMP_MODIFIER_ALL_INPUTS, 21, 6, 1, DECIMAL)                                              \
	X(SMP_MODIFIER_ALL_OUTPUTS, 21, 7, 1, DECIMAL)                                             \
	X(SMP_MODIFIER_INPUT_PORT, 22, 0, 8, DECIMAL)                                              \
	X(SMP_MODIFIER_PORT, 23, 0, 8, DECIMAL)                                                    \
	X(SMP_MODIFIER_ARBITRATION_BLOCK, 20, 0, 16, DECIMAL)                                      \
	X(SMP_MODIFIER_MULTICAST_POSITION, 20, 0, 4, DECIMAL)                                      \
	X(SMP_MODIFIER_MULTICAST_BLOCK, 22, 7, 9, DECIMAL)
DEFINE_LAYOUT(SMP_MODIFIER, MAD_HEADER_SIZE);

FIELD_INLINE uint32_t smp_modifier_shift(struct field part)
{
	return MAD_MODIFIER.offset + MAD_MODIFIER.width - part.offset - part.width;
}

FIELD_INLINE uint32_t smp_modifier_get(uint32_t modifier, struct field part)
{
	return (uint32_t)(modifier >> smp_modifier_shift(part) & ((UINT64_C(1) << part.width) - 1));
}

/* One part of a modifier, to be joined with the others by OR. `value` must fit. */
FIELD_INLINE uint32_t smp_modifier(struct field part, uint32_t value)
{
	return value << smp_modifier_shift(part);
}

/* Entry `index` of a block of plain numbers that are `width` bits wide. */
FIELD_INLINE struct field smp_entry(uint32_t index, uint32_t width)
{
	return (struct field){ "entry", index * width, width, FIELD_HEX };
}

/* A field of RANDOM_ENTRY or ARBITRATION_ENTRY, in entry `index` of a block. */
FIELD_INLINE struct field smp_entry_field(const struct layout *entry, uint32_t index,
					  struct field field)
{
	field.offset += index * 8 * (uint32_t)entry->size;
	return field;
}

/* A whole block of P_Keys or of multicast masks. */
static inline void smp_block_get16(struct bytes block, uint16_t entries[SMP_DATA_SIZE / 2])
{
	for (uint32_t index = 0; index < SMP_DATA_SIZE / 2; index++)
		entries[index] = field_get16(block, smp_entry(index, 16));
}

static inline void smp_block_set16(struct writable_bytes block,
				   const uint16_t entries[SMP_DATA_SIZE / 2])
{
	for (uint32_t index = 0; index < SMP_DATA_SIZE / 2; index++)
		field_set(block, smp_entry(index, 16), entries[index]);
}
