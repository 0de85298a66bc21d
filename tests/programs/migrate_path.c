/* One end of an RC connection with an alternate path on port 2: migrate_path sender|receiver.
 * It prints its address and reads the peer's. The sender then transfers until its input ends.
 * Any further line asks for migration. Both print each event and each change of state. */
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ACCESS (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC)
#define NEED(condition) ((condition) ? (void)0 : (perror(#condition), exit(1)))

struct address {
	unsigned long lids[2], qpn, key, buffer;
};

static uint64_t buffer[2048];

static void connect_to(struct ibv_qp *qp, const struct address *peer)
{
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.port_num = 1,
		.alt_port_num = 2,
		.qp_access_flags = ACCESS,
		.path_mtu = IBV_MTU_1024,
		.dest_qp_num = (uint32_t)peer->qpn,
		.ah_attr = { .dlid = (uint16_t)peer->lids[0], .port_num = 1 },
		.alt_ah_attr = { .dlid = (uint16_t)peer->lids[1], .port_num = 2 },
		.max_rd_atomic = 1,
		.max_dest_rd_atomic = 1,
		.timeout = 14,
		.alt_timeout = 16,
		.retry_cnt = 3,
		.path_mig_state = IBV_MIG_REARM,
	};

	NEED(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_PORT | IBV_QP_PKEY_INDEX | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	NEED(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				    IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				    IBV_QP_MIN_RNR_TIMER | IBV_QP_ALT_PATH));
	attr.qp_state = IBV_QPS_RTS;
	NEED(!ibv_modify_qp(qp, &attr,
			    IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
				    IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC |
				    IBV_QP_PATH_MIG_STATE));
}

/* A long write, and an addition that shows whether anything was lost or done twice. */
static void transfer(struct ibv_qp *qp, uint32_t key, const struct address *peer, uint64_t round)
{
	struct ibv_sge result = { (uintptr_t)buffer, sizeof(*buffer), key };
	struct ibv_sge data = { (uintptr_t)(buffer + 1), sizeof(buffer) - sizeof(*buffer), key };
	struct ibv_send_wr add = { .sg_list = &result,
				   .num_sge = 1,
				   .opcode = IBV_WR_ATOMIC_FETCH_AND_ADD,
				   .send_flags = IBV_SEND_SIGNALED,
				   .wr.atomic = { peer->buffer, 1, 0, (uint32_t)peer->key } };
	struct ibv_send_wr write = { .next = &add,
				     .sg_list = &data,
				     .num_sge = 1,
				     .opcode = IBV_WR_RDMA_WRITE,
				     .wr.rdma = { peer->buffer + sizeof(*buffer),
						  (uint32_t)peer->key } };
	struct ibv_send_wr *refused;
	struct ibv_wc wc;

	NEED(!ibv_post_send(qp, &write, &refused));
	while (!ibv_poll_cq(qp->send_cq, 1, &wc))
		usleep(100);
	NEED(wc.status == IBV_WC_SUCCESS);
	NEED(buffer[0] == round);
}

static void report(struct ibv_qp *qp)
{
	static const char *const names[] = { "migrated", "rearm", "armed" };
	static char last[64];
	struct ibv_qp_init_attr unused;
	struct ibv_async_event event;
	struct ibv_qp_attr attr;
	char now[sizeof(last)];

	while (!ibv_get_async_event(qp->context, &event)) {
		printf("event: %s\n", ibv_event_type_str(event.event_type));
		ibv_ack_async_event(&event);
	}
	NEED(!ibv_query_qp(qp, &attr, IBV_QP_PATH_MIG_STATE | IBV_QP_PORT, &unused));
	snprintf(now, sizeof(now), "%s on port %u", names[attr.path_mig_state], attr.port_num);
	if (strcmp(now, last) != 0)
		puts(memcpy(last, now, sizeof(last)));
}

static struct address swap_addresses(struct ibv_qp *qp, const struct ibv_mr *region)
{
	struct address peer;
	char line[128], *at = line;

	for (uint8_t number = 1; number <= 2; number++) {
		struct ibv_port_attr port;

		NEED(!ibv_query_port(qp->context, number, &port));
		printf("%u ", port.lid);
	}
	printf("%u %u %lu\n", qp->qp_num, region->rkey, (unsigned long)buffer);
	NEED(fgets(line, sizeof(line), stdin));
	peer.lids[0] = strtoul(at, &at, 10);
	peer.lids[1] = strtoul(at, &at, 10);
	peer.qpn = strtoul(at, &at, 10);
	peer.key = strtoul(at, &at, 10);
	peer.buffer = strtoul(at, &at, 10);
	return peer;
}

int main(int argc, char **argv)
{
	const bool sends = argc > 1 && strcmp(argv[1], "sender") == 0;
	struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	struct ibv_pd *pd = ibv_alloc_pd(context);
	struct ibv_cq *cq = ibv_create_cq(context, 8, NULL, NULL, 0);
	struct ibv_mr *region = ibv_reg_mr(pd, buffer, sizeof(buffer), ACCESS);
	struct ibv_qp *qp = ibv_create_qp(pd, &(struct ibv_qp_init_attr){ .send_cq = cq,
									  .recv_cq = cq,
									  .cap = { 4, 1, 1, 1, 0 },
									  .qp_type = IBV_QPT_RC });
	struct ibv_device_attr device;
	char line[16];

	setvbuf(stdin, NULL, _IONBF, 0);
	setvbuf(stdout, NULL, _IOLBF, 0);
	NEED(!ibv_query_device(context, &device));
	NEED(device.device_cap_flags & IBV_DEVICE_AUTO_PATH_MIG);
	NEED(!fcntl(context->async_fd, F_SETFL, O_NONBLOCK));

	const struct address peer = swap_addresses(qp, region);

	connect_to(qp, &peer);
	for (uint64_t round = 0;; round++) {
		report(qp);
		if (sends)
			transfer(qp, region->lkey, &peer, round);
		if (!poll(&(struct pollfd){ .events = POLLIN }, 1, 1))
			continue;
		if (!fgets(line, sizeof(line), stdin))
			return 0;
		NEED(!ibv_modify_qp(qp, &(struct ibv_qp_attr){ .path_mig_state = IBV_MIG_MIGRATED },
				    IBV_QP_PATH_MIG_STATE));
	}
}
