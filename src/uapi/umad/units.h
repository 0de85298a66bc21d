/* uapi/umad/units.h: the numbers of a node's umad and issm devices, which count its ports. */
#pragma once

#include "net/fabric.h"

static inline uint32_t umad_unit(const struct node *node, uint32_t device_index,
				 const struct port *port)
{
	uint32_t unit = (uint32_t)(port - node->devices[device_index]->hca->ports);

	for (uint32_t i = 0; i < device_index; i++)
		unit += node->devices[i]->hca->port_count;
	return unit;
}

/* NULL if the node has too few ports. */
static inline struct port *umad_unit_port(const struct node *node, uint32_t unit,
					  struct device **device)
{
	for (uint32_t i = 0; i < node->device_count; i++) {
		*device = node->devices[i];
		if (unit < (*device)->hca->port_count)
			return &(*device)->hca->ports[unit];
		unit -= (*device)->hca->port_count;
	}
	return NULL;
}
