#include "providers/mlx5/driver_card.h"

#include "core/address.h"
#include "core/registry.h"
#include "proto/roce/ip.h"
#include "providers/mlx5/mlx5.h"

#include <rdma/mlx5-abi.h>

static const struct named_counter counters[] = {
	{ "rx_write_requests", READ_HW_COUNTER, HW_WRITE_REQUEST, 0 },
	{ "rx_read_requests", READ_HW_COUNTER, HW_READ_REQUEST, 0 },
	{ "rx_atomic_requests", READ_HW_COUNTER, HW_ATOMIC_REQUEST, 0 },
	{ "rx_dct_connect", READ_HW_COUNTER, HW_DC_CONNECT, 0 },
	{ "out_of_buffer", READ_HW_COUNTER, HW_NO_BUFFER, 0 },
	{ "out_of_sequence", READ_HW_COUNTER, HW_OUT_OF_SEQUENCE, 0 },
	{ "duplicate_request", READ_HW_COUNTER, HW_DUPLICATE_REQUEST, 0 },
	{ "rnr_nak_retry_err", READ_HW_COUNTER, HW_RNR_RECEIVED, 0 },
	{ "packet_seq_err", READ_HW_COUNTER, HW_SEQUENCE_NAK, 0 },
	{ "implied_nak_seq_err", READ_HW_COUNTER, HW_IMPLIED_NAK, 0 },
	{ "local_ack_timeout_err", READ_HW_COUNTER, HW_ACK_TIMEOUT, 0 },
	{ "resp_local_length_error", READ_HW_COUNTER, HW_RECEIVE_TOO_SHORT, 0 },
	{ "resp_cqe_error", READ_HW_COUNTER, HW_RECEIVE_ERROR, 0 },
	{ "req_cqe_error", READ_HW_COUNTER, HW_SEND_ERROR, 0 },
	{ "req_remote_invalid_request", READ_HW_COUNTER, HW_SEND_INVALID_REQUEST, 0 },
	{ "req_remote_access_errors", READ_HW_COUNTER, HW_SEND_ACCESS_ERROR, 0 },
	{ "resp_remote_access_errors", READ_HW_COUNTER, HW_ACCESS_NAK_SENT, 0 },
	{ "resp_cqe_flush_error", READ_HW_COUNTER, HW_RECEIVE_FLUSHED, 0 },
	{ "req_cqe_flush_error", READ_HW_COUNTER, HW_SEND_FLUSHED, 0 },
	{ "req_transport_retries_exceeded", READ_HW_COUNTER, HW_RETRIES_EXCEEDED, 0 },
	{ "req_rnr_retries_exceeded", READ_HW_COUNTER, HW_RNR_RETRIES_EXCEEDED, 0 },
	{ "rx_icrc_encapsulated", READ_HW_COUNTER, HW_BAD_CRC, 0 },
	{ "roce_adp_retrans", READ_HW_COUNTER, HW_PROBE, 0 },
	/* No sender slows down for a loss. */
	{ "roce_adp_retrans_to", READ_ZERO, 0, 0 },
	{ "roce_slow_restart", READ_ZERO, 0, 0 },
	{ "roce_slow_restart_cnps", READ_ZERO, 0, 0 },
	{ "roce_slow_restart_trans", READ_ZERO, 0, 0 },
	{ "rp_cnp_ignored", READ_HW_COUNTER, HW_CNP_IGNORED, 0 },
	{ "rp_cnp_handled", READ_HW_COUNTER, HW_CNP_HANDLED, 0 },
	{ "np_ecn_marked_roce_packets", READ_HW_COUNTER, HW_ECN_MARKED, 0 },
	{ "np_cnp_sent", READ_HW_COUNTER, HW_CNP_SENT, 0 },
};

const struct counter_set mlx5_counters = { counters, ARRAY_SIZE(counters) };

/* What is zero here is not offered, such as the offloads for raw Ethernet. */
int mlx5_respond_device(struct udata *udata)
{
	const struct mlx5_ib_query_device_resp response = {
		.response_length = (uint32_t)MIN(sizeof(response), udata->out.bytes),
		.flags = MLX5_IB_QUERY_DEV_RESP_FLAGS_CQE_128B_PAD |
			 MLX5_IB_QUERY_DEV_RESP_FLAGS_CQE_128B_COMP,
		.cqe_comp_caps = { .max_num = 64,
				   .supported_format = MLX5_IB_CQE_RES_FORMAT_HASH |
						       MLX5_IB_CQE_RES_FORMAT_CSUM |
						       MLX5_IB_CQE_RES_FORMAT_CSUM_STRIDX },
	};

	return udata_respond(udata, &response, sizeof(response));
}

int mlx5_respond_ah(struct udata *udata, const struct resource *ah)
{
	const struct path *path = &container_of(ah, struct ah_record, resource)->ah->path;
	const uint64_t mac = htobe64(mac_of_gid(&path->address.grh.dgid) << 16);
	struct mlx5_ib_create_ah_resp response = { .response_length = sizeof(response) };

	memcpy(response.dmac, &mac, sizeof(response.dmac));
	return udata_respond(udata, &response, sizeof(response));
}

void mlx5_undo_rounding(const struct device *device, struct ibv_qp_cap *cap)
{
	const uint32_t most_sges = device_limit(device, LIMIT_SGE);
	const uint32_t most_inline = device_limit(device, LIMIT_INLINE);
	/* Inline data gets the room of the scatter entries, and the rest of the last block. */
	const uint32_t asked = MAX(most_inline, cap->max_send_sge * MLX5_SEGMENT_BYTES);

	if (!limit_is_users(&device->identity.limits, LIMIT_SGE) &&
	    cap->max_recv_sge <= MLX5_MAX_RECV_BYTES / MLX5_SEGMENT_BYTES)
		cap->max_recv_sge = MIN(cap->max_recv_sge, most_sges);
	if (cap->max_inline_data < asked + (1U << MLX5_BLOCK_ORDER))
		cap->max_inline_data = MIN(cap->max_inline_data, most_inline);
}
