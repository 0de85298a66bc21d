/* proto/opa/smp_port.h: the Omni-Path attributes that describe ports. An SMP holds one for each
 * port that its modifier counts, every one starting at a multiple of eight bytes. */
#pragma once

#include "proto/mad/smp.h"

#define OPA_PORT_INFO_SIZE 242

enum opa_link_speed {
	OPA_SPEED_12_5G = 1 << 0,
	OPA_SPEED_25G = 1 << 1,
};

enum opa_packet_format {
	OPA_FORMAT_9B = 1 << 1,
	OPA_FORMAT_16B = 1 << 3,
};

enum opa_port_type {
	OPA_PORT_TYPE_DISCONNECTED = 1,
	OPA_PORT_TYPE_FIXED = 2,
	OPA_PORT_TYPE_STANDARD = 4,
};

/* A width of N lanes is bit N - 1. In a Set, 0 leaves a state, an "enabled" field, OPERATIONAL_VLS
 * (a count) or an MTU as it is. */
#define OPA_PORT_INFO_FIELDS(X)                                                                    \
	X(OPA_PORT_INFO_LID, 0, 0, 32, DECIMAL)                                                    \
	X(OPA_PORT_INFO_FLOW_CONTROL_MASK, 4, 0, 32, HEX)                                          \
	X(OPA_PORT_INFO_VL_CAP, 9, 3, 5, DECIMAL)                                                  \
	X(OPA_PORT_INFO_VL_HIGH_LIMIT, 10, 0, 16, DECIMAL)                                         \
	X(OPA_PORT_INFO_VL_HIGH_CAP, 14, 0, 8, DECIMAL)                                            \
	X(OPA_PORT_INFO_VL_LOW_CAP, 15, 0, 8, DECIMAL)                                             \
	X(OPA_PORT_INFO_STATES, 16, 0, 32, HEX)                                                    \
	X(OPA_PORT_INFO_LED_ON, 17, 1, 1, DECIMAL)                                                 \
	X(OPA_PORT_INFO_CONFIGURATION_STARTED, 17, 2, 1, DECIMAL)                                  \
	X(OPA_PORT_INFO_NEIGHBOR_NORMAL, 17, 3, 1, DECIMAL)                                        \
	X(OPA_PORT_INFO_OFFLINE_REASON, 17, 4, 4, DECIMAL)                                         \
	X(OPA_PORT_INFO_PHYS_STATE, 19, 0, 4, DECIMAL)                                             \
	X(OPA_PORT_INFO_STATE, 19, 4, 4, DECIMAL)                                                  \
	X(OPA_PORT_INFO_TYPE, 20, 4, 4, DECIMAL)                                                   \
	X(OPA_PORT_INFO_COLLECTIVE_MASK, 21, 2, 3, DECIMAL)                                        \
	X(OPA_PORT_INFO_MULTICAST_MASK, 21, 5, 3, DECIMAL)                                         \
	X(OPA_PORT_INFO_M_KEY_LEVEL, 22, 0, 2, DECIMAL)                                            \
	X(OPA_PORT_INFO_LMC, 22, 4, 4, DECIMAL)                                                    \
	X(OPA_PORT_INFO_SM_SL, 23, 3, 5, DECIMAL)                                                  \
	X(OPA_PORT_INFO_INIT_REASON, 24, 0, 4, DECIMAL)                                            \
	X(OPA_PORT_INFO_ENFORCE_INBOUND, 24, 4, 1, DECIMAL)                                        \
	X(OPA_PORT_INFO_ENFORCE_OUTBOUND, 24, 5, 1, DECIMAL)                                       \
	X(OPA_PORT_INFO_OPERATIONAL_VLS, 25, 3, 5, DECIMAL)                                        \
	X(OPA_PORT_INFO_M_KEY_VIOLATIONS, 30, 0, 16, DECIMAL)                                      \
	X(OPA_PORT_INFO_P_KEY_VIOLATIONS, 32, 0, 16, DECIMAL)                                      \
	X(OPA_PORT_INFO_Q_KEY_VIOLATIONS, 34, 0, 16, DECIMAL)                                      \
	X(OPA_PORT_INFO_SA_QP, 41, 0, 24, DECIMAL)                                                 \
	X(OPA_PORT_INFO_NEIGHBOR_PORT, 44, 0, 8, DECIMAL)                                          \
	X(OPA_PORT_INFO_DOWN_REASON, 45, 0, 8, DECIMAL)                                            \
	X(OPA_PORT_INFO_NEIGHBOR_DOWN_REASON, 46, 0, 8, DECIMAL)                                   \
	X(OPA_PORT_INFO_CLIENT_REREGISTER, 47, 0, 1, DECIMAL)                                      \
	X(OPA_PORT_INFO_SUBNET_TIMEOUT, 47, 3, 5, DECIMAL)                                         \
	X(OPA_PORT_INFO_SPEED_SUPPORTED, 48, 0, 16, HEX)                                           \
	X(OPA_PORT_INFO_SPEED_ENABLED, 50, 0, 16, HEX)                                             \
	X(OPA_PORT_INFO_SPEED_ACTIVE, 52, 0, 16, HEX)                                              \
	X(OPA_PORT_INFO_WIDTH_SUPPORTED, 54, 0, 16, HEX)                                           \
	X(OPA_PORT_INFO_WIDTH_ENABLED, 56, 0, 16, HEX)                                             \
	X(OPA_PORT_INFO_WIDTH_ACTIVE, 58, 0, 16, HEX)                                              \
	X(OPA_PORT_INFO_DOWNGRADE_SUPPORTED, 60, 0, 16, HEX)                                       \
	X(OPA_PORT_INFO_DOWNGRADE_ENABLED, 62, 0, 16, HEX)                                         \
	X(OPA_PORT_INFO_TRANSMIT_WIDTH, 64, 0, 16, HEX)                                            \
	X(OPA_PORT_INFO_RECEIVE_WIDTH, 66, 0, 16, HEX)                                             \
	X(OPA_PORT_INFO_MODE_SUPPORTED, 68, 1, 5, HEX)                                             \
	X(OPA_PORT_INFO_MODE_ENABLED, 68, 6, 5, HEX)                                               \
	X(OPA_PORT_INFO_MODE_ACTIVE, 69, 3, 5, HEX)                                                \
	X(OPA_PORT_INFO_CRC_SUPPORTED, 70, 4, 4, HEX)                                              \
	X(OPA_PORT_INFO_CRC_ENABLED, 71, 0, 4, HEX)                                                \
	X(OPA_PORT_INFO_CRC_ACTIVE, 71, 4, 4, HEX)                                                 \
	X(OPA_PORT_INFO_FORMATS_SUPPORTED, 74, 0, 16, HEX)                                         \
	X(OPA_PORT_INFO_FORMATS_ENABLED, 76, 0, 16, HEX)                                           \
	X(OPA_PORT_INFO_MAX_LID, 88, 0, 32, DECIMAL)                                               \
	X(OPA_PORT_INFO_M_KEY_LEASE, 98, 0, 16, DECIMAL)                                           \
	X(OPA_PORT_INFO_SM_LID, 108, 0, 32, DECIMAL)                                               \
	X(OPA_PORT_INFO_M_KEY, 112, 0, 64, HEX)                                                    \
	X(OPA_PORT_INFO_GID_PREFIX, 120, 0, 64, HEX)                                               \
	X(OPA_PORT_INFO_NEIGHBOR_MTU, 128, 0, 4, DECIMAL)                                          \
	X(OPA_PORT_INFO_NEIGHBOR_MTU_VL15, 135, 4, 4, DECIMAL)                                     \
	X(OPA_PORT_INFO_VL_STALL_COUNT, 144, 0, 3, DECIMAL)                                        \
	X(OPA_PORT_INFO_HOQ_LIFE, 144, 3, 5, DECIMAL)                                              \
	X(OPA_PORT_INFO_NEIGHBOR_GUID, 208, 0, 64, HEX)                                            \
	X(OPA_PORT_INFO_CAPABILITIES, 216, 0, 32, HEX)                                             \
	X(OPA_PORT_INFO_CAPABILITIES3, 222, 0, 16, HEX)                                            \
	X(OPA_PORT_INFO_MANAGEMENT_ALLOWED, 236, 4, 1, DECIMAL)                                    \
	X(OPA_PORT_INFO_NEIGHBOR_IS_SWITCH, 236, 6, 2, DECIMAL)                                    \
	X(OPA_PORT_INFO_MTU_CAP, 237, 4, 4, DECIMAL)                                               \
	X(OPA_PORT_INFO_RESPONSE_TIME, 238, 3, 5, DECIMAL)                                         \
	X(OPA_PORT_INFO_LOCAL_PORT, 239, 0, 8, DECIMAL)
DEFINE_LAYOUT(OPA_PORT_INFO, OPA_PORT_INFO_SIZE);

/* STATES is the same word as in PortInfo. */
#define OPA_PORT_STATE_FIELDS(X)                                                                   \
	X(OPA_PORT_STATE_STATES, 0, 0, 32, HEX)                                                    \
	X(OPA_PORT_STATE_PHYS_STATE, 3, 0, 4, DECIMAL)                                             \
	X(OPA_PORT_STATE_STATE, 3, 4, 4, DECIMAL)                                                  \
	X(OPA_PORT_STATE_TRANSMIT_WIDTH, 4, 0, 16, HEX)                                            \
	X(OPA_PORT_STATE_RECEIVE_WIDTH, 6, 0, 16, HEX)
DEFINE_LAYOUT(OPA_PORT_STATE, 8);

/* NEIGHBOR_MTU, VL_STALL_COUNT and HOQ_LIFE are those of VL 0. This gives another lane's. */
FIELD_INLINE struct field opa_lane_field(struct field first, uint32_t vl)
{
	first.offset += vl * (first.offset == OPA_PORT_INFO_NEIGHBOR_MTU.offset ? 4 : 8);
	return first;
}
