/* proto/mad/sa_service.h: the administrator's record of a service (IBA 15.2.5.14). */
#pragma once

#include "proto/mad/sa.h"

#define SA_LEASE_FOREVER UINT32_MAX

/* The lease is in seconds. */
#define SA_SERVICE_SIZE 176
#define SA_SERVICE_FIELDS(X)                                                                       \
	X(SA_SERVICE_ID, 0, 0, 64, HEX)                                                            \
	X(SA_SERVICE_GID, 8, 0, 128, GID)                                                          \
	X(SA_SERVICE_PKEY, 24, 0, 16, HEX)                                                         \
	X(SA_SERVICE_RESERVED, 26, 0, 16, HEX)                                                     \
	X(SA_SERVICE_LEASE, 28, 0, 32, DECIMAL)                                                    \
	X(SA_SERVICE_KEY, 32, 0, 128, BYTES)                                                       \
	X(SA_SERVICE_NAME, 48, 0, 512, BYTES)                                                      \
	X(SA_SERVICE_DATA8_1, 112, 0, 8, HEX)                                                      \
	X(SA_SERVICE_DATA8_2, 113, 0, 8, HEX)                                                      \
	X(SA_SERVICE_DATA8_3, 114, 0, 8, HEX)                                                      \
	X(SA_SERVICE_DATA8_4, 115, 0, 8, HEX)                                                      \
	X(SA_SERVICE_DATA8_5, 116, 0, 8, HEX)                                                      \
	X(SA_SERVICE_DATA8_6, 117, 0, 8, HEX)                                                      \
	X(SA_SERVICE_DATA8_7, 118, 0, 8, HEX)                                                      \
	X(SA_SERVICE_DATA8_8, 119, 0, 8, HEX)                                                      \
	X(SA_SERVICE_DATA8_9, 120, 0, 8, HEX)                                                      \
	X(SA_SERVICE_DATA8_10, 121, 0, 8, HEX)                                                     \
	X(SA_SERVICE_DATA8_11, 122, 0, 8, HEX)                                                     \
	X(SA_SERVICE_DATA8_12, 123, 0, 8, HEX)                                                     \
	X(SA_SERVICE_DATA8_13, 124, 0, 8, HEX)                                                     \
	X(SA_SERVICE_DATA8_14, 125, 0, 8, HEX)                                                     \
	X(SA_SERVICE_DATA8_15, 126, 0, 8, HEX)                                                     \
	X(SA_SERVICE_DATA8_16, 127, 0, 8, HEX)                                                     \
	X(SA_SERVICE_DATA16_1, 128, 0, 16, HEX)                                                    \
	X(SA_SERVICE_DATA16_2, 130, 0, 16, HEX)                                                    \
	X(SA_SERVICE_DATA16_3, 132, 0, 16, HEX)                                                    \
	X(SA_SERVICE_DATA16_4, 134, 0, 16, HEX)                                                    \
	X(SA_SERVICE_DATA16_5, 136, 0, 16, HEX)                                                    \
	X(SA_SERVICE_DATA16_6, 138, 0, 16, HEX)                                                    \
	X(SA_SERVICE_DATA16_7, 140, 0, 16, HEX)                                                    \
	X(SA_SERVICE_DATA16_8, 142, 0, 16, HEX)                                                    \
	X(SA_SERVICE_DATA32_1, 144, 0, 32, HEX)                                                    \
	X(SA_SERVICE_DATA32_2, 148, 0, 32, HEX)                                                    \
	X(SA_SERVICE_DATA32_3, 152, 0, 32, HEX)                                                    \
	X(SA_SERVICE_DATA32_4, 156, 0, 32, HEX)                                                    \
	X(SA_SERVICE_DATA64_1, 160, 0, 64, HEX)                                                    \
	X(SA_SERVICE_DATA64_2, 168, 0, 64, HEX)
DEFINE_RECORD(SA_SERVICE, SA_SERVICE_SIZE);
