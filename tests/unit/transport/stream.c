#include "stream.h"

#include "datapath/responder.h"

#define GAP_BYTES 8
#define REUSED 0xee

static bool is_reliable(const struct stream *stream)
{
	return stream->from->end.setup.type == IBV_QPT_RC;
}

static uint32_t header_bytes(const struct stream *stream)
{
	return stream->from->end.setup.type == IBV_QPT_UD ? GRH_BYTES : 0;
}

static bool is_atomic(const struct message *message)
{
	return message->wr.opcode == IBV_WR_ATOMIC_CMP_AND_SWP ||
	       message->wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

static bool rd_atomic(const struct message *message)
{
	return is_atomic(message) || message->wr.opcode == IBV_WR_RDMA_READ;
}

static bool is_send(const struct message *message)
{
	return message->wr.opcode == IBV_WR_SEND || message->wr.opcode == IBV_WR_SEND_WITH_IMM;
}

static bool has_immediate(const struct message *message)
{
	return message->wr.opcode == IBV_WR_SEND_WITH_IMM ||
	       message->wr.opcode == IBV_WR_RDMA_WRITE_WITH_IMM;
}

static bool takes_receive(const struct message *message)
{
	return is_send(message) || has_immediate(message);
}

static void fill_randomly(uint8_t *bytes, uint32_t length)
{
	uint64_t word = draw(INT32_MAX);

	for (uint32_t i = 0; i < length; i += sizeof(word)) {
		word = word * UINT64_C(6364136223846793005) + 1;
		memcpy(bytes + i, &word, MIN(sizeof(word), length - i));
	}
}

static uint32_t allocate(struct modelled_end *end, uint32_t length)
{
	const uint32_t offset = end->used;

	end->used += (uint32_t)align_up(length, GAP_BYTES) + GAP_BYTES;
	assert_true(end->used <= END_MEMORY_BYTES);
	fill_randomly(end->end.memory + offset, end->used - offset);
	memcpy(end->expected + offset, end->end.memory + offset, end->used - offset);
	return offset;
}

static struct pieces allocate_pieces(struct modelled_end *end, uint32_t length, uint32_t most)
{
	struct pieces pieces = { .count = (int)(length ? 1 + draw(most) : draw(2)) };

	for (int i = 0; i < pieces.count; i++) {
		const uint32_t bytes = i == pieces.count - 1 ? length : draw(length + 1);

		pieces.at[i] = end_sge(&end->end, allocate(end, bytes), bytes);
		length -= bytes;
	}
	return pieces;
}

static uint8_t *byte_at(const struct pieces *pieces, uint32_t offset, uint32_t *run)
{
	for (int i = 0; i < pieces->count; offset -= pieces->at[i++].length) {
		if (offset < pieces->at[i].length) {
			*run = MIN(*run, pieces->at[i].length - offset);
			return (uint8_t *)pieces->at[i].addr + offset;
		}
	}
	return NULL;
}

static bool pieces_hold(const struct pieces *pieces, uint32_t offset, const uint8_t *bytes,
			uint32_t length)
{
	for (uint32_t done = 0, run; done < length; done += run) {
		run = length - done;

		const uint8_t *held = byte_at(pieces, offset + done, &run);

		if (!held || memcmp(held, bytes + done, run) != 0)
			return false;
	}
	return true;
}

/* The program uses a completed buffer for something else, so any later access shows. */
static void reuse(struct modelled_end *end, const struct pieces *pieces, uint32_t length)
{
	for (uint32_t done = 0, run; done < length; done += run) {
		run = length - done;

		uint8_t *bytes = byte_at(pieces, done, &run);

		memset(bytes, REUSED, run);
		memset(end->expected + (bytes - end->end.memory), REUSED, run);
	}
}

static uint32_t draw_length(const struct stream *stream)
{
	const uint32_t mtu = mtu_bytes(stream->from->end.setup.mtu);
	const uint32_t lengths[] = { 0,
				     draw(END_INLINE_BYTES + 1),
				     draw(mtu),
				     mtu * (1 + draw(3)),
				     mtu * (1 + draw(3)) + draw(3) - 1,
				     draw(6 * mtu),
				     draw(draw(8) ? 2 * mtu : stream->area_bytes) };
	const uint32_t length = lengths[draw(ARRAY_SIZE(lengths))];

	return MIN(length, stream->area_bytes);
}

static enum ibv_wr_opcode draw_opcode(enum ibv_qp_type type)
{
	static const enum ibv_wr_opcode opcodes[] = {
		IBV_WR_SEND,
		IBV_WR_SEND_WITH_IMM,
		IBV_WR_RDMA_WRITE,
		IBV_WR_RDMA_WRITE_WITH_IMM,
		IBV_WR_RDMA_READ,
		IBV_WR_RDMA_READ,
		IBV_WR_ATOMIC_FETCH_AND_ADD,
		IBV_WR_ATOMIC_CMP_AND_SWP,
	};

	return opcodes[draw(type == IBV_QPT_UD ? 2 : type == IBV_QPT_UC ? 4 : ARRAY_SIZE(opcodes))];
}

/* A read may be served again after later requests, so only a fence keeps them from its bytes. */
static void order_after_earlier(struct stream *stream, struct message *message)
{
	const uint32_t index = (uint32_t)message->wr.wr_id;

	for (uint32_t i = 0; i < index; i++) {
		struct message *earlier = &stream->messages[i];

		if (is_send(earlier) || earlier->target >= message->target + message->length ||
		    message->target >= earlier->target + earlier->length)
			continue;
		earlier->overwritten = true;
		if (earlier->wr.opcode == IBV_WR_RDMA_READ && i >= stream->first_unfenced)
			message->wr.send_flags |= IBV_SEND_FENCE;
	}
}

static void plan_atomic(struct stream *stream, struct message *message)
{
	uint8_t *target = stream->to->expected + message->target;
	const bool adds = message->wr.opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
	const uint64_t operand = 1 + draw(INT32_MAX);
	uint64_t value;

	memcpy(&value, target, sizeof(value));
	message->wr.wr.atomic.rkey = stream->to->end.key;
	message->wr.wr.atomic.compare_add = adds ? operand : value + draw(2);
	message->wr.wr.atomic.swap = operand;
	if (adds)
		value += operand;
	else if (message->wr.wr.atomic.compare_add == value)
		value = operand;
	memcpy(target, &value, sizeof(value));
}

static void plan_remote_access(struct stream *stream, struct message *message)
{
	if (!is_reliable(stream))
		message->target = allocate(stream->to, message->length);
	else if (is_atomic(message))
		message->target = stream->area + draw(3) * message->length;
	else
		message->target = stream->area +
				  draw(stream->area_bytes - message->length + 1) * (draw(4) != 0);
	message->wr.wr.rdma.remote_addr = (uintptr_t)stream->to->end.memory + message->target;
	if (rd_atomic(message))
		memcpy(message->bytes, stream->to->expected + message->target, message->length);
	else
		memcpy(stream->to->expected + message->target, message->bytes, message->length);
	if (is_atomic(message))
		plan_atomic(stream, message);
	else
		message->wr.wr.rdma.rkey = stream->to->end.key;
	if (message->wr.opcode != IBV_WR_RDMA_READ)
		order_after_earlier(stream, message);
}

static void plan_message(struct stream *stream, uint32_t index)
{
	struct message *message = &stream->messages[index];
	struct ibv_send_wr *wr = &message->wr;

	*wr = (struct ibv_send_wr){ .wr_id = index, .imm_data = draw(INT32_MAX) };
	wr->opcode = draw_opcode(stream->from->end.setup.type);
	message->length = is_atomic(message) ? sizeof(uint64_t) : draw_length(stream);
	message->local =
		allocate_pieces(stream->from, message->length, is_atomic(message) ? 1 : END_SGES);
	message->bytes = malloc(message->length + 1);
	for (uint32_t done = 0, run; done < message->length; done += run) {
		run = message->length - done;

		const uint8_t *bytes = byte_at(&message->local, done, &run);

		memcpy(message->bytes + done, bytes, run);
	}
	wr->sg_list = message->local.at;
	wr->num_sge = message->local.count;
	if (draw(3) || index == stream->count - 1)
		wr->send_flags |= IBV_SEND_SIGNALED;
	if (!rd_atomic(message) && message->length <= END_INLINE_BYTES && draw(2))
		wr->send_flags |= IBV_SEND_INLINE;
	if (is_reliable(stream) && !draw(12))
		wr->send_flags |= IBV_SEND_FENCE;
	if (!is_send(message))
		plan_remote_access(stream, message);
	if (wr->send_flags & IBV_SEND_FENCE)
		stream->first_unfenced = index;
}

/* After a loss, an unreliable message lands in the receive that was meant for an earlier one. */
static void plan_receives(struct stream *stream)
{
	uint32_t longest = 0;

	for (uint32_t i = 0; i < stream->count; i++)
		if (is_send(&stream->messages[i]))
			longest = MAX(longest, stream->messages[i].length);
	for (uint32_t i = 0; i < stream->count; i++) {
		const struct message *message = &stream->messages[i];
		const uint32_t fitting =
			is_send(message) ? message->length + draw(2) * draw(99) : 0;
		const uint32_t length = is_reliable(stream) ? fitting : longest;

		if (takes_receive(message))
			stream->receives[stream->receive_count++] = allocate_pieces(
				stream->to, header_bytes(stream) + length, END_SGES);
	}
}

void stream_plan(struct stream *stream, struct modelled_end *from, struct modelled_end *to)
{
	const uint32_t mtu = mtu_bytes(from->end.setup.mtu);

	*stream = (struct stream){ .from = from, .to = to, .count = draw(STREAM_MAX_MESSAGES + 1) };
	/* Some messages are longer than a burst. */
	stream->area_bytes = header_bytes(stream) ? mtu : draw(8) ? 6 * mtu : 80 * 1024;
	stream->area = allocate(to, stream->area_bytes);
	for (uint32_t i = 0; i < stream->count; i++)
		plan_message(stream, i);
	plan_receives(stream);
}

void stream_free(struct stream *stream)
{
	for (uint32_t i = 0; i < stream->count; i++)
		free(stream->messages[i].bytes);
}

void stream_post_sends(struct stream *stream, uint32_t most)
{
	struct end *end = &stream->from->end;
	const uint32_t before = stream->posted;

	for (; most && stream->posted < stream->count; most--, stream->posted++) {
		const struct message *message = &stream->messages[stream->posted];

		if (!end_post_send(end, &message->wr))
			break;
		trace("%u/%u posts %u: opcode %u, flags %#x, %u bytes", end->node, end->qp->number,
		      stream->posted, message->wr.opcode, message->wr.send_flags, message->length);
	}
	if (stream->posted != before)
		end_ring(end);
}

void stream_post_receives(struct stream *stream, uint32_t most)
{
	for (; most && stream->receives_posted < stream->receive_count; most--) {
		struct pieces *pieces = &stream->receives[stream->receives_posted];
		const struct ibv_recv_wr wr = { .wr_id = stream->receives_posted,
						.sg_list = pieces->at,
						.num_sge = pieces->count };

		if (!end_post_recv(&stream->to->end, &wr))
			break;
		stream->receives_posted++;
	}
}

static bool is_delivery_of(const struct stream *stream, const struct ibv_wc *wc,
			   const struct message *message)
{
	if (!takes_receive(message) || wc->byte_len != header_bytes(stream) + message->length ||
	    has_immediate(message) != !!(wc->wc_flags & IBV_WC_WITH_IMM) ||
	    (has_immediate(message) && wc->imm_data != message->wr.imm_data))
		return false;
	if (is_send(message))
		return wc->opcode == IBV_WC_RECV &&
		       pieces_hold(&stream->receives[wc->wr_id], header_bytes(stream),
				   message->bytes, message->length);
	return wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM &&
	       (message->overwritten || memcmp(stream->to->end.memory + message->target,
					       message->bytes, message->length) == 0);
}

static void check_receive(struct stream *stream, const struct ibv_wc *wc)
{
	uint32_t index = stream->may_repeat ? 0 : stream->next_delivery;

	trace("%u/%u has received %u bytes", stream->to->end.node, wc->qp_num, wc->byte_len);
	assert_int_equal(wc->status, IBV_WC_SUCCESS);
	assert_int_equal(wc->wr_id, stream->received++);
	for (; index < stream->posted; index++) {
		if (is_delivery_of(stream, wc, &stream->messages[index]))
			break;
		if (is_reliable(stream) && takes_receive(&stream->messages[index]))
			fail_msg("receive %u does not hold message %u", stream->received - 1,
				 index);
	}
	if (index == stream->posted)
		fail_msg("receive %u holds no message that is due", stream->received - 1);
	stream->next_delivery = index + 1;
	if (wc->opcode == IBV_WC_RECV)
		reuse(stream->to, &stream->receives[wc->wr_id], wc->byte_len);
}

/* A completion also ends the unsignaled requests before it. */
static void check_completion(struct stream *stream, const struct ibv_wc *wc)
{
	trace("%u/%u has completed %u", stream->from->end.node, wc->qp_num, (uint32_t)wc->wr_id);
	if (wc->status != IBV_WC_SUCCESS)
		fail_msg("message %u ends with status %u", (uint32_t)wc->wr_id, wc->status);
	assert_in_range(wc->wr_id, stream->completed, stream->posted - 1);
	for (; stream->completed <= wc->wr_id; stream->completed++) {
		const struct message *message = &stream->messages[stream->completed];

		assert_int_equal(!!(message->wr.send_flags & IBV_SEND_SIGNALED),
				 stream->completed == wc->wr_id);
		if (rd_atomic(message) &&
		    !pieces_hold(&message->local, 0, message->bytes, message->length))
			fail_msg("message %u has fetched the wrong bytes", stream->completed);
		if (is_reliable(stream) && takes_receive(message) &&
		    stream->next_delivery <= stream->completed)
			fail_msg("message %u completes before it arrives", stream->completed);
		reuse(stream->from, &message->local, message->length);
	}
}

void stream_poll(struct stream *stream)
{
	struct ibv_wc wc;

	while (end_poll_recv(&stream->to->end, &wc))
		check_receive(stream, &wc);
	while (end_poll_send(&stream->from->end, &wc))
		check_completion(stream, &wc);
}

void expect_modelled_memory(const struct modelled_end *end)
{
	if (memcmp(end->end.memory, end->expected, end->used) == 0)
		return;
	for (uint32_t i = 0; i < end->used; i++)
		if (end->end.memory[i] != end->expected[i])
			fail_msg("byte %u of %u/%u differs from the model", i, end->end.node,
				 end->end.qp->number);
}
