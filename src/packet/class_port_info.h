/* packet/class_port_info.h: what a management class can do at a port (IBA 13.4.8.1). */
#pragma once

#include "packet/field.h"

enum {
	MAD_ATTRIBUTE_CLASS_PORT_INFO = 0x0001
};

/* The fields for redirection and traps follow these. */
#define CLASS_PORT_INFO_FIELDS(X)                                                                  \
	X(CLASS_PORT_INFO_BASE_VERSION, 0, 0, 8, DECIMAL)                                          \
	X(CLASS_PORT_INFO_CLASS_VERSION, 1, 0, 8, DECIMAL)                                         \
	X(CLASS_PORT_INFO_CAPABILITIES, 2, 0, 16, HEX)                                             \
	X(CLASS_PORT_INFO_CAPABILITIES2, 4, 0, 27, HEX)                                            \
	X(CLASS_PORT_INFO_RESPONSE_TIME, 7, 3, 5, DECIMAL)
DEFINE_LAYOUT(CLASS_PORT_INFO, 72);
