#include "net/route.h"

#include "core/qp.h"
#include "core/qp_state.h"
#include "fault/action.h"
#include "fault/faults.h"
#include "net/capture.h"
#include "net/subnet/forward.h"
#include "net/subnet/tables.h"
#include "net/wire/wire.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netinet/ip.h>
#include <stdio.h>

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
	return faults_could_touch(fabric->faults, near, far, qp->service.transport);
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

#define SAY(report, ...) (void)snprintf((report)->end, sizeof((report)->end), __VA_ARGS__)

static void say_unknown_gid(struct route_report *report, const char *holder,
			    const union ibv_gid *gid)
{
	char text[INET6_ADDRSTRLEN];

	SAY(report, "%s the GID %s", holder, inet_ntop(AF_INET6, gid, text, sizeof(text)));
}

static bool any_port_has(struct registry *registry, const struct port *source,
			 const struct ibv_ah_attr *address)
{
	for (uint32_t index = 0; index < registry->device_count; index++) {
		const struct hca *hca = registry->devices[index]->hca;

		for (const struct port *port = hca->ports; port < hca->ports + hca->port_count;
		     port++)
			if (port_is_roce(source)
				    ? port_gid_find(port, &address->grh.dgid) >= 0
				    : port_has_lid(port, port_address_lid(source, address)))
				return true;
	}
	return false;
}

static struct endpoint walk_subnet(const struct device *from, const struct qp *qp,
				   struct route_report *report)
{
	const struct ibv_ah_attr *address = &qp->path.address;
	const struct forward_header header = { .dlid = qp->path.dlid,
					       .sl = address->sl,
					       .pkey = qp_pkey(&from->registry->view, qp),
					       .payload_bytes = mtu_bytes(qp->attr.path_mtu) };
	const struct walk walk =
		forward_walk(subnet_port_of(from, address->port_num), &header, NULL, NULL);

	if (!walk.arrived && !qp->path.dlid && qp_port(&from->registry->view, qp)->is_opa) {
		SAY(report, "the address names no LID; from 0xc000 up, a port shows LID 0, so set "
			    "is_global and use the peer's GID 1");
		return (struct endpoint){ 0 };
	}
	if (!walk.arrived) {
		SAY(report,
		    "packets for LID %u stop at port %u of \"%s\", after %u links, because %s",
		    qp->path.dlid, walk.dropped_at->number, subnet_node_name(walk.dropped_at->node),
		    walk.links, drop_reason_text(walk.drop));
		return (struct endpoint){ 0 };
	}

	const struct endpoint to = { .device = subnet_node_device(walk.arrived->node),
				     .port = subnet_device_port(walk.arrived) };

	if (!to.device || !address->is_global ||
	    port_takes_gid(hca_port(to.device->hca, to.port), &address->grh.dgid))
		return to;
	say_unknown_gid(report, "the port with that LID does not have", &address->grh.dgid);
	return (struct endpoint){ 0 };
}

static const char *rule_that_struck(const struct device *from, const struct qp *qp,
				    const struct device *to)
{
	const struct flow_end near = { from->node, qp->number };
	const struct flow_end far = { to ? to->node : NULL, qp->attr.dest_qp_num };

	list_for_each(fault, &from->node->fabric->faults->all, struct fault, link) {
		struct fate fate = { 0 };

		if (!fault->fired || !fault->rule.action->strike)
			continue;
		fault->rule.action->strike(&fault->rule, &fate);
		if ((fate.dropped || fate.corrupted || fate.delay_ns) &&
		    rule_could_select(&fault->rule, near, far, qp->service.transport))
			return fault->rule.text;
	}
	return NULL;
}

/* A GID that no port has was deleted if the peer still sends from it. */
static bool peer_lost_gid(const struct registry *registry, const struct qp *qp)
{
	for (uint32_t index = 0; index < registry->device_count; index++) {
		const struct qp_record *peer =
			qp_record_find(registry->devices[index], qp->attr.dest_qp_num);

		if (peer && gid_equal(&peer->qp->path.sgid, &qp->path.address.grh.dgid))
			return true;
	}
	return false;
}

static void review_gids(const struct device *from, const struct qp *qp, struct endpoint to,
			struct route_report *report)
{
	const struct ibv_global_route *grh = &qp->path.address.grh;
	const struct port *source = hca_port(from->hca, qp->path.address.port_num);

	if (!gid_equal(&source->gids[grh->sgid_index].gid, &qp->path.sgid)) {
		say_unknown_gid(report, "this end's port no longer has", &qp->path.sgid);
		report->is_misaddressed = false;
	} else if (report->is_misaddressed && peer_lost_gid(from->registry, qp)) {
		say_unknown_gid(report, "the peer's port no longer has", &grh->dgid);
		report->is_misaddressed = false;
	} else if (to.device && !endpoint_takes(to, &grh->dgid, qp->path.plane)) {
		say_unknown_gid(report, "no entry of this end's RoCE version and VLAN has",
				&grh->dgid);
		report->is_misaddressed = true;
	}
}

void fabric_report_route(const struct device *from, const struct qp *qp,
			 struct route_report *report)
{
	struct fabric *fabric = from->node->fabric;
	const struct ibv_ah_attr *address = &qp->path.address;
	const struct port *source = hca_port(from->hca, address->port_num);
	struct endpoint to = { 0 };

	if (!source || source->state != IBV_PORT_ACTIVE) {
		SAY(report, "port %u of %s is not active", address->port_num, from->hca->label);
		return;
	}
	to = port_is_roce(source) ? fabric_locate(fabric, &address->grh.dgid)
				  : walk_subnet(from, qp, report);
	if (!to.device && port_is_roce(source) &&
	    !wire_reaches(fabric->wire, &qp->path.sgid, &address->grh.dgid))
		say_unknown_gid(report, "no active port has", &address->grh.dgid);
	report->is_misaddressed = !to.device && !any_port_has(from->registry, source, address);
	if (port_is_roce(source))
		review_gids(from, qp, to, report);
	report->hca = to.device ? to.device->hca : NULL;
	report->port = to.port;
	report->rule = rule_that_struck(from, qp, to.device);
}
