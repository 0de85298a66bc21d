#include "net/route_report.h"

#include "core/qp.h"
#include "fault/faults.h"
#include "fault/match.h"
#include "net/route.h"
#include "net/subnet/forward.h"
#include "net/wire.h"

#include <arpa/inet.h>
#include <stdio.h>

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
		    rule_could_select(&fault->rule, near, far, qp_transport(qp)))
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
