#include "harness/request.h"

#include "harness/check.h"

struct ibv_sge sge_in(const struct ibv_mr *mr, size_t offset, uint32_t length)
{
	return (struct ibv_sge){ (uintptr_t)mr->addr + offset, length, mr->lkey };
}

bool opcode_is_atomic(enum ibv_wr_opcode opcode)
{
	return opcode == IBV_WR_ATOMIC_CMP_AND_SWP || opcode == IBV_WR_ATOMIC_FETCH_AND_ADD;
}

void request_aim(struct request *request, uint64_t address, uint32_t rkey)
{
	if (opcode_is_atomic(request->wr.opcode)) {
		request->wr.wr.atomic.remote_addr = address;
		request->wr.wr.atomic.rkey = rkey;
	} else {
		request->wr.wr.rdma.remote_addr = address;
		request->wr.wr.rdma.rkey = rkey;
	}
}

struct request request_new(const struct side *side, enum ibv_wr_opcode opcode, uint64_t id,
			   uint32_t length)
{
	struct request request = {
		.wr = { .wr_id = id,
			.num_sge = length > 0,
			.opcode = opcode,
			.send_flags = IBV_SEND_SIGNALED },
		.sge = { sge_in(side->mr, 0, length) },
	};

	if (opcode == IBV_WR_SEND_WITH_IMM || opcode == IBV_WR_RDMA_WRITE_WITH_IMM)
		request.wr.imm_data = htobe32(IMMEDIATE);
	if (side->qp->qp_type == IBV_QPT_UD) {
		request.wr.wr.ud.ah = side->ah;
		request.wr.wr.ud.remote_qpn = side->peer.qp_num;
		request.wr.wr.ud.remote_qkey = QKEY;
	} else {
		request_aim(&request, side->peer.buffer, side->peer.rkey);
	}
	return request;
}

static void build_operation(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	switch (wr->opcode) {
	case IBV_WR_SEND:
		ibv_wr_send(qp);
		break;
	case IBV_WR_SEND_WITH_IMM:
		ibv_wr_send_imm(qp, wr->imm_data);
		break;
	case IBV_WR_SEND_WITH_INV:
		ibv_wr_send_inv(qp, wr->invalidate_rkey);
		break;
	case IBV_WR_RDMA_WRITE:
		ibv_wr_rdma_write(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_RDMA_WRITE_WITH_IMM:
		ibv_wr_rdma_write_imm(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr, wr->imm_data);
		break;
	case IBV_WR_RDMA_READ:
		ibv_wr_rdma_read(qp, wr->wr.rdma.rkey, wr->wr.rdma.remote_addr);
		break;
	case IBV_WR_ATOMIC_CMP_AND_SWP:
		ibv_wr_atomic_cmp_swp(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
				      wr->wr.atomic.compare_add, wr->wr.atomic.swap);
		break;
	case IBV_WR_ATOMIC_FETCH_AND_ADD:
		ibv_wr_atomic_fetch_add(qp, wr->wr.atomic.rkey, wr->wr.atomic.remote_addr,
					wr->wr.atomic.compare_add);
		break;
	case IBV_WR_LOCAL_INV:
		ibv_wr_local_inv(qp, wr->invalidate_rkey);
		break;
	case IBV_WR_BIND_MW:
		ibv_wr_bind_mw(qp, wr->bind_mw.mw, wr->bind_mw.rkey, &wr->bind_mw.bind_info);
		break;
	default:
		fail_at(HERE, "opcode %d has no ibv_wr_* call here", wr->opcode);
	}
}

static void build_inline_data(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	struct ibv_data_buf list[MAX_SGE] = { 0 };

	for (int i = 0; i < wr->num_sge; i++)
		list[i] = (struct ibv_data_buf){ (void *)(uintptr_t)wr->sg_list[i].addr,
						 wr->sg_list[i].length };
	if (wr->num_sge == 1)
		ibv_wr_set_inline_data(qp, list->addr, list->length);
	else
		ibv_wr_set_inline_data_list(qp, (size_t)wr->num_sge, list);
}

static void build_data(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	const struct ibv_sge *sge = wr->sg_list;

	if (wr->opcode == IBV_WR_LOCAL_INV || wr->opcode == IBV_WR_BIND_MW)
		return;
	if (wr->send_flags & IBV_SEND_INLINE)
		build_inline_data(qp, wr);
	else if (wr->num_sge == 1)
		ibv_wr_set_sge(qp, sge->lkey, sge->addr, sge->length);
	else
		ibv_wr_set_sge_list(qp, (size_t)wr->num_sge, sge);
}

static int post_by_wr_calls(struct ibv_qp_ex *qp, const struct ibv_send_wr *wr)
{
	ibv_wr_start(qp);
	for (; wr; wr = wr->next) {
		qp->wr_id = wr->wr_id;
		qp->wr_flags = wr->send_flags & ~(unsigned)IBV_SEND_INLINE;
		build_operation(qp, wr);
		if (qp->qp_base.qp_type == IBV_QPT_UD)
			ibv_wr_set_ud_addr(qp, wr->wr.ud.ah, wr->wr.ud.remote_qpn,
					   wr->wr.ud.remote_qkey);
		build_data(qp, wr);
	}
	return ibv_wr_complete(qp);
}

int try_post(const struct side *side, struct request *requests, size_t count)
{
	struct ibv_send_wr *bad = NULL;

	for (size_t i = 0; i < count; i++) {
		requests[i].wr.sg_list = requests[i].sge;
		requests[i].wr.next = i + 1 < count ? &requests[i + 1].wr : NULL;
	}
	if (side->fixture->setup.wr_api)
		return post_by_wr_calls(ibv_qp_to_qp_ex(side->qp), &requests->wr);
	return ibv_post_send(side->qp, &requests->wr, &bad);
}

void post(const struct side *side, struct request *request)
{
	CHECK_OK(try_post(side, request, 1));
}

void post_new(const struct side *side, enum ibv_wr_opcode opcode, uint64_t id, uint32_t length)
{
	struct request request = request_new(side, opcode, id, length);

	post(side, &request);
}

int try_post_recv(const struct side *side, uint64_t id, struct ibv_sge *list, int count)
{
	struct ibv_recv_wr wr = { .wr_id = id, .sg_list = list, .num_sge = count };
	struct ibv_recv_wr *bad = NULL;

	return side->srq ? ibv_post_srq_recv(side->srq, &wr, &bad)
			 : ibv_post_recv(side->qp, &wr, &bad);
}

void post_recv(const struct side *side, uint64_t id, size_t offset, uint32_t length)
{
	struct ibv_sge sge = sge_in(side->mr, offset, side->fixture->header + length);

	CHECK_OK(try_post_recv(side, id, &sge, sge.length > 0));
}
