/* providers/mlx5/cqe.c: writes the completions of a ConnectX, and reads how its CQs are armed. */
#include "providers/mlx5/mlx5.h"

#include <endian.h>

#define ARM_SEQUENCE_SHIFT 28
#define ARM_SEQUENCES 4U
#define ARM_SOLICITED (UINT32_C(1) << 24)
#define CQE_HAS_GRH (UINT32_C(1) << 28)
#define CQE_SL_SHIFT 24

static uint8_t completion_opcode(const struct ibv_wc *wc)
{
	if (!(wc->opcode & IBV_WC_RECV))
		return wc->status ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ;
	if (wc->status)
		return MLX5_CQE_RESP_ERR;
	if (wc->opcode == IBV_WC_RECV_RDMA_WITH_IMM)
		return MLX5_CQE_RESP_WR_IMM;
	if (wc->wc_flags & IBV_WC_WITH_IMM)
		return MLX5_CQE_RESP_SEND_IMM;
	return wc->wc_flags & IBV_WC_WITH_INV ? MLX5_CQE_RESP_SEND_INV : MLX5_CQE_RESP_SEND;
}

static uint32_t immediate_field(const struct ibv_wc *wc)
{
	if (wc->wc_flags & IBV_WC_WITH_IMM)
		return wc->imm_data;
	return htobe32(wc->wc_flags & IBV_WC_WITH_INV ? wc->invalidated_rkey : wc->pkey_index);
}

/* An entry for a ring that is gone is lost, which only its owner could notice. */
static bool append(const struct queue *queue, struct executor *executor, uint32_t index,
		   struct mlx5_cqe64 *entry)
{
	/* A longer entry keeps these fields in its upper half. */
	const uint64_t end =
		mlx5_entry_address(queue, queue->place.layout & MLX5_LAYOUT_COLLAPSED ? 0 : index) +
		(UINT32_C(1) << queue->slot_order);

	entry->op_own |= (index & queue->capacity) != 0;
	return private_ring_append(queue, executor, end - sizeof(*entry), entry, sizeof(*entry)) !=
	       COPY_BUSY;
}

bool mlx5_write_completion(struct executor *executor, const struct queue *queue, void *ring UNUSED,
			   uint32_t index, const struct ibv_wc *wc, uint64_t time_ns)
{
	union {
		struct mlx5_cqe64 good;
		struct mlx5_err_cqe bad;
	} entry = { .good = {
			    .ml_path = wc->dlid_path_bits,
			    .slid = htobe16(wc->slid),
			    .flags_rqpn = htobe32((wc->wc_flags & IBV_WC_GRH ? CQE_HAS_GRH : 0) |
						  (uint32_t)wc->sl << CQE_SL_SHIFT | wc->src_qp),
			    .srqn_uidx = htobe32(mlx5_id_user_index(wc->wr_id)),
			    .imm_inval_pkey = immediate_field(wc),
			    .byte_cnt = htobe32(wc->byte_len),
			    .timestamp = wc->status ? 0 : htobe64(time_ns),
			    .sop_drop_qpn =
				    htobe32((uint32_t)mlx5_id_opcode(wc->wr_id) << 24 | wc->qp_num),
			    .wqe_counter = htobe16(mlx5_id_counter(wc->wr_id)),
			    .op_own = (uint8_t)(completion_opcode(wc) << 4),
		    } };

	if (unlikely(wc->status)) {
		entry.bad.syndrome = mlx5_syndrome(wc->status);
		entry.bad.vendor_err_synd = (uint8_t)wc->vendor_err;
	}
	return append(queue, executor, index, &entry.good);
}

bool mlx5_end_ring(const struct queue *queue, void *ring, uint32_t index)
{
	return append(queue, ring, index,
		      &(struct mlx5_cqe64){ .op_own = MLX5_CQE_RESIZE_CQ << 4 });
}

/* A CQ's first arming writes zero over zero, so the record starts with a sequence that is past. */
void mlx5_disarm_new_cq(const struct queue *queue, void *ring)
{
	const uint32_t record = htobe32((ARM_SEQUENCES - 1) << ARM_SEQUENCE_SHIFT);

	private_ring_write(queue, ring, arming_record_address(&queue->place), &record,
			   sizeof(record));
}

/* An arming counts if its sequence number is that of the events so far. */
struct arming mlx5_parse_arming(uint32_t record, uint32_t events)
{
	record = be32toh(record);
	if ((record >> ARM_SEQUENCE_SHIFT) % ARM_SEQUENCES != events % ARM_SEQUENCES)
		return (struct arming){ .level = CQ_UNARMED };
	return (struct arming){ record & ARM_SOLICITED ? CQ_ARMED_SOLICITED : CQ_ARMED_ANY,
				record & MLX5_CQ_INDEX_MASK };
}
