/* proto/mad/sa_records.h: the administrator's records of paths and of multicast members. */
#pragma once

#include "proto/mad/sa.h"

/* IBA 15.2.5.16. The service ID takes two bits of the component mask. */
#define SA_PATH_SIZE 64
#define SA_PATH_FIELDS(X)                                                                          \
	X(SA_PATH_SERVICE_ID_HIGH, 0, 0, 32, HEX)                                                  \
	X(SA_PATH_SERVICE_ID_LOW, 4, 0, 32, HEX)                                                   \
	X(SA_PATH_DGID, 8, 0, 128, GID)                                                            \
	X(SA_PATH_SGID, 24, 0, 128, GID)                                                           \
	X(SA_PATH_DLID, 40, 0, 16, DECIMAL)                                                        \
	X(SA_PATH_SLID, 42, 0, 16, DECIMAL)                                                        \
	X(SA_PATH_RAW_TRAFFIC, 44, 0, 1, DECIMAL)                                                  \
	X(SA_PATH_RESERVED, 44, 1, 3, DECIMAL)                                                     \
	X(SA_PATH_FLOW_LABEL, 44, 4, 20, HEX)                                                      \
	X(SA_PATH_HOP_LIMIT, 47, 0, 8, DECIMAL)                                                    \
	X(SA_PATH_TRAFFIC_CLASS, 48, 0, 8, DECIMAL)                                                \
	X(SA_PATH_REVERSIBLE, 49, 0, 1, DECIMAL)                                                   \
	X(SA_PATH_COUNT, 49, 1, 7, DECIMAL)                                                        \
	X(SA_PATH_PKEY, 50, 0, 16, HEX)                                                            \
	X(SA_PATH_QOS_CLASS, 52, 0, 12, DECIMAL)                                                   \
	X(SA_PATH_SL, 53, 4, 4, DECIMAL)                                                           \
	X(SA_PATH_MTU_SELECTOR, 54, 0, 2, DECIMAL)                                                 \
	X(SA_PATH_MTU, 54, 2, 6, DECIMAL)                                                          \
	X(SA_PATH_RATE_SELECTOR, 55, 0, 2, DECIMAL)                                                \
	X(SA_PATH_RATE, 55, 2, 6, DECIMAL)                                                         \
	X(SA_PATH_LIFE_TIME_SELECTOR, 56, 0, 2, DECIMAL)                                           \
	X(SA_PATH_LIFE_TIME, 56, 2, 6, DECIMAL)                                                    \
	X(SA_PATH_PREFERENCE, 57, 0, 8, DECIMAL)
DEFINE_RECORD(SA_PATH, SA_PATH_SIZE);

/* Bit numbers of a member's join state. */
enum sa_join_kind {
	SA_JOIN_FULL,
	SA_JOIN_NON_MEMBER,
	SA_JOIN_SEND_ONLY,
	SA_JOIN_SEND_ONLY_FULL,
};

/* IBA 15.2.5.17 */
#define SA_MEMBER_SIZE 52
#define SA_MEMBER_FIELDS(X)                                                                        \
	X(SA_MEMBER_MGID, 0, 0, 128, GID)                                                          \
	X(SA_MEMBER_PORT_GID, 16, 0, 128, GID)                                                     \
	X(SA_MEMBER_QKEY, 32, 0, 32, HEX)                                                          \
	X(SA_MEMBER_MLID, 36, 0, 16, HEX)                                                          \
	X(SA_MEMBER_MTU_SELECTOR, 38, 0, 2, DECIMAL)                                               \
	X(SA_MEMBER_MTU, 38, 2, 6, DECIMAL)                                                        \
	X(SA_MEMBER_TRAFFIC_CLASS, 39, 0, 8, DECIMAL)                                              \
	X(SA_MEMBER_PKEY, 40, 0, 16, HEX)                                                          \
	X(SA_MEMBER_RATE_SELECTOR, 42, 0, 2, DECIMAL)                                              \
	X(SA_MEMBER_RATE, 42, 2, 6, DECIMAL)                                                       \
	X(SA_MEMBER_LIFE_TIME_SELECTOR, 43, 0, 2, DECIMAL)                                         \
	X(SA_MEMBER_LIFE_TIME, 43, 2, 6, DECIMAL)                                                  \
	X(SA_MEMBER_SL, 44, 0, 4, DECIMAL)                                                         \
	X(SA_MEMBER_FLOW_LABEL, 44, 4, 20, HEX)                                                    \
	X(SA_MEMBER_HOP_LIMIT, 47, 0, 8, DECIMAL)                                                  \
	X(SA_MEMBER_SCOPE, 48, 0, 4, DECIMAL)                                                      \
	X(SA_MEMBER_JOIN_STATE, 48, 4, 4, HEX)                                                     \
	X(SA_MEMBER_PROXY_JOIN, 49, 0, 1, DECIMAL)
DEFINE_RECORD(SA_MEMBER, SA_MEMBER_SIZE);
