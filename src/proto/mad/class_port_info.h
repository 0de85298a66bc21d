/* proto/mad/class_port_info.h: what a management class can do at a port (IBA 13.4.8.1). */
#pragma once

#include "proto/field.h"

enum {
	MAD_ATTRIBUTE_CLASS_PORT_INFO = 0x0001
};

/* Most fields for redirection and traps are left out. */
#define CLASS_PORT_INFO_SIZE 72
#define CLASS_PORT_INFO_FIELDS(X)                                                                  \
	X(CLASS_PORT_INFO_BASE_VERSION, 0, 0, 8, DECIMAL)                                          \
	X(CLASS_PORT_INFO_CLASS_VERSION, 1, 0, 8, DECIMAL)                                         \
	X(CLASS_PORT_INFO_CAPABILITIES, 2, 0, 16, HEX)                                             \
	X(CLASS_PORT_INFO_CAPABILITIES2, 4, 0, 27, HEX)                                            \
	X(CLASS_PORT_INFO_RESPONSE_TIME, 7, 3, 5, DECIMAL)                                         \
	X(CLASS_PORT_INFO_REDIRECT_QPN, 33, 0, 24, HEX)                                            \
	X(CLASS_PORT_INFO_REDIRECT_QKEY, 36, 0, 32, HEX)                                           \
	X(CLASS_PORT_INFO_TRAP_QKEY, 68, 0, 32, HEX)
DEFINE_LAYOUT(CLASS_PORT_INFO, CLASS_PORT_INFO_SIZE);
