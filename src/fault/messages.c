/* fault/messages.c: finds the work request behind a packet, for the rules that pick or count whole
 * messages. */
#include "core/qp.h"
#include "core/transport/outlet.h"
#include "datapath/completer.h"
#include "datapath/segment.h"
#include "fault/action.h"

/* The queue pair of the message's requester, if this fabric has it and it is sending packets. */
static struct qp *requester_of(const struct fault_flow *flow, struct view **view)
{
	const struct device *device = flow->key.is_response ? flow->receiver : flow->sender;
	const uint32_t qpn = flow->key.is_response ? flow->to.qpn : flow->from.qpn;
	const struct qp_record *record = device ? qp_record_find(device, qpn) : NULL;

	if (!record || atomic_load(&record->qp->sender.owner) == OWNER_POSTERS)
		return NULL;
	*view = &device->registry->view;
	return record->qp;
}

/* Reads the request that has the PSN. False if it has left the send queue. */
static bool find_request(struct view *view, struct qp *qp, uint32_t psn,
			 struct send_request *request)
{
	struct queue *queue = &qp->sender.queue;
	const struct outbound *out = &qp->sender.outbound;
	void *ring = queue_ring(&view->executor, queue);
	const uint64_t wanted = out->head_psn + ((psn - out->head_psn) & qp->psn_mask);
	/* A packet that is being sent is near the cursor, however deep the queue is. */
	struct cursor at = wanted >= out->next.first_psn
				   ? out->next
				   : (struct cursor){ .first_psn = out->head_psn };

	if (!ring || wanted - out->head_psn > qp->psn_mask / 2)
		return false;
	for (const uint32_t posted = queue_count(&view->executor, queue, ring);
	     at.position < posted; at.position += request->slots) {
		sender_read(view, qp, ring, queue_cursor(queue) + at.position, request);
		at.first_psn += request_psn_count(qp, request);
		if (wanted < at.first_psn)
			return true;
	}
	return false;
}

struct work work_of_packet(const struct fault_flow *flow, const struct packet *packet)
{
	const struct opcode_info *opcode = &OPCODES[packet->opcode];
	struct view *view = NULL;
	struct qp *qp = requester_of(flow, &view);
	struct send_request request;

	if (qp && find_request(view, qp, packet->psn, &request))
		return work_of_request(request.length, request.wr_id);
	if (opcode_has(packet->opcode, HAS_RETH))
		return (struct work){ .has_size = true, .size = packet->dma_length };
	return (struct work){ .has_size = opcode->first && opcode->last &&
					  opcode_has(packet->opcode, HAS_PAYLOAD),
			      .size = packet->payload_bytes };
}

bool packet_has_successor(const struct fault_flow *flow, const struct packet *packet)
{
	if (!OPCODES[packet->opcode].last)
		return true;

	struct view *view = NULL;
	struct qp *qp = requester_of(flow, &view);
	struct send_request request;

	return qp && find_request(view, qp, packet->psn + 1, &request);
}

bool packet_begins_message(const struct fault_flow *flow, const struct packet *packet)
{
	if (!OPCODES[packet->opcode].first)
		return false;
	if (flow->key.is_response || opcode_transport(packet->opcode) == OPCODE_UD)
		return true;

	struct view *view;
	const struct qp *sender = requester_of(flow, &view);

	if (sender)
		return !outlet_repeats(qp_record_of(view, sender), packet);

	/* Of a sender beyond the wire, only the receiver knows what it has sent before. */
	const struct qp_record *receiver =
		flow->receiver ? qp_record_find(flow->receiver, flow->to.qpn) : NULL;

	return !receiver || receiver->qp->service.is_dynamic ||
	       !psn_precedes(receiver->qp, packet->psn, receiver->qp->receiver.psn);
}
