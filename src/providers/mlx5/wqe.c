/* providers/mlx5/wqe.c: reads the work requests of a ConnectX. */
#include "providers/mlx5/mlx5.h"
#include "providers/mlx5/umr.h"

#include <endian.h>

#define BLOCK_BYTES (1U << MLX5_BLOCK_ORDER)
#define SIZE_MASK 0x7fU /* the provider counts the 64 segments of its longest WQE too */
#define FENCE_MASK 0xe0U
#define LENGTH_MASK UINT32_C(0x7fffffff)
#define INLINE_LENGTH_MASK UINT32_C(0x3ff)
#define MODIFIER_SHIFT 24
#define MODIFIER_ATOMIC_4 8 /* the opcode modifier of a masked atomic on 4 bytes */
#define MODIFIER_ATOMIC_8 9
#define SHORT_VECTOR_BYTES 16
#define VECTOR_HAS_GRH (UINT32_C(1) << 30)
#define VECTOR_GID_SHIFT 20
#define SL_MASK 0xfU
#define ROCE_PRIORITY_MASK 7
#define PATH_BITS_MASK 0x7fU

/* A copy of one WQE, which is read from front to back. */
struct wqe {
	const uint8_t *at, *end;
};

static const enum operation operations[] = {
	[MLX5_OPCODE_NOP] = OP_NOP,
	[MLX5_OPCODE_SEND] = OP_SEND,
	[MLX5_OPCODE_SEND_IMM] = OP_SEND_IMM,
	[MLX5_OPCODE_SEND_INVAL] = OP_SEND_INV,
	[MLX5_OPCODE_RDMA_WRITE] = OP_WRITE,
	[MLX5_OPCODE_RDMA_WRITE_IMM] = OP_WRITE_IMM,
	[MLX5_OPCODE_RDMA_READ] = OP_READ,
	[MLX5_OPCODE_ATOMIC_CS] = OP_COMPARE_SWAP,
	[MLX5_OPCODE_ATOMIC_FA] = OP_FETCH_ADD,
	[MLX5_OPCODE_ATOMIC_MASKED_CS] = OP_MASKED_COMPARE_SWAP,
	[MLX5_OPCODE_ATOMIC_MASKED_FA] = OP_MASKED_FETCH_ADD,
	[MLX5_OPCODE_UMR] = OP_BIND,
};

static bool take(struct wqe *wqe, void *segment, size_t bytes)
{
	if ((size_t)(wqe->end - wqe->at) < bytes)
		return false;
	memcpy(segment, wqe->at, bytes);
	wqe->at += bytes;
	return true;
}

static bool read_address(const struct queue *queue, struct wqe *wqe, struct send_request *request)
{
	struct mlx5_wqe_av av = { 0 };

	if (!take(wqe, &av, SHORT_VECTOR_BYTES) ||
	    (be32toh(av.dqp_dct) & MLX5_EXTENDED_UD_AV &&
	     !take(wqe, (uint8_t *)&av + SHORT_VECTOR_BYTES, sizeof(av) - SHORT_VECTOR_BYTES)))
		return false;

	const uint32_t route = be32toh(av.grh_gid_fl);
	struct address_vector *vector = &request->datagram.vector;

	request->datagram.ah = AH_IN_REQUEST;
	request->datagram.qpn = be32toh(av.dqp_dct) & MLX5_NUMBER_MASK;
	request->datagram.qkey = be32toh(av.key.qkey.qkey);
	request->datagram.access_key = be64toh(av.key.dc_key);
	*vector = (struct address_vector){ .is_global = true,
					   .service_level =
						   av.stat_rate_sl >> 1 & ROCE_PRIORITY_MASK };
	/* On RoCE the LID's place holds the UDP source port, which follows from the flow label. */
	if (queue->place.layout & MLX5_LAYOUT_LIDS)
		*vector = (struct address_vector){ .is_global = (route & VECTOR_HAS_GRH) != 0,
						   .service_level = av.stat_rate_sl & SL_MASK,
						   .dlid = be16toh(av.rlid),
						   .path_bits = av.fl_mlid & PATH_BITS_MASK };
	vector->is_reliable = (queue->place.layout & MLX5_LAYOUT_DC) != 0;
	if (!vector->is_global)
		return true;
	vector->flow_label = route & FLOW_LABEL_MASK;
	vector->sgid_index = (uint8_t)(route >> VECTOR_GID_SHIFT);
	vector->hop_limit = av.hop_limit;
	vector->traffic_class = av.tclass;
	memcpy(vector->dgid, av.rgid, sizeof(vector->dgid));
	return true;
}

static bool read_srq_number(struct wqe *wqe, struct remote_operation *remote)
{
	uint32_t segment[MLX5_SEGMENT_BYTES / sizeof(uint32_t)];

	if (!take(wqe, segment, sizeof(segment)))
		return false;
	remote->xrc_srq = be32toh(segment[0]) & MLX5_NUMBER_MASK;
	return true;
}

/* The operands come first, then a swap's masks, each as long as the word. */
static bool read_masked(struct wqe *wqe, struct remote_operation *remote)
{
	const uint32_t word = word_bytes(remote);
	const bool swaps = remote->operation == OP_MASKED_COMPARE_SWAP;
	uint8_t fields[4 * sizeof(uint64_t)];

	if (!take(wqe, fields, swaps ? 4 * word : MLX5_SEGMENT_BYTES))
		return false;
	remote->operand = word_load(fields, word);
	if (swaps) {
		remote->compare = word_load(fields + word, word);
		masks_decode(remote, fields + word + word);
	} else {
		remote->compare_mask = word_load(fields + word, word);
	}
	return true;
}

static bool read_target(struct wqe *wqe, struct remote_operation *remote)
{
	struct mlx5_wqe_raddr_seg target;
	struct mlx5_wqe_atomic_seg operands;

	if (!take(wqe, &target, sizeof(target)))
		return false;
	remote->iova = be64toh(target.raddr);
	remote->rkey = be32toh(target.rkey);
	if (!operation_rules[remote->operation].one_word)
		return true;
	if (operation_rules[remote->operation].is_masked)
		return read_masked(wqe, remote);
	if (!take(wqe, &operands, sizeof(operands)))
		return false;
	remote->operand = be64toh(operands.swap_add);
	remote->compare = be64toh(operands.compare);
	return true;
}

/* To the card, a length of 0 is 2 GiB. */
static struct ibv_sge sge_of(const struct mlx5_wqe_data_seg *pointer)
{
	return (struct ibv_sge){ be64toh(pointer->addr),
				 (be32toh(pointer->byte_count) & LENGTH_MASK) ?: HCA_MAX_MESSAGE,
				 be32toh(pointer->lkey) };
}

static bool read_inline(struct wqe *wqe, uint32_t length, struct send_request *request)
{
	const size_t padded = align_up(sizeof(uint32_t) + length, MLX5_SEGMENT_BYTES);

	if (request->length + length > HCA_INLINE_ROOM || (size_t)(wqe->end - wqe->at) < padded)
		return false;
	memcpy(request->inline_data + request->length, wqe->at + sizeof(uint32_t), length);
	request->is_inline = true;
	request->length += length;
	wqe->at += padded;
	return true;
}

static bool read_data(struct wqe *wqe, struct send_request *request)
{
	for (uint32_t count = 0; wqe->at < wqe->end;) {
		struct mlx5_wqe_data_seg pointer;

		memcpy(&pointer, wqe->at, sizeof(pointer));
		if (be32toh(pointer.byte_count) & MLX5_INLINE_SEG) {
			if (count ||
			    !read_inline(wqe, be32toh(pointer.byte_count) & INLINE_LENGTH_MASK,
					 request))
				return false;
			continue;
		}
		/* UCX sends a header inline, and its payload from memory. */
		if (request->is_inline) {
			request->is_inline = false;
			request->prefix_bytes = (uint16_t)request->length;
			memmove(request->inline_data + HCA_INLINE_ROOM - request->length,
				request->inline_data, request->length);
		}
		if (count == HCA_MAX_SGE ||
		    (count + 1) * sizeof(*request->sges) + request->prefix_bytes > HCA_INLINE_ROOM)
			return false;
		request->sges[count] = sge_of(&pointer);
		request->length += request->sges[count++].length;
		wqe->at += sizeof(pointer);
	}
	return true;
}

static bool read_segments(const struct queue *queue, struct wqe *wqe, bool datagram,
			  struct send_request *request)
{
	const enum operation operation = request->remote.operation;

	if (operation == OP_NOP || operation == OP_INVALID)
		return true;
	if (operation == OP_BIND)
		return mlx5_read_umr((struct bytes){ wqe->at, (size_t)(wqe->end - wqe->at) },
				     request);
	return (!(queue->place.layout & MLX5_LAYOUT_XRC) ||
		read_srq_number(wqe, &request->remote)) &&
	       (!datagram || read_address(queue, wqe, request)) &&
	       (!operation_rules[operation].remote_access || read_target(wqe, &request->remote)) &&
	       read_data(wqe, request);
}

/* Copies the blocks after the first, which may wrap. */
static bool read_further_blocks(const struct queue *queue, void *ring, uint32_t index,
				uint32_t count, uint8_t *blocks)
{
	const uint32_t before_end = MIN(count, queue->capacity - (index & (queue->capacity - 1)));

	return private_ring_read(queue, ring, mlx5_entry_address(queue, index), blocks,
				 before_end * BLOCK_BYTES) == COPY_DONE &&
	       (before_end == count ||
		private_ring_read(queue, ring, queue->place.entries,
				  blocks + (size_t)before_end * BLOCK_BYTES,
				  (count - before_end) * BLOCK_BYTES) == COPY_DONE);
}

static uint32_t bytes_of(const struct mlx5_wqe_ctrl_seg *control)
{
	return MIN(be32toh(control->qpn_ds) & SIZE_MASK, (uint32_t)MLX5_MAX_SEGMENTS) *
	       MLX5_SEGMENT_BYTES;
}

void mlx5_read_send(const struct queue *queue, void *ring, uint32_t index, bool datagram,
		    struct send_request *request)
{
	uint8_t *bytes = journal_scratch(((struct executor *)ring)->journal)->entry;
	struct mlx5_wqe_ctrl_seg control = { 0 };
	bool is_sound = private_ring_read(queue, ring, mlx5_entry_address(queue, index), bytes,
					  BLOCK_BYTES) == COPY_DONE;

	if (is_sound)
		memcpy(&control, bytes, sizeof(control));

	const uint8_t opcode = (uint8_t)be32toh(control.opmod_idx_opcode);
	const uint32_t length = bytes_of(&control);
	const uint32_t blocks = MAX((length + BLOCK_BYTES - 1) / BLOCK_BYTES, 1U);
	const enum operation operation =
		opcode < ARRAY_SIZE(operations) ? operations[opcode] : OP_INVALID;
	const bool is_immediate = operation == OP_SEND_IMM || operation == OP_WRITE_IMM;
	/* A WQE that reaches past the record would take the cursor past it too. */
	const uint32_t posted = ((queue->seen - index) & queue->mask) ?: blocks;

	request->wr_id = mlx5_request_id(index, opcode, queue->place.user_index);
	request->length = 0;
	request->slots = (uint8_t)MIN(blocks, posted);
	request->is_inline = false;
	request->signaled = control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE;
	request->fence = (control.fm_ce_se & FENCE_MASK) > MLX5_WQE_CTRL_INITIATOR_SMALL_FENCE;
	request->remote = (struct remote_operation){
		.operation = operation,
		.solicited = control.fm_ce_se & MLX5_WQE_CTRL_SOLICITED,
		.immediate = is_immediate ? control.imm : be32toh(control.imm),
	};
	if (unlikely(operation_rules[operation].is_masked)) {
		const uint32_t modifier = be32toh(control.opmod_idx_opcode) >> MODIFIER_SHIFT;

		/* Without a modifier the word has 8 bytes. */
		request->remote.is_short = modifier == MODIFIER_ATOMIC_4;
		is_sound &=
			!modifier || modifier == MODIFIER_ATOMIC_4 || modifier == MODIFIER_ATOMIC_8;
	}
	is_sound = is_sound && length && blocks <= MIN(posted, queue->capacity) &&
		   (blocks == 1 ||
		    read_further_blocks(queue, ring, index + 1, blocks - 1, bytes + BLOCK_BYTES)) &&
		   read_segments(queue, &(struct wqe){ bytes + sizeof(control), bytes + length },
				 datagram, request);
	if (!is_sound) {
		request->remote.operation = OP_INVALID;
		request->length = 0;
		request->prefix_bytes = 0;
	}
}

struct bytes mlx5_copy_segments(const struct queue *queue, void *ring, uint32_t index)
{
	struct scratch *scratch = journal_scratch(((struct executor *)ring)->journal);
	struct mlx5_wqe_ctrl_seg control;

	mlx5_read_send(queue, ring, index, false, &scratch->request);
	if (scratch->request.remote.operation != OP_BIND)
		return (struct bytes){ 0 };
	memcpy(&control, scratch->entry, sizeof(control));
	return (struct bytes){ scratch->entry + sizeof(control),
			       bytes_of(&control) - sizeof(control) };
}

bool mlx5_is_signalled(const struct queue *queue, void *ring, uint32_t index)
{
	struct mlx5_wqe_ctrl_seg control = { 0 };

	private_ring_read(queue, ring, mlx5_entry_address(queue, index), &control, sizeof(control));
	return control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE;
}

/* Only a check looks beyond the cursor. */
static uint32_t follow_links(const struct queue *queue, void *ring, uint32_t index)
{
	const uint32_t cursor = queue_cursor(queue);
	uint32_t slot = queue->links[cursor % 2];

	for (uint32_t left = (index - cursor) & queue->mask; left; left--) {
		struct mlx5_wqe_srq_next_seg link = { 0 };

		private_ring_read(queue, ring, mlx5_entry_address(queue, slot), &link,
				  sizeof(link));
		slot = be16toh(link.next_wqe_index);
	}
	return slot;
}

bool mlx5_read_recv(const struct queue *queue, void *ring, uint32_t index,
		    struct recv_request *request)
{
	const bool is_linked = queue->place.layout & MLX5_LAYOUT_LINKED;
	const uint32_t slot = is_linked ? follow_links(queue, ring, index) : index;
	const uint32_t count = (UINT32_C(1) << queue->slot_order) / MLX5_SEGMENT_BYTES;
	union {
		struct mlx5_wqe_srq_next_seg link;
		struct mlx5_wqe_data_seg pointers[MLX5_MAX_RECV_BYTES / MLX5_SEGMENT_BYTES];
	} *entry = (void *)journal_scratch(((struct executor *)ring)->journal)->entry;
	const enum copy_result result = private_ring_read(
		queue, ring, mlx5_entry_address(queue, slot), entry, count * MLX5_SEGMENT_BYTES);

	request->wr_id = mlx5_request_id(is_linked ? slot & (queue->capacity - 1) : slot, 0,
					 queue->place.user_index);
	request->malformed = result != COPY_DONE;
	request->length = 0;
	request->sge_count = 0;
	if (request->malformed)
		return result != COPY_BUSY;
	request->next_slot = be16toh(entry->link.next_wqe_index);
	for (uint32_t i = mlx5_opening_segments(&queue->place);
	     i < count && be32toh(entry->pointers[i].lkey) != MLX5_INVALID_LKEY; i++) {
		request->sges[request->sge_count] = sge_of(&entry->pointers[i]);
		request->length += request->sges[request->sge_count++].length;
	}
	return true;
}
