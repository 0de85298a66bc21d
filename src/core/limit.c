#include "core/limit.h"

const struct limit limit_table[LIMITS] = {
	[RESOURCE_AH] = { "max_ah", HCA_MAX_AH },
	[RESOURCE_QP] = { "max_qp", HCA_MAX_QP },
	[RESOURCE_MW] = { "max_mw", HCA_MAX_MW },
	[RESOURCE_MR] = { "max_mr", HCA_MAX_MR },
	[RESOURCE_SRQ] = { "max_srq", HCA_MAX_SRQ },
	[RESOURCE_CQ] = { "max_cq", HCA_MAX_CQ },
	[RESOURCE_PD] = { "max_pd", HCA_MAX_PD },
	[LIMIT_QP_WR] = { "max_qp_wr", HCA_MAX_WR },
	[LIMIT_SGE] = { "max_sge", HCA_MAX_SGE },
	[LIMIT_INLINE] = { "max_inline_data", HCA_MAX_INLINE },
	[LIMIT_CQE] = { "max_cqe", HCA_MAX_CQE },
	[LIMIT_SRQ_WR] = { "max_srq_wr", HCA_MAX_WR },
	[LIMIT_SRQ_SGE] = { "max_srq_sge", HCA_MAX_SGE },
	[LIMIT_RESPONDER_DEPTH] = { "max_qp_rd_atom", HCA_MAX_READ_DEPTH },
	[LIMIT_REQUESTER_DEPTH] = { "max_qp_init_rd_atom", HCA_MAX_READ_DEPTH },
	[LIMIT_GROUPS] = { "max_mcast_grp", HCA_MAX_GROUPS },
	[LIMIT_GROUP_MEMBERS] = { "max_mcast_qp_attach", HCA_MAX_GROUP_MEMBERS },
	[LIMIT_REGION_BYTES] = { "max_mr_size", HCA_MAX_REGION },
	[LIMIT_LOCKED_BYTES] = { "memlock", INT64_MAX },
};
