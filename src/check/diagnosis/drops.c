/* check/diagnosis/drops.c: messages that UC and UD drop, with no completion to say so. */
#include "check/diagnosis/cause.h"
#include "check/diagnosis/diagnosis.h"

#include <inttypes.h>

enum {
	GRH_SOURCE = 8,
	GRH_IPV4_SOURCE = 32
};

static union ibv_gid grh_address(const struct datagram *datagram, bool of_destination)
{
	union ibv_gid gid;
	struct in_addr address;

	memcpy(&gid, datagram->grh + GRH_SOURCE + of_destination * sizeof(gid), sizeof(gid));
	memcpy(&address, datagram->grh + GRH_IPV4_SOURCE + of_destination * sizeof(address),
	       sizeof(address));
	return datagram->grh[0] >> 4 == 6 ? gid : gid_from_ipv4(address);
}

/* A member of a group need not want all that is sent to it. */
static bool is_for_group(const struct datagram *datagram)
{
	if (!datagram->has_grh)
		return false;

	const union ibv_gid destination = grh_address(datagram, true);

	return gid_is_multicast(&destination);
}

static bool came_from(const struct datagram *datagram, const struct port *port)
{
	if (!port_is_roce(port))
		return port_has_lid(port, datagram->slid);

	const union ibv_gid source = grh_address(datagram, false);

	return port_gid_find(port, &source) >= 0;
}

static const struct qp *sender_of(struct view *view, const struct datagram *datagram)
{
	for (uint16_t index = 0; index < ROOT_MAX_DEVICES && view->root->devices[index]; index++) {
		const struct qp *qp = qp_find(view, view_hca(view, index), datagram->source_qpn);

		if (qp && qp_state(qp) >= IBV_QPS_RTS && came_from(datagram, qp_port(view, qp)))
			return qp;
	}
	return NULL;
}

/* Either end may have made the mistake, so both hear of it. */
static void tell_both(struct view *view, struct qp *qp, const struct datagram *datagram,
		      enum explain_kind kind, const struct cause *cause)
{
	const struct qp *sender = datagram ? sender_of(view, datagram) : peer_of(view, qp);

	explain(view, kind, qp_subject(view, qp), "an incoming message was dropped in silence: %s",
		cause->text);
	if (sender && sender->pid != qp->pid && kind != EXPLAIN_NOTE)
		explain(view, kind, qp_subject(view, sender),
			"QP %u of pid %d dropped a message in silence: %s", qp->number, qp->pid,
			cause->text);
}

void diagnose_no_receive(struct view *view, struct qp *qp, const struct datagram *datagram)
{
	/* To fall behind now and then is what these services allow. */
	const bool has_received = qp->receiver.pending.wc.qp_num == qp->number;
	static const struct cause cause = {
		.text = "there was no receive posted; post receives before the sender starts"
	};

	if (!(datagram && is_for_group(datagram)) && diagnosed_first(qp, DIAGNOSED_NO_RECEIVE))
		tell_both(view, qp, datagram, has_received ? EXPLAIN_NOTE : EXPLAIN_WARNING,
			  &cause);
}

void diagnose_packet_keys(struct view *view, struct qp *qp, const struct datagram *datagram)
{
	const enum ibv_qp_state state = qp_state(qp);
	struct cause cause = { 0 };

	if (qp->type != IBV_QPT_UD || state < IBV_QPS_RTR || state == IBV_QPS_ERR)
		return;
	if (!cause_of_partition(&cause, datagram->pkey, qp_pkey(view, qp)) &&
	    datagram->qkey != qp->attr.qkey)
		cause_set(&cause,
			  "it has the Q_Key 0x%x, but the receiver has 0x%x; send with that as "
			  "remote_qkey",
			  datagram->qkey, qp->attr.qkey);
	if (cause.text[0] && diagnosed_first(qp, DIAGNOSED_PACKET_KEY))
		tell_both(view, qp, datagram, EXPLAIN_WARNING, &cause);
}

void diagnose_short_receive(struct view *view, struct qp *qp, const struct datagram *datagram)
{
	struct cause cause = { 0 };

	if (!diagnosed_first(qp, DIAGNOSED_SHORT_RECEIVE))
		return;
	cause_set(&cause,
		  "the receive of %" PRIu64 " bytes is too short for a datagram of %u bytes, "
		  "with the 40 of the GRH; post longer receives",
		  qp->receiver.request.length, GRH_BYTES + datagram->length);
	tell_both(view, qp, datagram, EXPLAIN_WARNING, &cause);
}

void diagnose_long_datagram(struct view *view, struct qp *qp, uint64_t length)
{
	if (diagnosed_first(qp, DIAGNOSED_TOO_LONG))
		explain(view, EXPLAIN_WARNING, qp_subject(view, qp),
			"a datagram of %" PRIu64 " bytes completes but is not sent: the port's MTU "
			"is %u; split it",
			length, mtu_bytes(qp_port(view, qp)->active_mtu));
}

void diagnose_connection(struct view *view, struct qp *qp)
{
	struct cause cause = { 0 };

	if (diagnosed_first(qp, DIAGNOSED_CONNECTION) && cause_of_silence(&cause, view, qp, 0) &&
	    !cause.injected)
		explain(view, EXPLAIN_WARNING, qp_subject(view, qp),
			"a message completes but is dropped in silence: %s", cause.text);
}
