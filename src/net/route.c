#include "net/route.h"

#include "core/migration.h"
#include "fault/faults.h"
#include "net/capture.h"
#include "net/subnet/forward.h"
#include "net/subnet/port_tables.h"
#include "net/subnet/trail.h"
#include "net/wire.h"

#include <errno.h>
#include <netinet/ip.h>

/* NULL for an address handle's path. */
static const struct qp *owner_of(const struct device *device, const struct path *path)
{
	if (path->in_handle)
		return NULL;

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
	return faults_could_touch(fabric->faults, near, far, qp_transport(qp));
}

static bool needs_packets(const struct fabric *fabric, const struct device *from,
			  const struct path *path, const struct device *to)
{
	return fabric->options.path == PATH_PACKET || capture_is_active(fabric->capture) ||
	       (fabric->faults->active_count && meets_faults(fabric, from, path, to));
}

static bool arrives_alike(struct subnet_port *source, const struct forward_header *header,
			  const struct subnet_port *end)
{
	return forward_walk(source, header, NULL, NULL).arrived == end;
}

static struct forward_header header_for(struct subnet_port *source, const struct path *path,
					const struct qp *qp)
{
	return (struct forward_header){
		.dlid = path->dlid,
		.sl = path->address.sl,
		.pkey = subnet_port_pkey(source, qp ? qp->attr.pkey_index : 0),
		.payload_bytes = mtu_bytes(qp ? qp->attr.path_mtu : subnet_port_verbs_mtu(source)),
	};
}

/* Where all that is sent along the path arrives, by one way. NULL if that depends on the packet, or
 * if a switch would drop it, and so has to count it. */
static struct subnet_port *sure_end(struct subnet_port *source, const struct path *path,
				    const struct qp *qp)
{
	struct forward_header header = header_for(source, path, qp);
	const struct walk walk = forward_walk(source, &header, NULL, NULL);

	if (!walk.arrived || walk.adaptive || walk.sl != header.sl)
		return NULL;
	/* An address handle serves queue pairs of any of the port's partitions. */
	for (uint32_t index = 1; !qp && index < subnet_port_pkey_end(source); index++) {
		header.pkey = subnet_port_pkey(source, index);
		if (header.pkey & ~PKEY_FULL_MEMBER &&
		    !arrives_alike(source, &header, walk.arrived))
			return NULL;
	}
	return walk.arrived;
}

static bool is_migrating(const struct qp *qp, const struct device *to)
{
	const struct qp *peer =
		qp ? qp_find(&to->registry->view, to->hca, qp->attr.dest_qp_num) : NULL;

	return peer && migration_needs_packets(qp, peer);
}

static struct route route_in_subnet(const struct fabric *fabric, const struct device *from,
				    const struct path *path)
{
	struct subnet_port *source = subnet_port_of(from, path->address.port_num);
	struct subnet_port *end = subnet_lid_is_multicast(fabric->subnet, path->dlid)
					  ? NULL
					  : sure_end(source, path, owner_of(from, path));
	const struct device *to = end ? subnet_node_device(end->node) : NULL;

	if (!to ||
	    (path->address.is_global &&
	     !port_takes_gid(hca_port(to->hca, subnet_device_port(end)), &path->address.grh.dgid)))
		return (struct route){ .verdict = VERDICT_PACKET };
	return (struct route){
		.device = to->hca->index,
		.port = subnet_device_port(end),
		.verdict = needs_packets(fabric, from, path, to) ||
					   is_migrating(owner_of(from, path), to)
				   ? VERDICT_PACKET
				   : VERDICT_DIRECT,
	};
}

struct route fabric_route(struct fabric *fabric, const struct device *from, const struct path *path)
{
	const union ibv_gid *target = &path->address.grh.dgid;
	const struct port *source = hca_port(from->hca, path->address.port_num);

	if (!source || source->state != IBV_PORT_ACTIVE)
		return (struct route){ .verdict = VERDICT_LOST };
	if (!port_is_roce(source))
		return route_in_subnet(fabric, from, path);

	const struct endpoint to = fabric_locate(fabric, target);
	struct route route = { .device = to.device ? to.device->hca->index : 0, .port = to.port };

	/* The source GID may have been deleted. */
	if (!gid_equal(&source->gids[path->address.grh.sgid_index].gid, &path->sgid) ||
	    (to.device && !endpoint_takes(to, target, path->plane)))
		route.verdict = VERDICT_LOST;
	else if (needs_packets(fabric, from, path, to.device) ||
		 (!to.device && gid_is_multicast(target)))
		route.verdict = VERDICT_PACKET;
	else if (to.device)
		route.verdict = VERDICT_DIRECT;
	else
		route.verdict = wire_reaches(fabric->wire, &path->sgid, target) ? VERDICT_PACKET
										: VERDICT_LOST;
	return route;
}

/* A port that is down counts, since its neighbours would still remember it. */
int fabric_resolve_gid(const struct device *from, const union ibv_gid *sgid,
		       const union ibv_gid *dgid, uint8_t *hop_limit)
{
	struct fabric *fabric = from->node->fabric;

	*hop_limit = IPDEFTTL;
	if (gid_index_find(&fabric->gids, fabric->registry, dgid).device)
		return 0;
	if (wire_reaches(fabric->wire, sgid, dgid) && !gid_is_of_nodes(dgid))
		return wire_resolve(fabric->wire, dgid, hop_limit);
	return gid_is_link_local(dgid) || sgid->global.subnet_prefix == dgid->global.subnet_prefix
		       ? -ETIMEDOUT
		       : -ENETUNREACH;
}

struct trail *fabric_lay_trail(const struct device *from, const struct path *path)
{
	struct subnet_port *source = subnet_port_of(from, path->address.port_num);

	if (!source)
		return NULL;

	const struct forward_header header = header_for(source, path, owner_of(from, path));

	return subnet_lay_trail(source, &header);
}
