/* proto/mad/smp_notice.h: the Notice attribute, which traps and reports carry (IBA 14.2.5.1). */
#pragma once

#include "proto/mad/smp.h"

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
