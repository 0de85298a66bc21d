/* Holds known resources until its input ends: hold_resources REGIONS [OPERATION LENGTH]...
 * Its two RC queue pairs share an SRQ and are connected to each other. Each OPERATION, an
 * enum ibv_wr_opcode, is posted at the start and after each line of input. */
#include "rc_connect.h"

#define TIMEOUT 20 /* over 4 s, so that only a lost packet is sent again */

static uint64_t buffer[1024];

static enum ibv_wc_status execute(struct ibv_qp *qp, const struct ibv_mr *mr,
				  enum ibv_wr_opcode opcode, uint32_t length)
{
	struct ibv_sge sge = { (uintptr_t)buffer, length, mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge, .num_sge = 1, .opcode = opcode }, *bad;
	const uint64_t target = (uintptr_t)buffer + sizeof(buffer) / 2;
	struct ibv_wc wc;

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.remote_addr = target;
		wr.wr.atomic.rkey = mr->rkey;
	} else {
		wr.wr.rdma.remote_addr = target;
		wr.wr.rdma.rkey = mr->rkey;
	}
	need(!ibv_post_send(qp, &wr, &bad), "post_send");
	while (ibv_poll_cq(qp->send_cq, 1, &wc) == 0)
		;
	return wc.status;
}

int main(int argc, char **argv)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	need(argc > 1 && devices && devices[0], "get_device_list");

	struct ibv_context *context = ibv_open_device(devices[0]);
	struct ibv_pd *pd = context ? ibv_alloc_pd(context) : NULL;

	need(pd != NULL, "alloc_pd");

	struct ibv_cq *cq = ibv_create_cq(context, 100, NULL, NULL, 0);
	struct ibv_srq *srq =
		ibv_create_srq(pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } });
	struct ibv_qp_init_attr init = { .send_cq = cq,
					 .recv_cq = cq,
					 .srq = srq,
					 .cap = { 1, 1, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1 };

	need(cq && srq, "create queues");

	struct ibv_qp *first = ibv_create_qp(pd, &init), *second = ibv_create_qp(pd, &init);
	struct ibv_mr *mr = ibv_reg_mr(pd, buffer, sizeof(buffer), ACCESS);

	need(first && second && mr, "create_qp");
	connect_to(first, second->qp_num, TIMEOUT, 2);
	connect_to(second, first->qp_num, TIMEOUT, 2);
	for (long more = strtol(argv[1], NULL, 10) - 1; more > 0; more--)
		need(ibv_reg_mr(pd, buffer, 8, 0) != NULL, "reg_mr");
	setlinebuf(stdout);
	printf("%u %u %d %d ready\n", first->qp_num, second->qp_num, cq->cqe,
	       ibv_get_device_index(devices[0]));
	do {
		for (int i = 2; i + 1 < argc; i += 2) {
			const enum ibv_wr_opcode opcode =
				(enum ibv_wr_opcode)strtoul(argv[i], NULL, 10);

			printf("status %d\n", execute(first, mr, opcode,
						      (uint32_t)strtoul(argv[i + 1], NULL, 10)));
		}
		printf("done\n");
	} while (getchar() != EOF);
	return 0;
}
