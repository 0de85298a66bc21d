/* proto/mad/smp_port.h: the attributes that describe one port (IBA 14.2.5.6). */
#pragma once

#include "proto/mad/smp.h"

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

/* By the position of the width's bit. */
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
