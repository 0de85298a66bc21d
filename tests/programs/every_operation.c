/* Sends each kind of request over one RC connection, one at a time. Its PSNs, addresses and bytes
 * are the same in every run, and so are its packets. */
#include "cases.h"
#include "rc_connect.h"

#define FIRST_PSN 0xfffffe
#define IOVA 0x10000
#define BYTES 4096

static struct ibv_qp *make_qp(struct ibv_pd *pd, struct ibv_cq *cq)
{
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 4, 64, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = ibv_create_qp(pd, &init);

	OK(!qp);
	return qp;
}

static void join(struct ibv_qp *qp, const struct ibv_qp *peer)
{
	struct ibv_port_attr port;

	OK(ibv_query_port(qp->context, 1, &port));

	const struct ibv_ah_attr address =
		port.lid ? (struct ibv_ah_attr){ .dlid = port.lid, .sl = 1, .port_num = 1 }
			 : own_address(qp->context);
	struct ibv_qp_attr attr = attributes_for(&address, peer->qp_num, 20, 7);

	attr.sq_psn = attr.rq_psn = FIRST_PSN;
	connect_with(qp, attr);
}

/* From the region's first half to its second, or back. */
static void execute(struct ibv_qp *qp, const struct ibv_mr *mr, enum ibv_wr_opcode opcode,
		    uint32_t length)
{
	struct ibv_sge sge = { IOVA, length, mr->lkey };
	struct ibv_send_wr *bad, request = { .sg_list = &sge,
					     .num_sge = 1,
					     .opcode = opcode,
					     .send_flags = IBV_SEND_SIGNALED | IBV_SEND_SOLICITED,
					     .imm_data = length,
					     .wr.rdma = { IOVA + BYTES, mr->rkey } };
	struct ibv_wc wc;

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD || opcode == IBV_WR_ATOMIC_CMP_AND_SWP) {
		request.wr.atomic.compare_add = 5;
		request.wr.atomic.swap = 7;
		request.wr.atomic.rkey = mr->rkey;
	}
	OK(ibv_post_send(qp, &request, &bad));
	while (!ibv_poll_cq(qp->send_cq, 1, &wc))
		continue;
	EQUAL(wc.status, IBV_WC_SUCCESS);
}

int main(void)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_READ, IBV_WR_SEND,
						      IBV_WR_SEND_WITH_IMM, IBV_WR_RDMA_WRITE,
						      IBV_WR_RDMA_WRITE_WITH_IMM };
	static const uint32_t lengths[] = { 0, 1, 1024, 1025, 3001, BYTES };
	static _Alignas(BYTES) uint8_t bytes[2 * BYTES];
	struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_mr *mr = pd ? ibv_reg_mr_iova(pd, bytes, sizeof(bytes), IOVA, ACCESS) : NULL;

	need(mr != NULL, "ibv_reg_mr_iova");

	struct ibv_qp *from = make_qp(pd, ibv_create_cq(context, 4, NULL, NULL, 0));
	struct ibv_qp *to = make_qp(pd, ibv_create_cq(context, 64, NULL, NULL, 0));
	struct ibv_sge target = { IOVA + BYTES, BYTES, mr->lkey };
	struct ibv_recv_wr *bad, receive = { .sg_list = &target, .num_sge = 1 };

	for (size_t i = 0; i < sizeof(bytes); i++)
		bytes[i] = (uint8_t)(i % 251);
	join(to, from);
	join(from, to);
	for (int i = 0; i < 20; i++)
		OK(ibv_post_recv(to, &receive, &bad));
	for (size_t i = 0; i < sizeof(opcodes) / sizeof(*opcodes); i++)
		for (size_t j = 0; j < sizeof(lengths) / sizeof(*lengths); j++)
			execute(from, mr, opcodes[i], lengths[j]);
	execute(from, mr, IBV_WR_ATOMIC_FETCH_AND_ADD, 8);
	execute(from, mr, IBV_WR_ATOMIC_CMP_AND_SWP, 8);
	return 0;
}
