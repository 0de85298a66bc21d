/* proto/mad/sa_inform.h: a subscription to traps, and its record (IBA 13.4.8.3, 15.2.5.12). */
#pragma once

#include "proto/mad/sa.h"

/* All ones in the first LID, the type, the trap number or the producer stands for any. */
#define INFORM_SIZE 36
#define INFORM_FIELDS(X)                                                                           \
	X(INFORM_GID, 0, 0, 128, GID)                                                              \
	X(INFORM_FIRST_LID, 16, 0, 16, DECIMAL)                                                    \
	X(INFORM_LAST_LID, 18, 0, 16, DECIMAL)                                                     \
	X(INFORM_RESERVED, 20, 0, 16, HEX)                                                         \
	X(INFORM_IS_GENERIC, 22, 0, 8, DECIMAL)                                                    \
	X(INFORM_SUBSCRIBE, 23, 0, 8, DECIMAL)                                                     \
	X(INFORM_TYPE, 24, 0, 16, DECIMAL)                                                         \
	X(INFORM_TRAP_NUMBER, 26, 0, 16, DECIMAL)                                                  \
	X(INFORM_QPN, 28, 0, 24, DECIMAL)                                                          \
	X(INFORM_RESERVED2, 31, 0, 3, HEX)                                                         \
	X(INFORM_RESPONSE_TIME, 31, 3, 5, DECIMAL)                                                 \
	X(INFORM_RESERVED3, 32, 0, 8, HEX)                                                         \
	X(INFORM_PRODUCER, 33, 0, 24, DECIMAL)
DEFINE_LAYOUT(INFORM, INFORM_SIZE);

#define SA_SUBSCRIBER_INFORM_OFFSET 24
#define SA_SUBSCRIBER_SIZE (SA_SUBSCRIBER_INFORM_OFFSET + INFORM_SIZE)
#define SA_SUBSCRIBER_FIELDS(X)                                                                    \
	X(SA_SUBSCRIBER_GID, 0, 0, 128, GID)                                                       \
	X(SA_SUBSCRIBER_ENUM, 16, 0, 16, DECIMAL)                                                  \
	X(SA_SUBSCRIBER_RESERVED, 18, 0, 48, HEX)
DEFINE_RECORD(SA_SUBSCRIBER, SA_SUBSCRIBER_SIZE);
