/* Holds known resources until its input ends: hold_resources REGIONS [OPERATION LENGTH]...
 * Its two RC queue pairs share an SRQ and are connected to each other. Each OPERATION, an
 * enum ibv_wr_opcode, is posted at the start and after each line of input. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

#define ACCESS                                                                                     \
	(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ |               \
	 IBV_ACCESS_REMOTE_ATOMIC)

static uint64_t buffer[1024];

static void need(int condition, const char *what)
{
	if (!condition) {
		perror(what);
		exit(1);
	}
}

static void connect_to(struct ibv_qp *qp, const struct ibv_qp *peer)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_INIT,
				    .port_num = 1,
				    .qp_access_flags = ACCESS,
				    .path_mtu = IBV_MTU_1024,
				    .dest_qp_num = peer->qp_num,
				    .max_rd_atomic = 1,
				    .max_dest_rd_atomic = 1,
				    .min_rnr_timer = 1,
				    .rnr_retry = 2,
				    .ah_attr = { .is_global = 1,
						 .port_num = 1,
						 .grh = { .sgid_index = 1, .hop_limit = 1 } } };

	need(!ibv_query_gid(qp->context, 1, 1, &attr.ah_attr.grh.dgid), "query_gid");
	need(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS),
	     "INIT");
	attr.qp_state = IBV_QPS_RTR;
	need(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER),
	     "RTR");
	attr.qp_state = IBV_QPS_RTS;
	need(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				    IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC),
	     "RTS");
}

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
	connect_to(first, second);
	connect_to(second, first);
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
