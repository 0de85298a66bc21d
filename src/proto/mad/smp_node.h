/* proto/mad/smp_node.h: the attributes that describe a whole node, or a subnet manager
 * (IBA 14.2.5).
 */
#pragma once

#include "proto/mad/smp.h"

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
