/* programs/bad_requests.c: makes one mistake between two queue pairs, and says on stderr when it
 * has seen the completion. */
#include "cases.h"

#include <infiniband/verbs.h>
#include <unistd.h>

#define BYTES 4096
#define QKEY 0x11
#define ALL_RIGHTS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ)

static const char *mistake;
static char memory[2 * BYTES];
static struct ibv_mr *regions[2];
static struct ibv_ah *ah;

static struct ibv_mr *register_memory(struct ibv_pd *pd, void *start, size_t length,
				      unsigned int access)
{
	struct ibv_mr **slot = regions;

	while (*slot)
		slot++;
	return *slot = ibv_reg_mr(pd, start, length, access);
}

static int is(const char *name)
{
	return strcmp(mistake, name) == 0;
}

static struct ibv_ah_attr own_address(struct ibv_context *context, int index)
{
	struct ibv_ah_attr address = { .is_global = 1, .grh.hop_limit = 1, .port_num = 1 };
	struct ibv_port_attr port;

	OK(ibv_query_port(context, 1, &port));
	OK(ibv_query_gid(context, 1, index, &address.grh.dgid));
	address.dlid = port.lid;
	return address;
}

/* For tables with `pairs` or with a VLAN, whose first entries differ only in that. */
static int gid_index(int wrong)
{
	return wrong ? is("gid_type") + 2 * is("vlan") : 0;
}

/* The test deletes the GID meanwhile. */
static void await_gid_change(struct ibv_context *context)
{
	struct ibv_async_event event;

	OK(puts("connected") < 0 || fflush(stdout));
	OK(ibv_get_async_event(context, &event));
	EQUAL(event.event_type, IBV_EVENT_GID_CHANGE);
	ibv_ack_async_event(&event);
}

/* `wrong` marks the end that makes the mistake. */
static void connect_qp(struct ibv_qp *qp, uint32_t peer, int wrong)
{
	const int ud = qp->qp_type == IBV_QPT_UD, rc = qp->qp_type == IBV_QPT_RC;
	const int path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.qkey = QKEY,
		.qp_access_flags = wrong && is("qp_right") ? 0 : ALL_RIGHTS,
		.path_mtu = wrong && is("mtu") ? IBV_MTU_512 : IBV_MTU_1024,
		.dest_qp_num = wrong && is("qpn") ? 999 : peer,
		.rq_psn = wrong && is("psn") ? 77 : 0,
		.max_dest_rd_atomic = !(wrong && is("depth")),
		.max_rd_atomic = 1,
		.min_rnr_timer = 1,
		.timeout = is("none") ? 18 : 12,
		.retry_cnt = 3,
		.ah_attr = own_address(qp->context, gid_index(!wrong)),
	};

	attr.ah_attr.grh.sgid_index = (uint8_t)gid_index(wrong);
	attr.ah_attr.dlid = !wrong && is("lid") ? 999 : attr.ah_attr.dlid;
	OK(ibv_modify_qp(qp, &attr,
			 IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT |
				 (ud ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS)));
	if (wrong && is("state"))
		return;
	attr.qp_state = IBV_QPS_RTR;
	OK(ibv_modify_qp(qp, &attr,
			 IBV_QP_STATE | (ud ? 0 : path) |
				 (rc ? IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER : 0)));
	attr.qp_state = IBV_QPS_RTS;
	OK(ibv_modify_qp(qp, &attr,
			 IBV_QP_STATE | IBV_QP_SQ_PSN |
				 (rc ? IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
						  IBV_QP_MAX_QP_RD_ATOMIC
				     : 0)));
}

static struct ibv_qp *make_qp(struct ibv_pd *pd)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, is("overrun") ? 1 : 16, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq,
		.recv_cq = cq,
		.cap = { 8, 8, 1, 1, 0 },
		.qp_type = !strncmp(mistake, "ud_", 3)	 ? IBV_QPT_UD
			   : !strncmp(mistake, "uc_", 3) ? IBV_QPT_UC
							 : IBV_QPT_RC,
	};

	return ibv_create_qp(pd, &init);
}

static uint32_t target_key(struct ibv_pd *pd)
{
	struct ibv_mr *mr =
		register_memory(is("pd") ? ibv_alloc_pd(pd->context) : pd, memory, BYTES,
				is("right") ? IBV_ACCESS_LOCAL_WRITE : ALL_RIGHTS);
	const uint32_t key = mr->rkey;

	if (is("deregistered")) {
		OK(ibv_dereg_mr(mr));
		regions[1] = NULL;
		OK(!register_memory(pd, memory, BYTES, ALL_RIGHTS));
	}
	return is("rkey") || is("uc_rkey") ? 0x123456 : key;
}

static void post(struct ibv_qp *qp, struct ibv_qp *peer)
{
	const int ud = qp->qp_type == IBV_QPT_UD;
	const struct ibv_mr *mr = register_memory(qp->pd, memory, sizeof(memory), ALL_RIGHTS);
	struct ibv_sge small = { (uintptr_t)memory, 100, mr->lkey };
	struct ibv_sge sge = { (uintptr_t)memory,
			       is("bounds")	     ? BYTES + 1
			       : is("injected_send") ? 1
			       : is("ud_long")	     ? 2 * BYTES
						     : 1000,
			       is("lkey") ? 0x654321 : mr->lkey };
	struct ibv_recv_wr receive = { .sg_list = &small, .num_sge = 1 }, *bad_receive;
	struct ibv_ah_attr address = own_address(qp->context, 0);
	struct ibv_send_wr *bad, wr = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = is("depth") ? IBV_WR_RDMA_READ
			  : ud || is("short") || is("injected_send") || strstr(mistake, "rnr")
				  ? IBV_WR_SEND
				  : IBV_WR_RDMA_WRITE,
		.send_flags = IBV_SEND_SIGNALED,
		.wr.rdma = { (uintptr_t)memory, target_key(qp->pd) },
	};

	if (ud) {
		wr.wr.ud.ah = ah = ibv_create_ah(qp->pd, &address);
		wr.wr.ud.remote_qpn = peer->qp_num;
		wr.wr.ud.remote_qkey = is("ud_qkey") ? 0x22 : QKEY;
	}
	if (strstr(mistake, "short") || is("injected_send"))
		OK(ibv_post_recv(peer, &receive, &bad_receive));
	if (is("gone"))
		OK(ibv_destroy_qp(peer));
	/* After a failure the others are flushed. */
	for (int i = 0; i < 4; i++)
		OK(ibv_post_send(qp, &wr, &bad));
}

/* What is left at exit would be a finding of its own. */
static void release(struct ibv_pd *pd, struct ibv_qp *qp, struct ibv_qp *peer,
		    struct ibv_cq *peer_cq)
{
	struct ibv_pd *target_pd = regions[1]->pd;
	struct ibv_cq *cq = qp->send_cq;

	OK(ibv_destroy_qp(qp) || (peer && ibv_destroy_qp(peer)) || (ah && ibv_destroy_ah(ah)));
	OK(ibv_destroy_cq(cq) || ibv_destroy_cq(peer_cq));
	OK(ibv_dereg_mr(regions[0]) || ibv_dereg_mr(regions[1]));
	OK(ibv_dealloc_pd(pd) || (target_pd != pd && ibv_dealloc_pd(target_pd)));
}

int main(int count, char **words)
{
	struct ibv_pd *pd = ibv_alloc_pd(ibv_open_device(ibv_get_device_list(NULL)[0]));
	struct ibv_async_event event;
	struct ibv_wc wc = { 0 };

	mistake = words[count - 1];

	struct ibv_qp *qp = make_qp(pd), *peer = make_qp(pd);
	struct ibv_cq *peer_cq = peer->send_cq;

	connect_qp(qp, peer->qp_num, 0);
	connect_qp(peer, qp->qp_num, 1);
	if (is("gid_deleted"))
		await_gid_change(pd->context);
	post(qp, peer);
	if (is("overrun")) {
		OK(ibv_get_async_event(pd->context, &event));
		ibv_ack_async_event(&event);
	}
	while (!is("overrun") && !ibv_poll_cq(qp->send_cq, 1, &wc))
		usleep(200);
	/* An unreliable send completes before its packet arrives. */
	if (qp->qp_type != IBV_QPT_RC)
		usleep(100 * 1000);
	(void)fprintf(stderr, "seen %d\n", wc.status);
	release(pd, qp, is("gone") ? NULL : peer, peer_cq);
	return 0;
}
