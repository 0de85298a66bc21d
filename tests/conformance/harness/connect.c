#include "harness/connect.h"

#include "harness/check.h"

struct ibv_ah_attr path_to_self(const struct fixture *f)
{
	return (struct ibv_ah_attr){
		.grh = { .dgid = f->gid,
			 .sgid_index = (uint8_t)f->target.gid_index,
			 .hop_limit = 64 },
		.dlid = f->port.lid,
		.is_global = f->global,
		.port_num = f->target.port,
	};
}

bool gid_is_ipv4(const union ibv_gid *gid)
{
	return gid->global.subnet_prefix == 0 && be64toh(gid->global.interface_id) >> 32 == 0xffff;
}

struct ibv_qp_attr qp_attributes(const struct side *side, enum ibv_qp_state state)
{
	const struct setup *setup = &side->fixture->setup;

	return (struct ibv_qp_attr){
		.qp_state = state,
		.cur_qp_state = side->qp->state,
		.path_mtu = setup->mtu,
		.qkey = QKEY,
		.rq_psn = setup->psn,
		.sq_psn = setup->psn,
		.dest_qp_num = side->peer.qp_num,
		.qp_access_flags = setup->qp_type == IBV_QPT_RC
					   ? setup->qp_access
					   : setup->qp_access & IBV_ACCESS_REMOTE_WRITE,
		.ah_attr = path_to_self(side->fixture),
		.max_rd_atomic = setup->read_depth,
		.max_dest_rd_atomic = setup->read_depth,
		.min_rnr_timer = setup->min_rnr_timer,
		.port_num = side->fixture->target.port,
		.timeout = setup->timeout,
		.retry_cnt = setup->retry_count,
		.rnr_retry = setup->rnr_retry,
	};
}

int qp_required_mask(enum ibv_qp_type type, enum ibv_qp_state state)
{
	enum {
		PORT = IBV_QP_PKEY_INDEX | IBV_QP_PORT,
		PATH = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN,
		RESPONDER = IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
		REQUESTER = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			    IBV_QP_MAX_QP_RD_ATOMIC,
	};
	static const int REQUIRED[IBV_QPT_UD + 1][IBV_QPS_ERR + 1] = {
		[IBV_QPT_RC][IBV_QPS_INIT] = PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPT_RC][IBV_QPS_RTR] = PATH | RESPONDER,
		[IBV_QPT_RC][IBV_QPS_RTS] = IBV_QP_SQ_PSN | REQUESTER,
		[IBV_QPT_UC][IBV_QPS_INIT] = PORT | IBV_QP_ACCESS_FLAGS,
		[IBV_QPT_UC][IBV_QPS_RTR] = PATH,
		[IBV_QPT_UC][IBV_QPS_RTS] = IBV_QP_SQ_PSN,
		[IBV_QPT_UD][IBV_QPS_INIT] = PORT | IBV_QP_QKEY,
		[IBV_QPT_UD][IBV_QPS_RTS] = IBV_QP_SQ_PSN,
	};

	return REQUIRED[type][state];
}

struct ibv_qp_attr qp_query(const struct side *side)
{
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;
	int mask = IBV_QP_STATE;

	for (enum ibv_qp_state state = IBV_QPS_INIT; state <= IBV_QPS_RTS; state++)
		mask |= qp_required_mask(side->qp->qp_type, state);
	CHECK_OK(ibv_query_qp(side->qp, &attr, mask, &init));
	return attr;
}

int qp_move(const struct side *side, enum ibv_qp_state state)
{
	struct ibv_qp_attr attr = { .qp_state = state };

	return ibv_modify_qp(side->qp, &attr, IBV_QP_STATE);
}

void qp_bring_up(const struct side *side, enum ibv_qp_state state)
{
	for (enum ibv_qp_state next = side->qp->state + 1; next <= state; next++) {
		struct ibv_qp_attr attr = qp_attributes(side, next);

		CHECK_OK(ibv_modify_qp(side->qp, &attr,
				       IBV_QP_STATE | qp_required_mask(side->qp->qp_type, next)));
	}
}

void side_connect(struct side *side, struct address peer)
{
	struct ibv_ah_attr path = path_to_self(side->fixture);

	side->peer = peer;
	qp_bring_up(side, IBV_QPS_RTS);
	if (side->qp->qp_type == IBV_QPT_UD && !side->ah)
		side->ah = MADE(ibv_create_ah(side->pd, &path));
}

void sides_connect(struct side *a, struct side *b)
{
	side_open(a);
	side_open(b);
	side_connect(a, side_address(b));
	side_connect(b, side_address(a));
}

void pair_connect(struct fixture *f)
{
	sides_connect(&f->a, &f->b);
}
