/* proto/opa/smp_node.h: Omni-Path's attribute numbers, and the attributes that describe a whole
 * node. NodeDescription and LedInfo are as in smp_node.h. */
#pragma once

#include "proto/mad/smp.h"

/* Those that InfiniBand lacks or gives another meaning. The rest are in enum smp_attribute. */
enum opa_attribute {
	OPA_ATTRIBUTE_SL_TO_SC = 0x0017,
	OPA_ATTRIBUTE_CABLE_INFO = 0x0032,
	OPA_ATTRIBUTE_AGGREGATE = 0x0080,
	OPA_ATTRIBUTE_SC_TO_SC = 0x0081,
	OPA_ATTRIBUTE_SC_TO_SL = 0x0082,
	OPA_ATTRIBUTE_SC_TO_VL_RECEIVE = 0x0083,
	OPA_ATTRIBUTE_SC_TO_VL_TRANSMIT = 0x0084,
	OPA_ATTRIBUTE_SC_TO_VL_NEIGHBOR = 0x0085,
	OPA_ATTRIBUTE_PORT_STATE_INFO = 0x0087,
	OPA_ATTRIBUTE_PORT_GROUP_FORWARDING = 0x0088,
	OPA_ATTRIBUTE_PORT_GROUPS = 0x0089,
	OPA_ATTRIBUTE_BUFFER_CONTROL = 0x008a,
};

#define OPA_ROUTING_LINEAR 1
/* LIDs whose top four bits are ones are multicast. */
#define OPA_MULTICAST_MASK_BITS 4

#define OPA_NODE_INFO_FIELDS(X)                                                                    \
	X(OPA_NODE_INFO_BASE_VERSION, 0, 0, 8, HEX)                                                \
	X(OPA_NODE_INFO_CLASS_VERSION, 1, 0, 8, HEX)                                               \
	X(OPA_NODE_INFO_TYPE, 2, 0, 8, DECIMAL)                                                    \
	X(OPA_NODE_INFO_PORT_COUNT, 3, 0, 8, DECIMAL)                                              \
	X(OPA_NODE_INFO_SYSTEM_GUID, 8, 0, 64, HEX)                                                \
	X(OPA_NODE_INFO_GUID, 16, 0, 64, HEX)                                                      \
	X(OPA_NODE_INFO_PORT_GUID, 24, 0, 64, HEX)                                                 \
	X(OPA_NODE_INFO_PARTITION_CAP, 32, 0, 16, DECIMAL)                                         \
	X(OPA_NODE_INFO_DEVICE_ID, 34, 0, 16, HEX)                                                 \
	X(OPA_NODE_INFO_REVISION, 36, 0, 32, HEX)                                                  \
	X(OPA_NODE_INFO_LOCAL_PORT, 40, 0, 8, DECIMAL)                                             \
	X(OPA_NODE_INFO_VENDOR_ID, 41, 0, 24, HEX)
DEFINE_LAYOUT(OPA_NODE_INFO, 44);

/* MULTICAST_TOP counts from OPA_MULTICAST_TOP_BASE, and 0 means no limit. */
#define OPA_MULTICAST_TOP_BASE UINT32_C(0xf0000000)
#define OPA_SWITCH_INFO_FIELDS(X)                                                                  \
	X(OPA_SWITCH_INFO_LINEAR_CAP, 0, 0, 32, DECIMAL)                                           \
	X(OPA_SWITCH_INFO_PORT_GROUP_FORWARDING_CAP, 4, 0, 32, DECIMAL)                            \
	X(OPA_SWITCH_INFO_MULTICAST_CAP, 8, 0, 32, DECIMAL)                                        \
	X(OPA_SWITCH_INFO_LINEAR_TOP, 12, 0, 32, DECIMAL)                                          \
	X(OPA_SWITCH_INFO_MULTICAST_TOP, 16, 0, 32, HEX)                                           \
	X(OPA_SWITCH_INFO_LIFE_TIME, 67, 0, 5, DECIMAL)                                            \
	X(OPA_SWITCH_INFO_PORT_STATE_CHANGE, 67, 5, 1, DECIMAL)                                    \
	X(OPA_SWITCH_INFO_PARTITION_CAP, 70, 0, 16, DECIMAL)                                       \
	X(OPA_SWITCH_INFO_PORT_GROUP_CAP, 72, 0, 8, DECIMAL)                                       \
	X(OPA_SWITCH_INFO_PORT_GROUP_TOP, 73, 0, 8, DECIMAL)                                       \
	X(OPA_SWITCH_INFO_ROUTING_SUPPORTED, 74, 0, 8, HEX)                                        \
	X(OPA_SWITCH_INFO_ROUTING_ENABLED, 75, 0, 8, HEX)                                          \
	X(OPA_SWITCH_INFO_ENHANCED_PORT0, 76, 4, 1, DECIMAL)                                       \
	X(OPA_SWITCH_INFO_COLLECTIVE_MASK, 77, 2, 3, DECIMAL)                                      \
	X(OPA_SWITCH_INFO_MULTICAST_MASK, 77, 5, 3, DECIMAL)                                       \
	X(OPA_SWITCH_INFO_ADAPTIVE_ENABLED, 78, 0, 1, DECIMAL)                                     \
	X(OPA_SWITCH_INFO_ADAPTIVE_SUPPORTED, 81, 7, 1, DECIMAL)
DEFINE_LAYOUT(OPA_SWITCH_INFO, 84);

#define OPA_SM_INFO_FIELDS(X)                                                                      \
	X(OPA_SM_INFO_GUID, 0, 0, 64, HEX)                                                         \
	X(OPA_SM_INFO_KEY, 8, 0, 64, HEX)                                                          \
	X(OPA_SM_INFO_ACTIVITY_COUNT, 16, 0, 32, DECIMAL)                                          \
	X(OPA_SM_INFO_ELAPSED_S, 20, 0, 32, DECIMAL)                                               \
	X(OPA_SM_INFO_PRIORITY, 24, 0, 4, DECIMAL)                                                 \
	X(OPA_SM_INFO_ELEVATED_PRIORITY, 24, 4, 4, DECIMAL)                                        \
	X(OPA_SM_INFO_INITIAL_PRIORITY, 25, 0, 4, DECIMAL)                                         \
	X(OPA_SM_INFO_STATE, 25, 4, 4, DECIMAL)
DEFINE_LAYOUT(OPA_SM_INFO, 26);

/* The layouts after this one name the parts of the details. */
#define OPA_NOTICE_FIELDS(X)                                                                       \
	X(OPA_NOTICE_IS_GENERIC, 0, 0, 1, DECIMAL)                                                 \
	X(OPA_NOTICE_TYPE, 0, 1, 7, DECIMAL)                                                       \
	X(OPA_NOTICE_PRODUCER, 1, 0, 24, DECIMAL)                                                  \
	X(OPA_NOTICE_TRAP_NUMBER, 4, 0, 16, DECIMAL)                                               \
	X(OPA_NOTICE_ISSUER_LID, 8, 0, 32, DECIMAL)                                                \
	X(OPA_NOTICE_ISSUER_GID, 16, 0, 128, GID)                                                  \
	X(OPA_NOTICE_DETAILS, 32, 0, 512, BYTES)
DEFINE_LAYOUT(OPA_NOTICE, 96);

/* Traps 128 to 131, and 144. */
#define OPA_NOTICE_PORT_FIELDS(X)                                                                  \
	X(OPA_NOTICE_PORT_LID, 32, 0, 32, DECIMAL)                                                 \
	X(OPA_NOTICE_PORT_NUMBER, 36, 0, 8, DECIMAL)                                               \
	X(OPA_NOTICE_PORT_CAPABILITIES, 36, 0, 32, HEX)                                            \
	X(OPA_NOTICE_PORT_CHANGES, 44, 0, 16, HEX)
DEFINE_LAYOUT(OPA_NOTICE_PORT, 96);

/* Trap 145. */
#define OPA_NOTICE_SYSTEM_FIELDS(X)                                                                \
	X(OPA_NOTICE_SYSTEM_GUID, 32, 0, 64, HEX)                                                  \
	X(OPA_NOTICE_SYSTEM_LID, 40, 0, 32, DECIMAL)
DEFINE_LAYOUT(OPA_NOTICE_SYSTEM, 96);

/* Trap 256. */
#define OPA_NOTICE_M_KEY_FIELDS(X)                                                                 \
	X(OPA_NOTICE_M_KEY_LID, 32, 0, 32, DECIMAL)                                                \
	X(OPA_NOTICE_M_KEY_METHOD, 40, 0, 8, HEX)                                                  \
	X(OPA_NOTICE_M_KEY_ATTRIBUTE, 42, 0, 16, HEX)                                              \
	X(OPA_NOTICE_M_KEY_MODIFIER, 44, 0, 32, HEX)                                               \
	X(OPA_NOTICE_M_KEY_KEY, 48, 0, 64, HEX)
DEFINE_LAYOUT(OPA_NOTICE_M_KEY, 96);

/* Traps 257 and 258. */
#define OPA_NOTICE_KEY_FIELDS(X)                                                                   \
	X(OPA_NOTICE_KEY_SLID, 32, 0, 32, DECIMAL)                                                 \
	X(OPA_NOTICE_KEY_DLID, 36, 0, 32, DECIMAL)                                                 \
	X(OPA_NOTICE_KEY_VALUE, 40, 0, 32, HEX)                                                    \
	X(OPA_NOTICE_KEY_SL, 44, 0, 5, DECIMAL)                                                    \
	X(OPA_NOTICE_KEY_SOURCE_QP, 81, 0, 24, DECIMAL)                                            \
	X(OPA_NOTICE_KEY_DESTINATION_QP, 85, 0, 24, DECIMAL)
DEFINE_LAYOUT(OPA_NOTICE_KEY, 96);

/* Trap 259. */
#define OPA_NOTICE_SWITCH_FIELDS(X)                                                                \
	X(OPA_NOTICE_SWITCH_VALID, 32, 0, 16, HEX)                                                 \
	X(OPA_NOTICE_SWITCH_P_KEY, 34, 0, 16, HEX)                                                 \
	X(OPA_NOTICE_SWITCH_SLID, 36, 0, 32, DECIMAL)                                              \
	X(OPA_NOTICE_SWITCH_DLID, 40, 0, 32, DECIMAL)                                              \
	X(OPA_NOTICE_SWITCH_SL, 44, 0, 5, DECIMAL)                                                 \
	X(OPA_NOTICE_SWITCH_SOURCE_QP, 80, 0, 24, DECIMAL)                                         \
	X(OPA_NOTICE_SWITCH_DESTINATION_QP, 84, 0, 24, DECIMAL)
DEFINE_LAYOUT(OPA_NOTICE_SWITCH, 96);

/* What precedes each attribute in an Aggregate. */
#define OPA_SEGMENT_FIELDS(X)                                                                      \
	X(OPA_SEGMENT_ATTRIBUTE, 0, 0, 16, HEX)                                                    \
	X(OPA_SEGMENT_ERROR, 2, 0, 1, DECIMAL)                                                     \
	X(OPA_SEGMENT_WORDS, 3, 1, 7, DECIMAL)                                                     \
	X(OPA_SEGMENT_MODIFIER, 4, 0, 32, HEX)
DEFINE_LAYOUT(OPA_SEGMENT, 8);
