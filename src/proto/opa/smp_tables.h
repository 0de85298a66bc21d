/* proto/opa/smp_tables.h: the Omni-Path attributes that are blocks of a table, and the modifiers
 * of all. An SMP holds as many blocks as its modifier counts, one after another. */
#pragma once

#include "proto/mad/smp_tables.h"

/* P_Keys, linear forwarding and port group forwarding have InfiniBand's blocks. */
enum {
	OPA_MASKS = 8, /* of 64 bits, in a block of multicast masks or of port groups */
	OPA_MASK_PORTS = 64,
	OPA_MAP_SIZE = 32, /* a byte for each SL or SC */
	OPA_ARBITRATION_SIZE = 256,
	OPA_CABLE_INFO_SIZE = 64,
};

enum opa_arbitration_section {
	OPA_ARBITRATION_LOW,
	OPA_ARBITRATION_HIGH,
	OPA_ARBITRATION_PREEMPTING,
	OPA_ARBITRATION_MATRIX,
};

/* As fields of the modifier's own four bytes: see opa_modifier_get. The ALL flags make a Set apply
 * to every port or block from the one named on. */
#define OPA_MODIFIER_FIELDS(X)                                                                     \
	X(OPA_MODIFIER_COUNT, 0, 0, 8, DECIMAL)                                                    \
	X(OPA_MODIFIER_PORT, 3, 0, 8, DECIMAL)                                                     \
	X(OPA_MODIFIER_ALL_PORTS, 2, 7, 1, DECIMAL)                                                \
	X(OPA_MODIFIER_CONFIGURATION_STARTED, 2, 6, 1, DECIMAL)                                    \
	X(OPA_MODIFIER_PKEY_PORT, 1, 0, 8, DECIMAL)                                                \
	X(OPA_MODIFIER_PKEY_BLOCK, 2, 5, 11, DECIMAL)                                              \
	X(OPA_MODIFIER_SECTION, 1, 0, 8, DECIMAL)                                                  \
	X(OPA_MODIFIER_INGRESS_PORT, 2, 0, 8, DECIMAL)                                             \
	X(OPA_MODIFIER_ALL_INGRESS, 1, 6, 1, DECIMAL)                                              \
	X(OPA_MODIFIER_ALL_EGRESS, 1, 7, 1, DECIMAL)                                               \
	X(OPA_MODIFIER_LINEAR_ALL, 1, 5, 1, DECIMAL)                                               \
	X(OPA_MODIFIER_LINEAR_BLOCK, 1, 6, 18, DECIMAL)                                            \
	X(OPA_MODIFIER_POSITION, 1, 0, 2, DECIMAL)                                                 \
	X(OPA_MODIFIER_MULTICAST_ALL, 1, 3, 1, DECIMAL)                                            \
	X(OPA_MODIFIER_MULTICAST_BLOCK, 1, 4, 20, DECIMAL)                                         \
	X(OPA_MODIFIER_GROUP_ALL, 3, 2, 1, DECIMAL)                                                \
	X(OPA_MODIFIER_GROUP_BLOCK, 3, 3, 5, DECIMAL)                                              \
	X(OPA_MODIFIER_CABLE_ADDRESS, 0, 1, 12, DECIMAL)                                           \
	X(OPA_MODIFIER_CABLE_LAST, 1, 5, 6, DECIMAL)                                               \
	X(OPA_MODIFIER_SEGMENTS, 3, 0, 8, DECIMAL)
DEFINE_LAYOUT(OPA_MODIFIER, 4);

FIELD_INLINE uint32_t opa_modifier_get(uint32_t modifier, struct field part)
{
	return modifier >> (32 - part.offset - part.width) & ((UINT32_C(1) << part.width) - 1);
}

/* One part of a modifier, to be joined with the others by OR. */
FIELD_INLINE uint32_t opa_modifier(struct field part, uint32_t value)
{
	return (value & ((UINT32_C(1) << part.width) - 1)) << (32 - part.offset - part.width);
}
