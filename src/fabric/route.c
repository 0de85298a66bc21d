#include "fabric/route.h"

#include "hca/control/registry.h"

struct route fabric_route(const struct fabric *fabric, const struct device *from,
			  const struct path *path)
{
	const struct registry *registry = fabric->registry;
	const union ibv_gid *target = &path->address.grh.dgid;
	const struct port *source = hca_port(from->hca, path->address.port_num);

	if (!source || source->state != IBV_PORT_ACTIVE)
		return (struct route){ .verdict = VERDICT_LOST };
	if (gid_is_multicast(target))
		return (struct route){ .verdict = VERDICT_MULTICAST };
	for (uint32_t index = 0; index < registry->device_count; index++) {
		const struct hca *hca = registry->devices[index]->hca;

		for (const struct port *port = hca->ports; port < hca->ports + hca->port_count;
		     port++)
			if (port->state == IBV_PORT_ACTIVE && port_gid_find(port, target) >= 0)
				return (struct route){ .verdict = VERDICT_DIRECT,
						       .device = hca->index,
						       .port = port->number };
	}
	return (struct route){ .verdict = VERDICT_LOST };
}
