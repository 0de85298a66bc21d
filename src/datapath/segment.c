#include "datapath/segment.h"

#include "datapath/framing.h"
#include "datapath/responder.h"

#include <arpa/inet.h>

/* Within a message, a ConnectX asks for an ACK this often (Linux's MLX5_IB_ACK_REQ_FREQ). */
#define ACK_INTERVAL_PACKETS 256

struct packet packet_blank(struct view *view, const struct qp *qp, const struct path *path,
			   bool sends_ect)
{
	struct packet packet = {
		.network = port_network_header(qp_port(view, qp), &path->address, &path->sgid),
		.migrated = qp->attr.path_mig_state == IBV_MIG_MIGRATED,
		.pkey = qp_pkey(view, qp),
		.dest_qpn = qp->attr.dest_qp_num,
		.source_qpn = qp->number,
		.dc_connection = qp->dc.connection & DC_CONNECTION_MASK,
	};

	packet.network.dlid = path->dlid;
	packet.network.udp_source_port = udp_source_port(packet.network.flow_label, qp->number);
	/* The ECN bits are the adapter's, so no program can send a mark of its own. */
	if (sends_ect || network_has_ecn_mark(&packet.network))
		packet.network.traffic_class =
			(uint8_t)((packet.network.traffic_class & ~ECN_MASK) | ECN_ECT0);
	return packet;
}

static void fill_fetch(struct packet *packet, const struct remote_operation *remote,
		       uint32_t offset)
{
	packet->iova += offset;
	packet->dma_length -= offset;
	packet->swap_add = remote->operand;
	if (OPCODES[packet->opcode].kind == PACKET_COMPARE_SWAP)
		packet->compare = remote->compare;
	if (operation_rules[remote->operation].is_masked)
		packet->payload_bytes = 2 * word_bytes(remote);
}

void segment_request(struct packet *packet, const struct qp *qp, const struct send_request *request,
		     uint32_t index, uint64_t psn)
{
	const struct remote_operation *remote = &request->remote;
	const struct operation_rules *rules = &operation_rules[remote->operation];
	const uint32_t mtu = mtu_bytes(qp->attr.path_mtu), length = (uint32_t)request->length;
	const bool first = rules->rd_atomic || !index;
	const bool last = rules->rd_atomic || index + 1 == request_psn_count(qp, request);

	packet->opcode = operation_opcode(qp->service.transport, remote->operation, first, last);
	packet->psn = (uint32_t)psn & qp->psn_mask;
	packet->solicited = last && rules->takes_receive && remote->solicited;
	packet->ack_request =
		qp->service.is_reliable && (last || (index + 1) % ACK_INTERVAL_PACKETS == 0);
	packet->immediate =
		remote->operation == OP_SEND_INV ? remote->immediate : ntohl(remote->immediate);
	packet->iova = remote->iova;
	packet->rkey = remote->rkey;
	packet->xrc_srq = qp->service.names_srq ? remote->xrc_srq : 0;
	packet->access_key = qp->dc.access_key;
	packet->dma_length = length;
	packet->is_inline = request->is_inline;
	if (rules->rd_atomic)
		fill_fetch(packet, remote, index * mtu);
	else
		packet->payload_bytes = last ? length - index * mtu : mtu;
	if (qp->service.is_connected)
		return;
	packet->dest_qpn = request->datagram.qpn & QPN_MASK;
	packet->qkey = datagram_qkey(qp, request);
}

uint8_t receiver_credits_left(struct executor *executor, struct qp *qp, uint32_t claimed)
{
	struct queue *queue = &qp->own_queue.guarded.queue;
	void *ring = qp->shares_queue ? NULL : queue_ring(executor, queue);

	if (!ring)
		return SYNDROME_ACK | CREDIT_CODE_INVALID;
	return SYNDROME_ACK | credit_code(queue_count(executor, queue, ring) + claimed);
}
