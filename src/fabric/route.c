#include "fabric/route.h"

#include "fabric/capture.h"
#include "fabric/fault/faults.h"
#include "fabric/wire.h"
#include "hca/qp.h"

/* NULL for an address handle's path. Both kinds lie inside the arena, so the probe is safe. */
static const struct qp *owner_of(const struct device *device, const struct path *path)
{
	const struct qp *candidate = container_of(path, struct qp, path);

	return qp_find(&device->registry->view, device->hca, atomic_load(&candidate->number)) ==
			       candidate
		       ? candidate
		       : NULL;
}

static bool meets_faults(const struct fabric *fabric, const struct device *from,
			 const struct path *path, const struct device *to)
{
	const struct qp *qp = owner_of(from, path);
	const struct flow_end near = { from->node, qp ? atomic_load(&qp->number) : 0 };
	const struct flow_end far = { to ? to->node : NULL, qp ? qp->attr.dest_qp_num : 0 };

	if (!qp)
		return faults_could_touch(fabric->faults, near, far, OPCODE_UD);
	return faults_could_touch(fabric->faults, near, far,
				  qp->type == IBV_QPT_UC ? OPCODE_UC : OPCODE_RC);
}

static bool needs_packets(const struct fabric *fabric, const struct device *from,
			  const struct path *path, const struct device *to)
{
	return fabric->options.path == PATH_PACKET || capture_is_active(fabric->capture) ||
	       (fabric->faults->active_count && meets_faults(fabric, from, path, to));
}

struct route fabric_route(struct fabric *fabric, const struct device *from, const struct path *path)
{
	const union ibv_gid *target = &path->address.grh.dgid;
	const struct port *source = hca_port(from->hca, path->address.port_num);

	if (!source || source->state != IBV_PORT_ACTIVE)
		return (struct route){ .verdict = VERDICT_LOST };

	const struct endpoint to = fabric_locate(fabric, target);
	struct route route = { .device = to.device ? to.device->hca->index : 0, .port = to.port };

	if (needs_packets(fabric, from, path, to.device))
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
