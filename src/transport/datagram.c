#include "transport/datagram.h"

#include "hca/framing.h"
#include "transport/diagnosis/diagnosis.h"

#define BTH_DETH_ICRC_BYTES (BTH_BYTES + DETH_BYTES + ICRC_BYTES)

/* On RoCE, adapters put the kind of network header where the service level would be. */
enum {
	ROCE_HEADER_IPV6 = 1,
	ROCE_HEADER_IPV4 = 2
};

static struct ah *find_handle(struct view *view, struct qp *qp, const struct send_request *request)
{
	struct hca *hca = qp_hca(view, qp);

	if (unlikely(request->datagram.ah == AH_IN_REQUEST && qp->sender.queue.place.process))
		return address_vector_find(view, hca, qp->attr.port_num, &request->datagram.vector);

	struct ah *ah = table_find(&view->arena, &hca->ahs, request->datagram.ah);

	return ah && atomic_load(&ah->valid) && ah->pd == qp->pd ? ah : NULL;
}

struct path *datagram_find_path(struct view *view, struct qp *qp,
				const struct send_request *request, enum ibv_wc_status *status)
{
	struct ah *ah = find_handle(view, qp, request);

	*status = IBV_WC_LOC_QP_OP_ERR;
	if (unlikely(!ah || ah->path.address.port_num != qp->attr.port_num))
		return NULL;
	/* C10-93.1.1: one that is too long is neither sent nor an error. */
	*status = IBV_WC_SUCCESS;
	if (likely(request->length <= mtu_bytes(qp_port(view, qp)->active_mtu)))
		return &ah->path;
	diagnose_long_datagram(view, qp, request->length);
	return NULL;
}

void datagram_prepare(struct view *view, struct datagram *datagram, const struct qp *qp,
		      const struct path *path, const struct send_request *request)
{
	const struct port *port = qp_port(view, qp);
	const uint32_t payload = BTH_DETH_ICRC_BYTES + (uint32_t)align_up(request->length, 4) +
				 (request->remote.operation == OP_SEND_IMM ? 4 : 0);

	datagram->remote = &request->remote;
	datagram->source_qpn = qp->number;
	datagram->qkey = datagram_qkey(qp, request);
	datagram->pkey = qp_pkey(view, qp);
	datagram->slid = port->lid | path->address.src_path_bits;
	datagram->dlid = path->dlid;
	datagram->sl = path->address.sl;
	datagram->has_grh = path->address.is_global;
	datagram->length = (uint32_t)request->length;
	datagram->data.count = 0;
	datagram->counted = (request->datagram.qpn & QPN_MASK) == QPN_MULTICAST;
	datagram->wire_bytes = payload;
	if (!datagram->has_grh)
		return;
	datagram->wire_bytes += network_header_bytes(port, &path->sgid);

	struct network_header network = port_network_header(port, &path->address, &path->sgid);

	if (path->plane & PLANE_ROCE_V1)
		network.framing = FRAMING_IB_GLOBAL;
	network_encode_grh(&network, payload, datagram->grh);
	spans_add_own(&datagram->data, datagram->grh, GRH_BYTES);
}

static void complete(struct view *view, struct qp *qp, const struct datagram *datagram)
{
	const struct port *port = qp_port(view, qp);
	struct ibv_wc wc = {
		.opcode = IBV_WC_RECV,
		.byte_len = GRH_BYTES + datagram->length,
		.src_qp = datagram->source_qpn,
		.wc_flags = datagram->has_grh ? IBV_WC_GRH : 0,
		.pkey_index = qp->attr.pkey_index,
	};

	if (port_is_roce(port)) {
		wc.sl = datagram->grh[0] >> 4 == 6 ? ROCE_HEADER_IPV6 : ROCE_HEADER_IPV4;
	} else {
		wc.sl = datagram->sl;
		wc.slid = port_verbs_lid(port, datagram->slid);
		wc.dlid_path_bits = port_path_bits(port, datagram->dlid);
	}
	if (datagram->remote->operation == OP_SEND_IMM) {
		wc.wc_flags |= IBV_WC_WITH_IMM;
		wc.imm_data = datagram->remote->immediate;
	}
	receiver_complete(view, qp, &wc, datagram->remote->solicited);
}

/* As in Linux's rxe, the queue pair goes on. Its own receive waits for the next datagram (class D),
 * but an SRQ's cannot be put back, and completes in error (class E). */
static RARE enum answer drop_too_long(struct view *view, struct qp *qp,
				      const struct datagram *datagram)
{
	static const struct ibv_wc wc = { .status = IBV_WC_REM_INV_REQ_ERR, .opcode = IBV_WC_RECV };

	diagnose_short_receive(view, qp, datagram);
	if (qp->shares_queue)
		receiver_complete(view, qp, &wc, false);
	return ANSWER_INVALID_REQUEST;
}

static enum answer receive(struct worker *worker, struct qp *qp, uint8_t port,
			   const struct datagram *datagram)
{
	struct view *view = worker->view;
	/* The buffer always has room for a GRH; without one, those bytes are left alone. */
	const uint32_t skipped = datagram->has_grh ? 0 : GRH_BYTES;
	const struct packet_source source = { datagram->slid, datagram->source_qpn, datagram->sl };

	if (qp->type != IBV_QPT_UD || !responder_admits(view, qp, port, datagram->pkey, source)) {
		diagnose_packet_keys(view, qp, datagram);
		return ANSWER_NONE;
	}
	if (datagram->qkey != qp->attr.qkey) {
		diagnose_packet_keys(view, qp, datagram);
		violation_record(view, qp, QUEUE_KEY, datagram->qkey, source);
		return ANSWER_NONE;
	}

	const enum claim_result claim = receiver_claim(view, qp);
	const struct recv_request *request = &qp->receiver.request;
	enum answer answer = claim == CLAIM_BUSY ? ANSWER_BUSY : ANSWER_NOT_READY;

	if (claim == CLAIM_DONE && unlikely(GRH_BYTES + datagram->length > request->length) &&
	    !request->malformed)
		answer = drop_too_long(view, qp, datagram);
	else if (claim == CLAIM_DONE)
		answer = responder_scatter(worker, qp, &datagram->data, skipped,
					   GRH_BYTES - skipped + datagram->length);
	else if (claim == CLAIM_EMPTY)
		diagnose_no_receive(view, qp, datagram);
	if (answer == ANSWER_ACK && unlikely(qp_is_screened(qp)))
		answer = responder_screen(view, qp);
	if (answer == ANSWER_ACK)
		complete(view, qp, datagram);
	if (answer != ANSWER_BUSY && !datagram->counted) {
		qp_will_count(view, qp);
		traffic_add(&qp->receiver.counters.received, 1, datagram->wire_bytes);
	}
	return answer;
}

enum answer datagram_deliver(struct worker *worker, struct hca *hca, uint8_t port, uint32_t qpn,
			     const struct datagram *datagram)
{
	struct qp *qp = qp_find(worker->view, hca, qpn);
	const enum receiver_access access =
		qp ? receiver_lock(worker->view, qp, qpn) : RECEIVER_GONE;
	const uint32_t keys_before = worker->key_count;

	if (access != RECEIVER_LOCKED)
		return access == RECEIVER_BUSY ? ANSWER_BUSY : ANSWER_NONE;

	const enum answer answer = receive(worker, qp, port, datagram);

	lock_release(&qp->receiver.lock);
	worker_drop_keys(worker, keys_before);
	return answer;
}
