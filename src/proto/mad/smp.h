/* proto/mad/smp.h: subnet management packets and their attributes (IBA 14.2). An attribute's
 * offsets count from the start of smp_data(). */
#pragma once

#include "proto/mad/mad.h"

enum {
	SMP_CLASS_VERSION = 1,
	SMP_DATA_OFFSET = 64,
	SMP_DATA_SIZE = 64,
};

enum smp_attribute {
	SMP_ATTRIBUTE_NOTICE = 0x0002,
	SMP_ATTRIBUTE_NODE_DESCRIPTION = 0x0010,
	SMP_ATTRIBUTE_NODE_INFO = 0x0011,
	SMP_ATTRIBUTE_SWITCH_INFO = 0x0012,
	SMP_ATTRIBUTE_GUID_INFO = 0x0014,
	SMP_ATTRIBUTE_PORT_INFO = 0x0015,
	SMP_ATTRIBUTE_PKEY_TABLE = 0x0016,
	SMP_ATTRIBUTE_SL_TO_VL = 0x0017,
	SMP_ATTRIBUTE_VL_ARBITRATION = 0x0018,
	SMP_ATTRIBUTE_LINEAR_FORWARDING = 0x0019,
	SMP_ATTRIBUTE_RANDOM_FORWARDING = 0x001a,
	SMP_ATTRIBUTE_MULTICAST_FORWARDING = 0x001b,
	SMP_ATTRIBUTE_SM_INFO = 0x0020,
	SMP_ATTRIBUTE_VENDOR_DIAG = 0x0030,
	SMP_ATTRIBUTE_LED_INFO = 0x0031,
	SMP_ATTRIBUTE_PORT_INFO_EXTENDED = 0x0033,
	SMP_ATTRIBUTE_PORT_GROUPS = 0xff21,
	SMP_ATTRIBUTE_ADAPTIVE_LID_MASK = 0xff22,
	SMP_ATTRIBUTE_MELLANOX_PORT_INFO = 0xff90,
};

#define SMP_FIELDS(X) X(SMP_M_KEY, 24, 0, 64, HEX)
DEFINE_LAYOUT(SMP, MAD_SIZE);

/* `smp` holds MAD_SIZE bytes. */
static inline struct bytes smp_data(const uint8_t *smp)
{
	return (struct bytes){ smp + SMP_DATA_OFFSET, SMP_DATA_SIZE };
}

static inline struct writable_bytes smp_writable_data(uint8_t *smp)
{
	return (struct writable_bytes){ smp + SMP_DATA_OFFSET, SMP_DATA_SIZE };
}

/* The attributes that describe a whole node, or a subnet manager
 * (IBA 14.2.5).
 */

enum sm_state {
	SM_STATE_INACTIVE,
	SM_STATE_DISCOVERING,
	SM_STATE_STANDBY,
	SM_STATE_MASTER,
};

/* The universal part of a diagnostic code. */
enum diag_code {
	DIAG_READY,
	DIAG_SELF_TEST,
	DIAG_INITIALIZING,
	DIAG_SOFT_ERROR,
	DIAG_HARD_ERROR,
};

#define NODE_DESCRIPTION_FIELDS(X) X(NODE_DESCRIPTION_TEXT, 0, 0, 512, BYTES)
DEFINE_LAYOUT(NODE_DESCRIPTION, SMP_DATA_SIZE);

#define NODE_INFO_FIELDS(X)                                                                        \
	X(NODE_INFO_BASE_VERSION, 0, 0, 8, DECIMAL)                                                \
	X(NODE_INFO_CLASS_VERSION, 1, 0, 8, DECIMAL)                                               \
	X(NODE_INFO_TYPE, 2, 0, 8, DECIMAL)                                                        \
	X(NODE_INFO_PORT_COUNT, 3, 0, 8, DECIMAL)                                                  \
	X(NODE_INFO_SYSTEM_GUID, 4, 0, 64, HEX)                                                    \
	X(NODE_INFO_GUID, 12, 0, 64, HEX)                                                          \
	X(NODE_INFO_PORT_GUID, 20, 0, 64, HEX)                                                     \
	X(NODE_INFO_PARTITION_CAP, 28, 0, 16, DECIMAL)                                             \
	X(NODE_INFO_DEVICE_ID, 30, 0, 16, HEX)                                                     \
	X(NODE_INFO_REVISION, 32, 0, 32, HEX)                                                      \
	X(NODE_INFO_LOCAL_PORT, 36, 0, 8, DECIMAL)                                                 \
	X(NODE_INFO_VENDOR_ID, 37, 0, 24, HEX)
DEFINE_LAYOUT(NODE_INFO, 40);

#define SWITCH_INFO_FIELDS(X)                                                                      \
	X(SWITCH_INFO_LINEAR_CAP, 0, 0, 16, DECIMAL)                                               \
	X(SWITCH_INFO_RANDOM_CAP, 2, 0, 16, DECIMAL)                                               \
	X(SWITCH_INFO_MULTICAST_CAP, 4, 0, 16, DECIMAL)                                            \
	X(SWITCH_INFO_LINEAR_TOP, 6, 0, 16, DECIMAL)                                               \
	X(SWITCH_INFO_DEFAULT_PORT, 8, 0, 8, DECIMAL)                                              \
	X(SWITCH_INFO_DEFAULT_MULTICAST_PRIMARY, 9, 0, 8, DECIMAL)                                 \
	X(SWITCH_INFO_DEFAULT_MULTICAST_NOT_PRIMARY, 10, 0, 8, DECIMAL)                            \
	X(SWITCH_INFO_LIFE_TIME, 11, 0, 5, DECIMAL)                                                \
	X(SWITCH_INFO_PORT_STATE_CHANGE, 11, 5, 1, DECIMAL)                                        \
	X(SWITCH_INFO_OPTIMIZED_SL_TO_VL, 11, 6, 2, DECIMAL)                                       \
	X(SWITCH_INFO_LIDS_PER_PORT, 12, 0, 16, DECIMAL)                                           \
	X(SWITCH_INFO_PARTITION_CAP, 14, 0, 16, DECIMAL)                                           \
	X(SWITCH_INFO_INBOUND_ENFORCEMENT_CAP, 16, 0, 1, DECIMAL)                                  \
	X(SWITCH_INFO_OUTBOUND_ENFORCEMENT_CAP, 16, 1, 1, DECIMAL)                                 \
	X(SWITCH_INFO_FILTER_RAW_INBOUND_CAP, 16, 2, 1, DECIMAL)                                   \
	X(SWITCH_INFO_FILTER_RAW_OUTBOUND_CAP, 16, 3, 1, DECIMAL)                                  \
	X(SWITCH_INFO_ENHANCED_PORT0, 16, 4, 1, DECIMAL)                                           \
	X(SWITCH_INFO_MULTICAST_TOP, 18, 0, 16, HEX)
DEFINE_LAYOUT(SWITCH_INFO, 20);

#define SM_INFO_FIELDS(X)                                                                          \
	X(SM_INFO_GUID, 0, 0, 64, HEX)                                                             \
	X(SM_INFO_KEY, 8, 0, 64, HEX)                                                              \
	X(SM_INFO_ACTIVITY_COUNT, 16, 0, 32, DECIMAL)                                              \
	X(SM_INFO_PRIORITY, 20, 0, 4, DECIMAL)                                                     \
	X(SM_INFO_STATE, 20, 4, 4, DECIMAL)
DEFINE_LAYOUT(SM_INFO, 21);

#define VENDOR_DIAG_FIELDS(X)                                                                      \
	X(VENDOR_DIAG_NEXT_INDEX, 0, 0, 16, DECIMAL)                                               \
	X(VENDOR_DIAG_DATA, 2, 0, 496, BYTES)
DEFINE_LAYOUT(VENDOR_DIAG, SMP_DATA_SIZE);

#define LED_INFO_FIELDS(X) X(LED_INFO_ON, 0, 0, 1, DECIMAL)
DEFINE_LAYOUT(LED_INFO, 4);

/* The attributes that describe one port (IBA 14.2.5.6). */

/* In the modifier: the sender understands extended speeds. */
#define PORT_MODIFIER_EXTENDED_SPEEDS UINT32_C(0x80000000)

enum port_capability {
	PORT_CAP_IS_SM = 1 << 1,
	PORT_CAP_NOTICE = 1 << 2,
	PORT_CAP_TRAP = 1 << 3,
	PORT_CAP_AUTOMATIC_MIGRATION = 1 << 5,
	PORT_CAP_SL_MAPPING = 1 << 6,
	PORT_CAP_LED_INFO = 1 << 9,
	PORT_CAP_SM_DISABLED = 1 << 10,
	PORT_CAP_SYSTEM_GUID = 1 << 11,
	PORT_CAP_SWITCH_PKEY_TRAP = 1 << 12,
	PORT_CAP_EXTENDED_SPEEDS = 1 << 14,
	PORT_CAP_MASK2 = 1 << 15,
	PORT_CAP_CM = 1 << 16,
	PORT_CAP_DR_NOTICE = 1 << 21,
	PORT_CAP_MASK_NOTICE = 1 << 22,
	PORT_CAP_CLIENT_REREGISTER = 1 << 25,
	PORT_CAP_LOCAL_CHANGES_NOTICE = 1 << 26,
	PORT_CAP_MULTICAST_TOP = 1 << 30,
};

enum port_capability2 {
	PORT_CAP2_INFO_EXTENDED = 1 << 1,
	PORT_CAP2_WIDTH_2X = 1 << 4,
	PORT_CAP2_HDR = 1 << 5,
	PORT_CAP2_NDR = 1 << 10,
	PORT_CAP2_EXTENDED_SPEEDS2 = 1 << 11,
	PORT_CAP2_XDR = 1 << 12,
};

#define MANAGEMENT_VL 15 /* an SL that maps to it is discarded */

/* How VLCap and OperationalVLs count data lanes. A code N below the last means 2^(N-1). */
enum {
	VL_CODE_FOR_8 = 4,
	VL_CODE_FOR_15 = 5,
};

/* The bits of LinkWidthSupported, LinkWidthEnabled and LinkWidthActive. */
enum link_width {
	LINK_WIDTH_1X = 1,
	LINK_WIDTH_4X = 2,
	LINK_WIDTH_8X = 4,
	LINK_WIDTH_12X = 8,
	LINK_WIDTH_2X = 16,
};

/* How many lanes each width has, by the position of its bit. */
static const uint8_t LINK_WIDTH_LANES[] = { 1, 4, 8, 12, 2 };

/* 4X for a count that no width has. */
static inline enum link_width link_width_of(uint8_t lanes)
{
	const uint8_t *found = memchr(LINK_WIDTH_LANES, lanes, sizeof(LINK_WIDTH_LANES));

	return found ? (enum link_width)(1 << (found - LINK_WIDTH_LANES)) : LINK_WIDTH_4X;
}

/* The most lanes among these widths, or 0. */
static inline uint8_t link_widest(uint32_t widths)
{
	uint8_t lanes = 0;

	for (size_t bit = 0; bit < ARRAY_SIZE(LINK_WIDTH_LANES); bit++)
		if (widths >> bit & 1)
			lanes = MAX(lanes, LINK_WIDTH_LANES[bit]);
	return lanes;
}

/* In a Set, 0 leaves an "enabled" field as it is, and all ones enables all that is supported. */
enum {
	EXTENDED_SPEEDS_OFF = 30,
	EXTENDED_SPEEDS2_OFF = 6,
};

#define PORT_INFO_FIELDS(X)                                                                        \
	X(PORT_INFO_M_KEY, 0, 0, 64, HEX)                                                          \
	X(PORT_INFO_GID_PREFIX, 8, 0, 64, HEX)                                                     \
	X(PORT_INFO_LID, 16, 0, 16, DECIMAL)                                                       \
	X(PORT_INFO_SM_LID, 18, 0, 16, DECIMAL)                                                    \
	X(PORT_INFO_CAPABILITIES, 20, 0, 32, HEX)                                                  \
	X(PORT_INFO_DIAG_CODE, 24, 0, 16, HEX)                                                     \
	X(PORT_INFO_M_KEY_LEASE, 26, 0, 16, DECIMAL)                                               \
	X(PORT_INFO_LOCAL_PORT, 28, 0, 8, DECIMAL)                                                 \
	X(PORT_INFO_WIDTH_ENABLED, 29, 0, 8, HEX)                                                  \
	X(PORT_INFO_WIDTH_SUPPORTED, 30, 0, 8, HEX)                                                \
	X(PORT_INFO_WIDTH_ACTIVE, 31, 0, 8, HEX)                                                   \
	X(PORT_INFO_SPEED_SUPPORTED, 32, 0, 4, HEX)                                                \
	X(PORT_INFO_STATE, 32, 4, 4, DECIMAL)                                                      \
	X(PORT_INFO_PHYS_STATE, 33, 0, 4, DECIMAL)                                                 \
	X(PORT_INFO_LINK_DOWN_DEFAULT, 33, 4, 4, DECIMAL)                                          \
	X(PORT_INFO_M_KEY_LEVEL, 34, 0, 2, DECIMAL)                                                \
	X(PORT_INFO_LMC, 34, 5, 3, DECIMAL)                                                        \
	X(PORT_INFO_SPEED_ACTIVE, 35, 0, 4, HEX)                                                   \
	X(PORT_INFO_SPEED_ENABLED, 35, 4, 4, HEX)                                                  \
	X(PORT_INFO_NEIGHBOR_MTU, 36, 0, 4, DECIMAL)                                               \
	X(PORT_INFO_SM_SL, 36, 4, 4, DECIMAL)                                                      \
	X(PORT_INFO_VL_CAP, 37, 0, 4, DECIMAL)                                                     \
	X(PORT_INFO_INIT_TYPE, 37, 4, 4, HEX)                                                      \
	X(PORT_INFO_VL_HIGH_LIMIT, 38, 0, 8, DECIMAL)                                              \
	X(PORT_INFO_VL_HIGH_CAP, 39, 0, 8, DECIMAL)                                                \
	X(PORT_INFO_VL_LOW_CAP, 40, 0, 8, DECIMAL)                                                 \
	X(PORT_INFO_INIT_TYPE_REPLY, 41, 0, 4, HEX)                                                \
	X(PORT_INFO_MTU_CAP, 41, 4, 4, DECIMAL)                                                    \
	X(PORT_INFO_VL_STALL_COUNT, 42, 0, 3, DECIMAL)                                             \
	X(PORT_INFO_HOQ_LIFE, 42, 3, 5, DECIMAL)                                                   \
	X(PORT_INFO_OPERATIONAL_VLS, 43, 0, 4, DECIMAL)                                            \
	X(PORT_INFO_ENFORCE_INBOUND, 43, 4, 1, DECIMAL)                                            \
	X(PORT_INFO_ENFORCE_OUTBOUND, 43, 5, 1, DECIMAL)                                           \
	X(PORT_INFO_FILTER_RAW_INBOUND, 43, 6, 1, DECIMAL)                                         \
	X(PORT_INFO_FILTER_RAW_OUTBOUND, 43, 7, 1, DECIMAL)                                        \
	X(PORT_INFO_M_KEY_VIOLATIONS, 44, 0, 16, DECIMAL)                                          \
	X(PORT_INFO_P_KEY_VIOLATIONS, 46, 0, 16, DECIMAL)                                          \
	X(PORT_INFO_Q_KEY_VIOLATIONS, 48, 0, 16, DECIMAL)                                          \
	X(PORT_INFO_GUID_CAP, 50, 0, 8, DECIMAL)                                                   \
	X(PORT_INFO_CLIENT_REREGISTER, 51, 0, 1, DECIMAL)                                          \
	X(PORT_INFO_MULTICAST_TRAP_SUPPRESSION, 51, 1, 2, DECIMAL)                                 \
	X(PORT_INFO_SUBNET_TIMEOUT, 51, 3, 5, DECIMAL)                                             \
	X(PORT_INFO_RESPONSE_TIME, 52, 3, 5, DECIMAL)                                              \
	X(PORT_INFO_PHYSICAL_ERROR_LIMIT, 53, 0, 4, DECIMAL)                                       \
	X(PORT_INFO_OVERRUN_LIMIT, 53, 4, 4, DECIMAL)                                              \
	X(PORT_INFO_MAX_CREDIT_HINT, 54, 0, 16, DECIMAL)                                           \
	X(PORT_INFO_SPEED_EXT2_ACTIVE, 56, 1, 2, HEX)                                              \
	X(PORT_INFO_SPEED_EXT2_SUPPORTED, 56, 3, 2, HEX)                                           \
	X(PORT_INFO_SPEED_EXT2_ENABLED, 56, 5, 3, HEX)                                             \
	X(PORT_INFO_ROUND_TRIP, 57, 0, 24, DECIMAL)                                                \
	X(PORT_INFO_CAPABILITIES2, 60, 0, 16, HEX)                                                 \
	X(PORT_INFO_SPEED_EXT_ACTIVE, 62, 0, 4, HEX)                                               \
	X(PORT_INFO_SPEED_EXT_SUPPORTED, 62, 4, 4, HEX)                                            \
	X(PORT_INFO_SPEED_EXT_ENABLED, 63, 3, 5, HEX)
DEFINE_LAYOUT(PORT_INFO, SMP_DATA_SIZE);

#define PORT_EXTENDED_FIELDS(X)                                                                    \
	X(PORT_EXTENDED_CAPABILITIES, 0, 0, 32, HEX)                                               \
	X(PORT_EXTENDED_FEC_ACTIVE, 4, 0, 16, DECIMAL)                                             \
	X(PORT_EXTENDED_FDR_FEC_SUPPORTED, 6, 0, 16, HEX)                                          \
	X(PORT_EXTENDED_FDR_FEC_ENABLED, 8, 0, 16, HEX)                                            \
	X(PORT_EXTENDED_EDR_FEC_SUPPORTED, 10, 0, 16, HEX)                                         \
	X(PORT_EXTENDED_EDR_FEC_ENABLED, 12, 0, 16, HEX)                                           \
	X(PORT_EXTENDED_HDR_FEC_SUPPORTED, 14, 0, 16, HEX)                                         \
	X(PORT_EXTENDED_HDR_FEC_ENABLED, 16, 0, 16, HEX)                                           \
	X(PORT_EXTENDED_NDR_FEC_SUPPORTED, 18, 0, 16, HEX)                                         \
	X(PORT_EXTENDED_NDR_FEC_ENABLED, 20, 0, 16, HEX)
DEFINE_LAYOUT(PORT_EXTENDED, SMP_DATA_SIZE);

/* Bit 0 of each speed is FDR10. */
#define MELLANOX_PORT_FIELDS(X)                                                                    \
	X(MELLANOX_PORT_STATE_CHANGE_ENABLE, 3, 0, 8, HEX)                                         \
	X(MELLANOX_PORT_SPEED_SUPPORTED, 7, 0, 8, HEX)                                             \
	X(MELLANOX_PORT_SPEED_ENABLED, 11, 0, 8, HEX)                                              \
	X(MELLANOX_PORT_SPEED_ACTIVE, 15, 0, 8, HEX)
DEFINE_LAYOUT(MELLANOX_PORT, SMP_DATA_SIZE);

/* The attributes that are blocks of a table, and their modifiers. */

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

/* The Notice attribute, which traps and reports carry (IBA 14.2.5.1). */

enum trap_number {
	TRAP_GID_IN_SERVICE = 64,
	TRAP_GID_OUT_OF_SERVICE = 65,
	TRAP_GROUP_CREATED = 66,
	TRAP_GROUP_DELETED = 67,
	TRAP_LINK_STATE = 128,
	TRAP_LINK_INTEGRITY = 129,
	TRAP_BUFFER_OVERRUN = 130,
	TRAP_FLOW_CONTROL_WATCHDOG = 131,
	TRAP_CAPABILITIES = 144,
	TRAP_SYSTEM_GUID = 145,
	TRAP_BAD_M_KEY = 256,
	TRAP_BAD_P_KEY = 257,
	TRAP_BAD_Q_KEY = 258,
	TRAP_SWITCH_BAD_P_KEY = 259,
};

enum notice_type {
	NOTICE_FATAL,
	NOTICE_URGENT,
	NOTICE_SECURITY,
	NOTICE_SUBNET_MANAGEMENT,
	NOTICE_INFORMATIONAL,
	NOTICE_EMPTY = 0x7f,
};

/* The other producers have NodeInfo's codes. */
#define NOTICE_PRODUCER_CLASS_MANAGER 4

/* An SMP ends before the GID. The layouts after this one name the parts of the details. */
#define NOTICE_FIELDS(X)                                                                           \
	X(NOTICE_IS_GENERIC, 0, 0, 1, DECIMAL)                                                     \
	X(NOTICE_TYPE, 0, 1, 7, DECIMAL)                                                           \
	X(NOTICE_PRODUCER, 1, 0, 24, DECIMAL)                                                      \
	X(NOTICE_TRAP_NUMBER, 4, 0, 16, DECIMAL)                                                   \
	X(NOTICE_ISSUER_LID, 6, 0, 16, DECIMAL)                                                    \
	X(NOTICE_TOGGLE, 8, 0, 1, DECIMAL)                                                         \
	X(NOTICE_COUNT, 8, 1, 15, DECIMAL)                                                         \
	X(NOTICE_DETAILS, 10, 0, 432, BYTES)                                                       \
	X(NOTICE_ISSUER_GID, 64, 0, 128, GID)
DEFINE_LAYOUT(NOTICE, 80);

/* Traps 64 to 67. */
#define NOTICE_GID_FIELDS(X) X(NOTICE_GID_ADDRESS, 16, 0, 128, GID)
DEFINE_LAYOUT(NOTICE_GID, SMP_DATA_SIZE);

/* Trap 128. */
#define NOTICE_LINK_FIELDS(X) X(NOTICE_LINK_LID, 10, 0, 16, DECIMAL)
DEFINE_LAYOUT(NOTICE_LINK, SMP_DATA_SIZE);

/* Traps 129 to 131. */
#define NOTICE_PORT_FIELDS(X)                                                                      \
	X(NOTICE_PORT_LID, 12, 0, 16, DECIMAL)                                                     \
	X(NOTICE_PORT_NUMBER, 14, 0, 8, DECIMAL)
DEFINE_LAYOUT(NOTICE_PORT, SMP_DATA_SIZE);

/* Trap 144. */
#define NOTICE_CHANGE_FIELDS(X)                                                                    \
	X(NOTICE_CHANGE_LID, 12, 0, 16, DECIMAL)                                                   \
	X(NOTICE_CHANGE_OTHER, 15, 7, 1, DECIMAL)                                                  \
	X(NOTICE_CHANGE_CAPABILITIES, 16, 0, 32, HEX)                                              \
	X(NOTICE_CHANGE_FLAGS, 20, 0, 16, HEX)                                                     \
	X(NOTICE_CHANGE_CAPABILITIES2, 22, 0, 16, HEX)
DEFINE_LAYOUT(NOTICE_CHANGE, SMP_DATA_SIZE);

/* Trap 145. */
#define NOTICE_SYSTEM_FIELDS(X)                                                                    \
	X(NOTICE_SYSTEM_LID, 12, 0, 16, DECIMAL)                                                   \
	X(NOTICE_SYSTEM_GUID, 16, 0, 64, HEX)
DEFINE_LAYOUT(NOTICE_SYSTEM, SMP_DATA_SIZE);

/* Trap 256. */
#define NOTICE_M_KEY_FIELDS(X)                                                                     \
	X(NOTICE_M_KEY_LID, 12, 0, 16, DECIMAL)                                                    \
	X(NOTICE_M_KEY_DR_SLID, 14, 0, 16, DECIMAL)                                                \
	X(NOTICE_M_KEY_METHOD, 16, 0, 8, HEX)                                                      \
	X(NOTICE_M_KEY_ATTRIBUTE, 18, 0, 16, HEX)                                                  \
	X(NOTICE_M_KEY_MODIFIER, 20, 0, 32, HEX)                                                   \
	X(NOTICE_M_KEY_KEY, 24, 0, 64, HEX)                                                        \
	X(NOTICE_M_KEY_DIRECTED, 33, 0, 1, DECIMAL)                                                \
	X(NOTICE_M_KEY_TRUNCATED, 33, 1, 1, DECIMAL)                                               \
	X(NOTICE_M_KEY_HOP_COUNT, 33, 2, 6, DECIMAL)                                               \
	X(NOTICE_M_KEY_RETURN_PATH, 34, 0, 240, BYTES)
DEFINE_LAYOUT(NOTICE_M_KEY, SMP_DATA_SIZE);

/* Traps 257 and 258. */
#define NOTICE_KEY_FIELDS(X)                                                                       \
	X(NOTICE_KEY_SLID, 12, 0, 16, DECIMAL)                                                     \
	X(NOTICE_KEY_DLID, 14, 0, 16, DECIMAL)                                                     \
	X(NOTICE_KEY_VALUE, 16, 0, 32, HEX)                                                        \
	X(NOTICE_KEY_SL, 20, 0, 4, DECIMAL)                                                        \
	X(NOTICE_KEY_SOURCE_QP, 21, 0, 24, DECIMAL)                                                \
	X(NOTICE_KEY_DESTINATION_QP, 25, 0, 24, DECIMAL)                                           \
	X(NOTICE_KEY_SGID, 28, 0, 128, GID)                                                        \
	X(NOTICE_KEY_DGID, 44, 0, 128, GID)
DEFINE_LAYOUT(NOTICE_KEY, SMP_DATA_SIZE);

/* Trap 259. VALID has a bit for each field from SLID to DGID, the top bit first. */
#define NOTICE_SWITCH_FIELDS(X)                                                                    \
	X(NOTICE_SWITCH_VALID, 10, 0, 16, HEX)                                                     \
	X(NOTICE_SWITCH_SLID, 12, 0, 16, DECIMAL)                                                  \
	X(NOTICE_SWITCH_DLID, 14, 0, 16, DECIMAL)                                                  \
	X(NOTICE_SWITCH_P_KEY, 16, 0, 16, HEX)                                                     \
	X(NOTICE_SWITCH_SL, 18, 0, 4, DECIMAL)                                                     \
	X(NOTICE_SWITCH_SOURCE_QP, 19, 0, 24, DECIMAL)                                             \
	X(NOTICE_SWITCH_DESTINATION_QP, 23, 0, 24, DECIMAL)                                        \
	X(NOTICE_SWITCH_SGID, 26, 0, 128, GID)                                                     \
	X(NOTICE_SWITCH_DGID, 42, 0, 128, GID)                                                     \
	X(NOTICE_SWITCH_LID, 58, 0, 16, DECIMAL)                                                   \
	X(NOTICE_SWITCH_PORT, 60, 0, 8, DECIMAL)
DEFINE_LAYOUT(NOTICE_SWITCH, SMP_DATA_SIZE);

static inline enum notice_type notice_type_of(enum trap_number number)
{
	if (number >= TRAP_BAD_M_KEY)
		return NOTICE_SECURITY;
	if (number >= TRAP_CAPABILITIES)
		return NOTICE_INFORMATIONAL;
	return number >= TRAP_LINK_STATE ? NOTICE_URGENT : NOTICE_SUBNET_MANAGEMENT;
}

/* All of a generic notice that comes before its details. */
static inline void notice_write_header(struct writable_bytes notice, enum trap_number number,
				       uint32_t producer, uint32_t issuer_lid)
{
	field_set(notice, NOTICE_IS_GENERIC, true);
	field_set(notice, NOTICE_TYPE, notice_type_of(number));
	field_set(notice, NOTICE_PRODUCER, producer);
	field_set(notice, NOTICE_TRAP_NUMBER, number);
	field_set(notice, NOTICE_ISSUER_LID, issuer_lid);
}
