/* mgmt/sma/speeds.h: a link's widths and speeds, which PortInfo spreads over many fields.
 */
#pragma once

#include "mgmt/sma/attributes.h"

struct link_choice {
	uint16_t speeds; /* 1 << enum link_speed */
	uint8_t widths;
};

/* CapabilityMask2 of an end port. */
uint16_t port_capabilities2(const struct subnet_port *port);

void link_describe(const struct subnet_port *port, struct writable_bytes port_info);
/* What a Set of PortInfo enables. False if it asks for what the port cannot do. */
bool link_choose(const struct smp_call *call, struct bytes port_info, struct link_choice *choice);
