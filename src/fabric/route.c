#include "fabric/route.h"

#include "fabric/capture.h"
#include "fabric/wire.h"

static bool needs_packets(const struct fabric *fabric)
{
	return fabric->options.path == PATH_PACKET || capture_is_active(fabric->capture);
}

struct route fabric_route(struct fabric *fabric, const struct device *from, const struct path *path)
{
	const union ibv_gid *target = &path->address.grh.dgid;
	const struct port *source = hca_port(from->hca, path->address.port_num);

	if (!source || source->state != IBV_PORT_ACTIVE)
		return (struct route){ .verdict = VERDICT_LOST };

	const struct endpoint to = fabric_locate(fabric, target);
	struct route route = { .device = to.device ? to.device->hca->index : 0, .port = to.port };

	if (needs_packets(fabric))
		route.verdict = VERDICT_PACKET;
	else if (to.device)
		route.verdict = VERDICT_DIRECT;
	else if (gid_is_multicast(target))
		route.verdict = VERDICT_MULTICAST;
	else
		route.verdict = wire_reaches(fabric->wire, &path->sgid, target) ? VERDICT_PACKET
										: VERDICT_LOST;
	return route;
}
