/* providers/mlx5/syndromes.c: the two numbers by which a ConnectX names an error. NVIDIA publishes
 * no list of its own syndromes, so most are the ones that users of the cards have reported. The
 * guide marks the others. */
#include "providers/mlx5/mlx5.h"

/* A protection error's syndrome is the sum of its direction and its cause. */
enum {
	SCATTER = 0x30,
	GATHER = 0x50,
	BUS_FAULT = 1,
	WRONG_KEY = 2,
	OUTSIDE_RIGHTS = 3, /* of the region: its bounds, or its access */
};

enum {
	FIRST_FLUSH_AFTER_ERROR = 0xf4,
	FIRST_FLUSH_ON_ORDER = 0xf5,
};

static const struct syndromes {
	uint8_t standard, vendor;
} syndromes[] = {
	[IBV_WC_LOC_LEN_ERR] = { MLX5_CQE_SYNDROME_LOCAL_LENGTH_ERR, 0xd7 },
	[IBV_WC_LOC_QP_OP_ERR] = { MLX5_CQE_SYNDROME_LOCAL_QP_OP_ERR, 0x68 },
	[IBV_WC_LOC_PROT_ERR] = { .standard = MLX5_CQE_SYNDROME_LOCAL_PROT_ERR },
	[IBV_WC_WR_FLUSH_ERR] = { MLX5_CQE_SYNDROME_WR_FLUSH_ERR, 0xf9 },
	[IBV_WC_MW_BIND_ERR] = { MLX5_CQE_SYNDROME_MW_BIND_ERR, 0x78 },
	[IBV_WC_BAD_RESP_ERR] = { .standard = MLX5_CQE_SYNDROME_BAD_RESP_ERR },
	[IBV_WC_LOC_ACCESS_ERR] = { .standard = MLX5_CQE_SYNDROME_LOCAL_ACCESS_ERR },
	[IBV_WC_REM_INV_REQ_ERR] = { MLX5_CQE_SYNDROME_REMOTE_INVAL_REQ_ERR, 0x8a },
	[IBV_WC_REM_ACCESS_ERR] = { MLX5_CQE_SYNDROME_REMOTE_ACCESS_ERR, 0x88 },
	[IBV_WC_REM_OP_ERR] = { MLX5_CQE_SYNDROME_REMOTE_OP_ERR, 0x89 },
	[IBV_WC_RETRY_EXC_ERR] = { MLX5_CQE_SYNDROME_TRANSPORT_RETRY_EXC_ERR, 0x81 },
	[IBV_WC_RNR_RETRY_EXC_ERR] = { MLX5_CQE_SYNDROME_RNR_RETRY_EXC_ERR, 0x87 },
	[IBV_WC_REM_ABORT_ERR] = { MLX5_CQE_SYNDROME_REMOTE_ABORTED_ERR, 0x99 },
};

static struct syndromes syndromes_of(enum ibv_wc_status status)
{
	return status < ARRAY_SIZE(syndromes) ? syndromes[status] : (struct syndromes){ 0 };
}

uint8_t mlx5_syndrome(enum ibv_wc_status status)
{
	return syndromes_of(status).standard;
}

static uint32_t protection_cause(enum key_fault fault)
{
	if (fault == KEY_OK)
		return BUS_FAULT;
	return fault == KEY_NO_RIGHT || fault == KEY_OUT_OF_BOUNDS ? OUTSIDE_RIGHTS : WRONG_KEY;
}

uint32_t mlx5_vendor_error(const struct failure *failure)
{
	if (failure->status == IBV_WC_LOC_PROT_ERR)
		return (failure->scatters ? SCATTER : GATHER) +
		       protection_cause(failure->key_fault);
	if (failure->status == IBV_WC_WR_FLUSH_ERR && failure->is_first)
		return failure->was_ordered ? FIRST_FLUSH_ON_ORDER : FIRST_FLUSH_AFTER_ERROR;
	return syndromes_of(failure->status).vendor;
}
