#include "datapath/sequence.h"

#include "datapath/requester.h"

#include <arpa/inet.h>

enum operation sequence_operation(uint8_t opcode)
{
	const bool immediate = opcode_has(opcode, HAS_IMMDT);

	switch (OPCODES[opcode].kind) {
	case PACKET_SEND:
		return immediate		      ? OP_SEND_IMM
		       : opcode_has(opcode, HAS_IETH) ? OP_SEND_INV
						      : OP_SEND;
	case PACKET_WRITE:
		return immediate ? OP_WRITE_IMM : OP_WRITE;
	case PACKET_READ_REQUEST:
		return OP_READ;
	case PACKET_COMPARE_SWAP:
		return opcode_has(opcode, HAS_PAYLOAD) ? OP_MASKED_COMPARE_SWAP : OP_COMPARE_SWAP;
	case PACKET_FETCH_ADD:
		return opcode_has(opcode, HAS_PAYLOAD) ? OP_MASKED_FETCH_ADD : OP_FETCH_ADD;
	case PACKET_ATOMIC_WRITE:
		return OP_ATOMIC_WRITE;
	default:
		return OP_INVALID;
	}
}

struct remote_operation sequence_remote(const struct packet *packet)
{
	return (struct remote_operation){
		.operation = sequence_operation(packet->opcode),
		.solicited = packet->solicited,
		.immediate = opcode_has(packet->opcode, HAS_IETH) ? packet->immediate
								  : htonl(packet->immediate),
		.compare = packet->compare,
		.xrc_srq = packet->xrc_srq,
		.operand = packet->swap_add,
	};
}

static struct partial_message message_begun_by(const struct packet *packet)
{
	const bool atomic = opcode_has(packet->opcode, HAS_ATOMIC_ETH);
	const uint32_t word = opcode_has(packet->opcode, HAS_PAYLOAD) ? packet->payload_bytes / 2
								      : sizeof(uint64_t);

	return (struct partial_message){ .kind = OPCODES[packet->opcode].kind,
					 .rkey = packet->rkey,
					 .total = atomic ? word : packet->dma_length,
					 .iova = packet->iova };
}

/* Whether a packet at `offset` of its message has a length that it may have (C9-83 to C9-87). */
static bool length_fits(const struct partial_message *message, const struct packet *packet,
			uint32_t offset, uint32_t mtu)
{
	const struct opcode_info *info = &OPCODES[packet->opcode];
	const uint32_t bytes = packet->payload_bytes;
	const uint64_t end = (uint64_t)offset + bytes;

	if (info->last ? bytes > mtu || (!bytes && !info->first) : bytes != mtu)
		return false;
	switch (message->kind) {
	case PACKET_SEND:
		return end <= HCA_MAX_MESSAGE;
	case PACKET_WRITE:
		return message->total <= HCA_MAX_MESSAGE &&
		       (info->last ? end == message->total : end < message->total);
	case PACKET_ATOMIC_WRITE:
		return bytes == sizeof(uint64_t) && message->total == bytes;
	default:
		if (opcode_has(packet->opcode, HAS_PAYLOAD))
			return bytes == 2 * sizeof(uint32_t) || bytes == 2 * sizeof(uint64_t);
		return !bytes && message->total <= HCA_MAX_MESSAGE;
	}
}

/* Collects the packets that go on with `message`, to be copied at once. Returns how many. */
static uint32_t collect(const struct qp *qp, const struct partial_message *message,
			const struct packet *packets, uint32_t count, struct spans *data,
			uint32_t *length)
{
	const uint32_t mtu = mtu_bytes(qp->attr.path_mtu);
	uint32_t run = 0;

	for (bool ended = false;
	     !ended && run < MIN(count, BURST_PACKETS) && data->count < SPANS_MAX; run++) {
		const struct packet *packet = &packets[run];
		const struct opcode_info *info = &OPCODES[packet->opcode];
		const enum operation operation = sequence_operation(packet->opcode);

		/* A write's last packet alone may get an RNR NAK. */
		if (operation == OP_INVALID || info->kind != message->kind ||
		    (run && (info->first || operation == OP_WRITE_IMM)) ||
		    (qp->service.receives == RECEIVES_NAMED &&
		     packet->xrc_srq != packets->xrc_srq) ||
		    packet->psn != ((packets->psn + run) & qp->psn_mask) ||
		    !length_fits(message, packet, message->offset + *length, mtu))
			break;
		spans_append_own(data, packet->payload, packet->payload_bytes);
		*length += packet->payload_bytes;
		ended = info->last;
	}
	return run;
}

/* Notes what the responder expects once the run has been executed. */
static void look_beyond(struct packet_run *run, const struct qp *qp, const struct packet *packets)
{
	struct partial_message *message = &run->message;
	const uint32_t psns = message->kind == PACKET_READ_REQUEST
				      ? packet_count(message->total, qp->attr.path_mtu)
				      : run->count;

	run->next_psn = (packets->psn + psns) & qp->psn_mask;
	run->wants_ack = run->inbound.last;
	for (uint32_t i = 0; i < run->count; i++)
		run->wants_ack |= packets[i].ack_request;
	message->offset += run->inbound.length;
	if (run->inbound.last)
		message->kind = PACKET_UNDEFINED;
}

void sequence_collect(struct packet_run *run, struct spans *data, const struct qp *qp,
		      const struct partial_message *under_way, const struct packet *packets,
		      uint32_t count)
{
	const bool first = OPCODES[packets->opcode].first;
	struct partial_message *message = &run->message;
	struct remote_operation *remote = &run->remote;
	struct inbound *inbound = &run->inbound;

	*message = first ? message_begun_by(packets) : *under_way;
	*inbound = (struct inbound){ .remote = remote,
				     .total = message->total,
				     .offset = message->offset,
				     .data = data->at };
	data->count = 0;
	run->original = 0;
	run->count = first == (under_way->kind == PACKET_UNDEFINED)
			     ? collect(qp, message, packets, count, data, &inbound->length)
			     : 0;

	const struct packet *last = &packets[run->count ? run->count - 1 : 0];

	*remote = sequence_remote(last);
	remote->rkey = message->rkey;
	remote->iova = message->iova;
	inbound->last = OPCODES[last->opcode].last;
	inbound->malformed = !run->count;
	if (operation_rules[remote->operation].is_masked && run->count) {
		remote->is_short = message->total == sizeof(uint32_t);
		masks_decode(remote, last->payload);
	}
	if (operation_rules[remote->operation].one_word)
		inbound->length = word_bytes(remote);
	if (operation_rules[remote->operation].rd_atomic)
		data->at[0] = span_of_own(&run->original, sizeof(run->original));
	look_beyond(run, qp, packets);
}
