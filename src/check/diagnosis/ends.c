/* check/diagnosis/ends.c: the causes that lie between two ends: the route, and what the two
 * queue pairs disagree on. */
#include "check/diagnosis/cause.h"
#include "core/registry.h"

#include <arpa/inet.h>

/* Where the queue pair's packets end. */
static void follow(struct view *view, struct qp *qp, struct route_report *report)
{
	const struct route route = atomic_load(&qp->path.route);
	const struct registry *registry = registry_of(view);

	*report = (struct route_report){ 0 };
	if (registry->hooks.report_route) {
		registry->hooks.report_route(registry->devices[qp_hca(view, qp)->index], qp,
					     report);
	} else if (route.verdict == VERDICT_DIRECT) {
		report->hca = view_hca(view, route.device);
		report->port = route.port;
	}
}

struct qp *peer_of(struct view *view, struct qp *qp)
{
	struct route_report report;

	follow(view, qp, &report);
	return report.hca ? qp_find(view, report.hca, qp->attr.dest_qp_num) : NULL;
}

bool cause_of_partition(struct cause *cause, uint16_t sent, uint16_t expected)
{
	return !pkeys_match(sent, expected) &&
	       cause_set(cause,
			 "the sender's P_Key 0x%04x does not match the receiver's 0x%04x; choose "
			 "a pkey_index of one partition at both ends, with one a full member",
			 sent, expected);
}

static bool gids_differ(struct cause *cause, const union ibv_gid *has, const union ibv_gid *named,
			const char *end)
{
	char texts[2][INET6_ADDRSTRLEN];

	return !gid_equal(has, named) &&
	       cause_set(cause,
			 "%s uses the GID %s, but the other end is connected to the GID %s; "
			 "exchange the GID at the sgid_index that each end uses",
			 end, inet_ntop(AF_INET6, has, texts[0], sizeof(texts[0])),
			 inet_ntop(AF_INET6, named, texts[1], sizeof(texts[1])));
}

static bool planes_differ(struct cause *cause, uint16_t ours, uint16_t theirs)
{
	if ((ours ^ theirs) & PLANE_ROCE_V1)
		return cause_set(cause,
				 "the ends disagree on the GID type: this end uses RoCE v%d and "
				 "the peer RoCE v%d; choose an sgid_index of one type at both ends",
				 ours & PLANE_ROCE_V1 ? 1 : 2, theirs & PLANE_ROCE_V1 ? 1 : 2);
	return ours != theirs &&
	       cause_set(cause,
			 "the ends disagree on the VLAN: this end's GID has %d and the peer's %d, "
			 "where 0 is none; choose an sgid_index of one VLAN at both ends",
			 ours & ~PLANE_ROCE_V1, theirs & ~PLANE_ROCE_V1);
}

static bool addresses_differ(struct cause *cause, struct view *view, const struct qp *qp,
			     const struct qp *peer)
{
	const struct ibv_ah_attr *ours = &qp->path.address, *theirs = &peer->path.address;
	const struct port *port = qp_port(view, qp);
	const uint32_t lid = port->lid | ours->src_path_bits;

	if (!port_is_roce(port) && port_address_lid(port, theirs) != lid)
		return cause_set(
			cause,
			"the peer, of pid %d, is connected to LID %u, but this end has LID "
			"%u; correct its ah_attr.dlid",
			peer->pid, port_address_lid(port, theirs), lid);
	return ours->is_global && theirs->is_global &&
	       (planes_differ(cause, qp->path.plane, peer->path.plane) ||
		gids_differ(cause, &qp->path.sgid, &theirs->grh.dgid, "this end") ||
		gids_differ(cause, &peer->path.sgid, &ours->grh.dgid, "the peer"));
}

/* What no fault can bring about. */
static bool settings_differ(struct cause *cause, struct view *view, const struct qp *qp,
			    const struct qp *peer, uint8_t port)
{
	if (!qp_can_serve(peer, qp))
		return cause_set(
			cause,
			"QP %u of pid %d is of another transport type; check the QP number "
			"in dest_qp_num, and create both ends with one qp_type",
			peer->number, peer->pid);
	if (qp_state(peer) < IBV_QPS_RTR || !peer->attr.dest_qp_num)
		return false;
	if (qp->type == IBV_QPT_RC && peer->attr.dest_qp_num != qp->number)
		return cause_set(cause,
				 "the ends disagree on the QP number: QP %u of pid %d is connected "
				 "to QP %u, not to QP %u; correct dest_qp_num",
				 peer->number, peer->pid, peer->attr.dest_qp_num, qp->number);
	if (peer->attr.port_num != port)
		return cause_set(
			cause,
			"the address leads to port %u, but the peer is on port %u; use the "
			"address of that port",
			port, peer->attr.port_num);
	return cause_of_partition(cause, qp_pkey(view, qp), qp_pkey(view, peer)) ||
	       addresses_differ(cause, view, qp, peer);
}

/* The latest fault in the log that struck this queue pair or, given NULL, no program. */
static bool logged_fault(struct view *view, const struct qp *qp, struct explanation *entry)
{
	for (uint64_t number = explain_end(view); number-- > explain_first(view);)
		if (explain_read(view, number, entry) && entry->kind == EXPLAIN_FAULT &&
		    (qp ? entry->device == qp_hca(view, qp)->index && entry->pid == qp->pid &&
				     (!entry->qpn || entry->qpn == qp->number)
			: !entry->pid))
			return true;
	return false;
}

bool cause_of_struck_peer(struct cause *cause, struct view *view, struct qp *qp)
{
	struct route_report out;
	struct explanation entry;

	follow(view, qp, &out);
	for (uint64_t number = explain_end(view); out.hca && number-- > explain_first(view);) {
		if (!explain_read(view, number, &entry) || entry.kind != EXPLAIN_FAULT ||
		    !entry.pid || entry.device != out.hca->index ||
		    entry.qpn != qp->attr.dest_qp_num)
			continue;
		cause->injected = true;
		return cause_set(cause, "an injected fault struck the peer, QP %u of pid %d: %s",
				 entry.qpn, entry.pid, entry.text);
	}
	return false;
}

static bool route_ends(struct cause *cause, struct view *view, const struct route_report *report,
		       const char *way)
{
	struct explanation entry;

	if (!report->end[0])
		return false;
	cause->injected = !report->is_misaddressed && logged_fault(view, NULL, &entry);
	if (cause->injected)
		return cause_set(cause, "the route %s ends: %s; the latest injected fault was: %s",
				 way, report->end, entry.text);
	return cause_set(cause, "the route %s ends: %s; check %s", way, report->end,
			 report->is_misaddressed ? "the address in ah_attr"
						 : "the links and the subnet manager");
}

static bool rule_struck(struct cause *cause, const struct route_report *report)
{
	cause->injected = report->rule;
	return report->rule &&
	       cause_set(cause,
			 "the injected fault `%s` struck this connection's packets; handle the "
			 "error, or raise timeout and retry_cnt",
			 report->rule);
}

static bool not_receiving(struct cause *cause, struct view *view, const struct qp *peer)
{
	const enum ibv_qp_state state = qp_state(peer);
	struct explanation entry;

	if (state < IBV_QPS_RTR)
		return cause_set(cause,
				 "the peer, QP %u of pid %d, is in state %s; wait until it has "
				 "reached RTR before sending",
				 peer->number, peer->pid, state == IBV_QPS_INIT ? "INIT" : "RESET");
	if (state != IBV_QPS_ERR)
		return false;
	cause->injected = logged_fault(view, peer, &entry);
	return cause_set(cause, "the peer, QP %u of pid %d, is in state ERR; %s%s", peer->number,
			 peer->pid,
			 cause->injected ? "an injected fault struck it: "
					 : "it disconnected or failed: see `verbfab log`",
			 cause->injected ? entry.text : "");
}

bool cause_of_silence(struct cause *cause, struct view *view, struct qp *qp, uint32_t psn)
{
	struct route_report out, back;

	follow(view, qp, &out);
	if (!out.hca)
		return route_ends(cause, view, &out, "to the peer") || rule_struck(cause, &out);

	struct qp *peer = qp_find(view, out.hca, qp->attr.dest_qp_num);

	if (!peer)
		return rule_struck(cause, &out) || cause_of_struck_peer(cause, view, qp) ||
		       cause_set(cause,
				 "%s has no QP %u: the QP number in dest_qp_num is wrong, or the "
				 "peer is gone; correct it, or keep the peer until this completes",
				 out.hca->label, qp->attr.dest_qp_num);
	if (settings_differ(cause, view, qp, peer, out.port) ||
	    route_ends(cause, view, &out, "to the peer") || rule_struck(cause, &out) ||
	    not_receiving(cause, view, peer))
		return true;
	if (qp->type != IBV_QPT_RC)
		return false;
	follow(view, peer, &back);
	if (route_ends(cause, view, &back, "back from the peer") || rule_struck(cause, &back))
		return true;
	return peer->receiver.psn != psn &&
	       cause_set(cause,
			 "the ends disagree on the PSN: this end sends %u (0x%x), but the peer, of "
			 "pid %d, expects %u (0x%x); make its rq_psn equal to this end's sq_psn",
			 psn, psn, peer->pid, peer->receiver.psn, peer->receiver.psn);
}
