/* Writes three greetings into an inbox by RDMA, over a queue pair that is connected to itself.
 * It has three bugs on purpose: docs/guide/tutorial.md finds and fixes them. */
#include <infiniband/verbs.h>
#include <stdio.h>
#include <stdlib.h>

#define GREETINGS 3
#define GREETING_BYTES 256
#define PORT 1

static const char *const greetings[GREETINGS] = { "hello", "bonjour", "hallo" };
static char outbox[GREETING_BYTES], inbox[GREETINGS][GREETING_BYTES];

static void require(int is_fine, const char *what)
{
	if (is_fine)
		return;
	(void)fprintf(stderr, "%s failed\n", what);
	exit(EXIT_FAILURE);
}

static struct ibv_context *open_first_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	require(devices && devices[0], "ibv_get_device_list");

	struct ibv_context *context = ibv_open_device(devices[0]);

	ibv_free_device_list(devices);
	require(context != NULL, "ibv_open_device");
	return context;
}

static void connect_to_itself(struct ibv_qp *qp)
{
	struct ibv_port_attr port;

	require(!ibv_query_port(qp->context, PORT, &port), "ibv_query_port");

	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = PORT,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = port.active_mtu,
		.dest_qp_num = qp->qp_num,
		.ah_attr = { .dlid = port.lid,
			     .port_num = PORT,
			     .is_global = 1,
			     .grh.hop_limit = 1 },
		.timeout = 14,
		.retry_cnt = 7,
	};
	const int to_init = IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;
	const int to_rtr = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
			   IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER;
	const int to_rts = IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			   IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC;

	require(!ibv_query_gid(qp->context, PORT, 0, &attr.ah_attr.grh.dgid), "ibv_query_gid");
	require(!ibv_modify_qp(qp, &attr, to_init), "ibv_modify_qp");
	attr.qp_state = IBV_QPS_RTR;
	require(!ibv_modify_qp(qp, &attr, to_rtr), "ibv_modify_qp");
	attr.qp_state = IBV_QPS_RTS;
	require(!ibv_modify_qp(qp, &attr, to_rts), "ibv_modify_qp");
}

static void post_write(struct ibv_qp *qp, uint32_t lkey, const char *target, uint32_t rkey)
{
	struct ibv_sge source = { (uintptr_t)outbox, sizeof(outbox), lkey };
	struct ibv_send_wr request = { .sg_list = &source,
				       .num_sge = 1,
				       .opcode = IBV_WR_RDMA_WRITE,
				       .send_flags = IBV_SEND_SIGNALED,
				       .wr.rdma = { (uintptr_t)target, rkey } };
	struct ibv_send_wr *refused;

	require(!ibv_post_send(qp, &request, &refused), "ibv_post_send");
}

static void wait_for(struct ibv_cq *cq, int completions)
{
	while (completions) {
		struct ibv_wc completion;
		const int count = ibv_poll_cq(cq, 1, &completion);

		require(count >= 0, "ibv_poll_cq");
		if (count && completion.status != IBV_WC_SUCCESS) {
			(void)fprintf(stderr, "%s\n", ibv_wc_status_str(completion.status));
			exit(EXIT_FAILURE);
		}
		completions -= count;
	}
}

static void greet(struct ibv_qp *qp)
{
	const unsigned writable = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
	struct ibv_mr *from = ibv_reg_mr(qp->pd, outbox, sizeof(outbox), 0);
	struct ibv_mr *to = ibv_reg_mr(qp->pd, inbox, sizeof(*inbox), writable);

	for (int i = 0; i < GREETINGS; i++) {
		(void)snprintf(outbox, sizeof(outbox), "%s", greetings[i]);
		post_write(qp, from->lkey, inbox[i], to->rkey);
	}
	wait_for(qp->send_cq, GREETINGS);
	require(!ibv_dereg_mr(from) && !ibv_dereg_mr(to), "ibv_dereg_mr");
}

int main(void)
{
	struct ibv_context *context = open_first_device();
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, GREETINGS, NULL, NULL, 0);

	require(pd && cq, "ibv_alloc_pd or ibv_create_cq");

	struct ibv_qp_init_attr shape = { .send_cq = cq,
					  .recv_cq = cq,
					  .cap = { .max_send_wr = GREETINGS, .max_send_sge = 1 },
					  .qp_type = IBV_QPT_RC };
	struct ibv_qp *qp = ibv_create_qp(pd, &shape);

	require(qp != NULL, "ibv_create_qp");
	connect_to_itself(qp);
	greet(qp);
	printf("%s %s %s\n", inbox[0], inbox[1], inbox[2]);
	require(!ibv_destroy_qp(qp) && !ibv_destroy_cq(cq) && !ibv_dealloc_pd(pd) &&
			!ibv_close_device(context),
		"cleaning up");
	return EXIT_SUCCESS;
}
