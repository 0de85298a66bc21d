#include "mgmt/sma/state.h"

#include "core/device.h"

#include <stdlib.h>

const struct port_management PORT_MANAGEMENT_DEFAULTS = {
	.link_down_default = PORT_PHYS_POLLING,
	.physical_error_limit = 8,
	.overrun_limit = 8,
};

struct port_management *management_for_writing(struct subnet_port *port)
{
	if (!port->agent) {
		port->agent = malloc(sizeof(*port->agent));
		if (port->agent)
			*port->agent = PORT_MANAGEMENT_DEFAULTS;
	}
	return port->agent;
}

struct port *shared_port_of(const struct subnet_port *port)
{
	if (!port->node->device || !subnet_port_is_end(port))
		return NULL;
	return hca_port(port->node->device->hca, subnet_device_port(port));
}
