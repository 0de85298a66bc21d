#include "transport/direct.h"

#include "transport/datagram.h"
#include "transport/diagnosis/diagnosis.h"
#include "transport/multicast.h"
#include "transport/operation.h"

/* Whether `peer` is connected to the address that `qp` sends from (C9-57). */
static bool expects_sender(struct view *view, const struct qp *peer, const struct qp *qp)
{
	const struct ibv_ah_attr *theirs = &peer->path.address;
	const struct ibv_ah_attr *ours = &qp->path.address;
	const struct port *port = qp_port(view, qp);

	if (!port_is_roce(port) && peer->path.dlid != (port->lid | ours->src_path_bits))
		return false;
	return !ours->is_global || !theirs->is_global ||
	       (peer->path.plane == qp->path.plane &&
		gid_equal(&theirs->grh.dgid, &qp->path.sgid) &&
		gid_equal(&peer->path.sgid, &ours->grh.dgid));
}

/* What would become of the peer's answer. */
static enum verdict way_back(struct view *view, struct qp *peer, const struct qp *qp)
{
	const struct route route = path_route(view, qp_hca(view, peer), &peer->path);

	if (route.verdict == VERDICT_UNKNOWN || route.verdict == VERDICT_PACKET)
		return route.verdict;
	return route.verdict == VERDICT_DIRECT && route.device == qp_hca(view, qp)->index &&
			       route.port == qp->attr.port_num &&
			       peer->attr.dest_qp_num == qp->number
		       ? VERDICT_DIRECT
		       : VERDICT_LOST;
}

/* Every packet but a message's last must be exactly as long as the responder's MTU. */
static bool breaks_mtu(const struct qp *peer, const struct qp *qp, uint32_t length)
{
	return peer->attr.path_mtu != qp->attr.path_mtu &&
	       length > mtu_bytes(MIN(peer->attr.path_mtu, qp->attr.path_mtu));
}

static struct traffic request_traffic(const struct qp *qp, const struct operation_rules *rules,
				      uint32_t packets, uint32_t length)
{
	struct traffic traffic = { 1, rules->header_bytes };

	if (!rules->fetches)
		traffic = (struct traffic){ packets, rules->header_bytes + align_up(length, 4) };
	if (unlikely(qp->xrc))
		traffic.bytes += traffic.packets * XRCETH_BYTES;
	return traffic;
}

/* The requester counts what it sends by itself, since that may never arrive. */
static void count_exchange(struct view *view, struct qp *peer, struct qp *qp,
			   const struct inbound *inbound, bool executed)
{
	const struct operation_rules *rules = &operation_rules[inbound->remote->operation];
	const uint32_t packets = packet_count(inbound->length, qp->attr.path_mtu);
	const struct traffic out = request_traffic(qp, rules, packets, inbound->length);
	struct traffic back = { 1, AETH_BYTES };

	qp_will_count(view, peer);
	traffic_add(&peer->receiver.counters.received, out.packets, out.bytes);
	if (qp->type != IBV_QPT_RC)
		return;
	/* Only the first and the last packet of a response have an AETH. */
	if (rules->fetches && executed)
		back = (struct traffic){ packets, (uint64_t)MIN(packets, 2U) * AETH_BYTES +
							  align_up(inbound->length, 4) };
	traffic_add(&peer->receiver.counters.sent, back.packets, back.bytes);
	traffic_add(&qp->sender.counters.received, back.packets, back.bytes);
}

static RARE void count_refusal(struct view *view, struct qp *peer, struct qp *qp,
			       const struct inbound *inbound, enum answer answer)
{
	count_exchange(view, peer, qp, inbound, false);
	if (answer == ANSWER_NOT_READY && qp->type == IBV_QPT_RC) {
		qp_count_incident(view, peer, INCIDENT_RNR_SENT);
		qp_count_incident(view, qp, INCIDENT_RNR_RECEIVED);
	}
}

static RARE void count_wrong_psn(struct view *view, const struct qp *peer, const struct qp *qp)
{
	qp_count_incident(view, peer,
			  receiver_has_passed(peer, qp->sender.psn) ? INCIDENT_DUPLICATE_REQUEST
								    : INCIDENT_OUT_OF_SEQUENCE);
}

static void advance_responder(struct qp *peer, const struct qp *qp, uint32_t length)
{
	const uint32_t packets = packet_count(length, qp->attr.path_mtu);

	peer->receiver.psn = (qp->sender.psn + packets) & qp->psn_mask;
	peer->receiver.msn = (peer->receiver.msn + 1) & PSN_MASK;
}

/* For a route that is not direct. A request that was executed here left nothing from which the
 * responder could answer a duplicate packet, so it ends here too. */
static RARE enum answer answer_off_path(const struct qp *qp, enum verdict verdict)
{
	if (verdict == VERDICT_PACKET)
		return qp->sender.attempt.executed ? ANSWER_ACK : ANSWER_NEEDS_PACKETS;
	return verdict == VERDICT_UNKNOWN ? ANSWER_BUSY : ANSWER_NONE;
}

static enum answer offer(struct worker *worker, struct qp *peer, struct qp *qp, uint8_t port,
			 struct inbound *inbound)
{
	struct view *view = worker->view;
	struct attempt *attempt = &qp->sender.attempt;
	const bool reliable = qp->type == IBV_QPT_RC;
	const struct packet_source source = { qp_port(view, qp)->lid, qp->number,
					      qp->path.address.sl };

	if (!qp_can_serve(peer, qp) ||
	    !responder_admits(view, peer, port, qp_pkey(view, qp), source) ||
	    !expects_sender(view, peer, qp))
		return ANSWER_NONE;

	const enum verdict back = reliable ? way_back(view, peer, qp) : VERDICT_DIRECT;

	if (unlikely(back == VERDICT_UNKNOWN || back == VERDICT_PACKET))
		return answer_off_path(qp, back);
	if (unlikely(attempt->executed))
		return back == VERDICT_DIRECT ? ANSWER_ACK : ANSWER_NONE;
	/* A wrong PSN gets a NAK or an ACK that names no packet of ours: the retries run out. */
	if (reliable && unlikely(peer->receiver.psn != qp->sender.psn)) {
		count_wrong_psn(view, peer, qp);
		return ANSWER_NONE;
	}
	if (unlikely(back != VERDICT_DIRECT && inbound->remote->operation == OP_READ))
		return ANSWER_NONE;
	inbound->malformed = breaks_mtu(peer, qp, inbound->length);

	const enum answer answer = responder_execute(worker, peer, inbound);

	if (likely(answer == ANSWER_ACK)) {
		attempt->executed = true;
		attempt->original = inbound->original;
		count_exchange(view, peer, qp, inbound, true);
		advance_responder(peer, qp, inbound->length);
	} else if (answer < ANSWER_NONE) {
		count_refusal(view, peer, qp, inbound, answer);
	}
	return back == VERDICT_DIRECT || answer > ANSWER_NONE ? answer : ANSWER_NONE;
}

static enum answer carry(struct worker *worker, struct qp *qp, struct inbound *inbound)
{
	struct view *view = worker->view;
	const struct route route = path_route(view, qp_hca(view, qp), &qp->path);

	if (unlikely(route.verdict != VERDICT_DIRECT))
		return answer_off_path(qp, route.verdict);

	const uint32_t qpn = qp->attr.dest_qp_num;
	struct qp *peer = qp_find(view, view_hca(view, route.device), qpn);
	const enum receiver_access access = peer ? receiver_lock(view, peer, qpn) : RECEIVER_GONE;

	if (unlikely(access != RECEIVER_LOCKED))
		return access == RECEIVER_BUSY ? ANSWER_BUSY : ANSWER_NONE;

	const enum answer answer = offer(worker, peer, qp, route.port, inbound);

	lock_release(&peer->receiver.lock);
	return answer;
}

static enum answer return_original(struct view *view, struct qp *qp, const struct spans *data)
{
	struct spans original;

	spans_set_own(&original, &qp->sender.attempt.original, sizeof(uint64_t));
	switch (memory_copy(view, data, &original, sizeof(uint64_t), COPY_TAIL_LAST)) {
	case COPY_DONE:
		return ANSWER_ACK;
	case COPY_BUSY:
		return ANSWER_BUSY;
	default:
		return ANSWER_DATA_FAULT;
	}
}

enum answer direct_send_connected(struct worker *worker, struct qp *qp,
				  const struct send_request *request)
{
	const struct operation_rules *rules = &operation_rules[request->remote.operation];
	const uint32_t length = (uint32_t)request->length;
	const uint32_t packets = packet_count(length, qp->attr.path_mtu);
	const struct traffic sent = request_traffic(qp, rules, packets, length);
	struct spans data;
	struct inbound inbound = {
		.remote = &request->remote,
		.total = length,
		.length = length,
		.last = true,
		.data = &data,
	};

	data.count = 0;
	if (unlikely(requester_gather(worker, qp, request, 0, length, &data) != IBV_WC_SUCCESS))
		return ANSWER_DATA_FAULT;
	qp_will_count(worker->view, qp);

	enum answer answer = carry(worker, qp, &inbound);

	if (answer == ANSWER_ACK && rules->fetches && rules->eight_bytes)
		answer = return_original(worker->view, qp, &data);
	if (unlikely(answer > ANSWER_NONE))
		return answer;
	traffic_add(&qp->sender.counters.sent, sent.packets, sent.bytes);
	if (qp->type == IBV_QPT_UC) {
		if (answer == ANSWER_NONE)
			diagnose_first_unreliable(worker->view, qp);
		else
			diagnosed_first(qp, DIAGNOSED_CONNECTION);
		answer = ANSWER_ACK;
	}
	if (answer == ANSWER_ACK)
		qp->sender.psn = (qp->sender.psn + packets) & qp->psn_mask;
	return answer;
}

static enum answer carry_datagram(struct worker *worker, struct qp *qp, struct path *path,
				  uint32_t qpn, const struct datagram *datagram)
{
	struct view *view = worker->view;
	const struct route route = path_route(view, qp_hca(view, qp), path);

	switch (datagram_verdict(route, qpn)) {
	case VERDICT_DIRECT:
		return datagram_deliver(worker, view_hca(view, route.device), route.port, qpn,
					datagram);
	case VERDICT_MULTICAST:
		if (qpn != QPN_MULTICAST)
			return ANSWER_NONE;
		return view->is_service
			       ? multicast_deliver(worker, &path->address.grh.dgid, datagram,
						   &qp->sender.attempt.members_served)
			       : ANSWER_BUSY;
	case VERDICT_LOST:
		return ANSWER_NONE;
	case VERDICT_PACKET:
		return ANSWER_NEEDS_PACKETS;
	default:
		return ANSWER_BUSY;
	}
}

/* Several queue pairs may share an address handle. The service looks at the packets first. */
static void count_for_switches(struct ah *ah, const struct datagram *datagram)
{
	atomic_fetch_add(&ah->sent_bytes, datagram->wire_bytes);
	atomic_fetch_add(&ah->sent_packets, 1);
}

__attribute__((flatten, noinline)) enum answer
direct_send_datagram(struct worker *worker, struct qp *qp, const struct send_request *request,
		     enum ibv_wc_status *status)
{
	struct view *view = worker->view;
	struct path *path = datagram_find_path(view, qp, request, status);
	struct datagram datagram;

	if (unlikely(!path))
		return ANSWER_ACK;
	datagram_prepare(view, &datagram, qp, path, request);
	*status = requester_gather(worker, qp, request, 0, datagram.length, &datagram.data);
	if (unlikely(*status != IBV_WC_SUCCESS))
		return ANSWER_ACK;

	const enum answer answer =
		carry_datagram(worker, qp, path, request->datagram.qpn & QPN_MASK, &datagram);

	if (unlikely(answer == ANSWER_BUSY || answer == ANSWER_NEEDS_PACKETS))
		return answer;
	if (unlikely(answer == ANSWER_DATA_FAULT))
		*status = IBV_WC_LOC_PROT_ERR;
	if (unlikely(datagram.counted) && view->is_service) {
		multicast_count_sent(view, qp, &datagram);
	} else {
		if (!port_is_roce(qp_port(view, qp)))
			count_for_switches(container_of(path, struct ah, path), &datagram);
		qp_will_count(view, qp);
		traffic_add(&qp->sender.counters.sent, 1, datagram.wire_bytes);
	}
	qp->sender.psn = (qp->sender.psn + 1) & qp->psn_mask;
	return ANSWER_ACK;
}
