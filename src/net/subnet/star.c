#include "net/subnet/star.h"

#include "net/fabric.h"
#include "net/subnet/link_state.h"

#include <errno.h>
#include <stdio.h>

/* Locally administered, and far enough apart for each port to have the next. */
#define SWITCH_GUID UINT64_C(0x0276660000000000)
#define GUID_STEP 0x10
#define STAR_LANES 4

int star_make_topology(struct topology *topology, struct error *err)
{
	const struct topology_node hub = { .guid = SWITCH_GUID,
					   .system_guid = SWITCH_GUID,
					   .vendor_id = NODE_VENDOR_ID,
					   .kind = NODE_SWITCH,
					   .port_count = SUBNET_SPARE_HOSTS,
					   .name = (char[]){ "switch" },
					   .description = "switch" };
	const int index = topology_add_node(topology, &hub, err);

	for (uint32_t number = 0; index >= 0 && number <= hub.port_count; number++) {
		topology_port(topology, 0, number)->lanes = STAR_LANES;
		topology_port(topology, 0, number)->speed = SPEED_EDR;
	}
	return MIN(index, 0);
}

struct subnet_node *star_add_host(struct subnet *subnet, const char *name, struct error *err)
{
	const uint32_t index = subnet->topology.node_count; /* and the switch's port */
	const uint64_t guid = SWITCH_GUID + (uint64_t)index * GUID_STEP;
	char own_name[NODE_NAME_MAX + 1];
	struct topology_node host = { .guid = guid,
				      .system_guid = guid,
				      .vendor_id = NODE_VENDOR_ID,
				      .kind = NODE_ADAPTER,
				      .port_count = 1,
				      .name = own_name };

	if (index > SUBNET_SPARE_HOSTS) {
		fail(err, ENOSPC,
		     "all %d ports of the fabric's one switch are taken; use one of those nodes, "
		     "or start a larger fabric with --topology",
		     SUBNET_SPARE_HOSTS);
		return NULL;
	}
	(void)snprintf(own_name, sizeof(own_name), "%s", name);
	(void)snprintf(host.description, sizeof(host.description), "%s %s", name,
		       machine_first_name(&subnet->fabric->options.machine));
	if (topology_add_node(&subnet->topology, &host, err) < 0)
		return NULL;
	topology_connect(&subnet->topology, (struct port_ref){ 0, (uint8_t)index },
			 (struct port_ref){ index, 1 }, STAR_LANES, SPEED_EDR);
	subnet_start_node(subnet, index);

	struct subnet_port *port = &subnet->nodes[index].ports[1];

	port->peer->peer = port;
	port->state = IBV_PORT_DOWN;
	port->phys_state = PORT_PHYS_POLLING;
	subnet_port_plug(port, true);
	return port->node;
}
