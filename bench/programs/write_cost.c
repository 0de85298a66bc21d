/* Time a small RDMA write to another process while each side holds many queue pairs and regions. */
#include "bench.h"

#include <errno.h>
#include <infiniband/verbs.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
	PORT = 1,
	GID_INDEX = 1,
	WRITE_BYTES = 8,
	BATCHES = 201,
	WRITES_PER_BATCH = 1000
};

/* The regions overlap on a few whole pages, so that the figure shows the cost of the adapter's
 * tables and not that of cache misses on the payload. */
enum {
	PAGES = 16
};

struct remote_region {
	uint64_t address;
	uint32_t rkey;
};

/* The two processes are alike, and each fills its `peer_` fields from the other. */
struct side {
	uint32_t qp_count, region_count;
	int socket;
	struct ibv_pd *pd;
	struct ibv_cq *cq;
	struct ibv_qp **qps;
	struct ibv_mr **regions;
	union ibv_gid peer_gid;
	struct remote_region *peer_regions;
};

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	require(memory, "calloc");
	return memory;
}

/* Replace a value with the other process's. */
static void swap_with_peer(const struct side *side, void *value, size_t size)
{
	require(send(side->socket, value, size, MSG_NOSIGNAL) == (ssize_t)size, "send");
	if (recv(side->socket, value, size, MSG_WAITALL) != (ssize_t)size)
		errx(EXIT_FAILURE, "the other process has gone");
}

static void meet_peer(const struct side *side)
{
	char token = 0;

	swap_with_peer(side, &token, sizeof(token));
}

static void open_adapter(struct side *side)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context;

	if (!devices || !devices[0])
		errx(EXIT_FAILURE, "there is no RDMA device; start this with \"verbfab run\"");
	context = ibv_open_device(devices[0]);
	require(context, "ibv_open_device");
	ibv_free_device_list(devices);

	side->pd = ibv_alloc_pd(context);
	require(side->pd, "ibv_alloc_pd");
	side->cq = ibv_create_cq(context, 1, NULL, NULL, 0);
	require(side->cq, "ibv_create_cq");
	require(ibv_query_gid(context, PORT, GID_INDEX, &side->peer_gid) == 0, "ibv_query_gid");
	swap_with_peer(side, &side->peer_gid, sizeof(side->peer_gid));
}

static void register_regions(struct side *side)
{
	size_t page_size = (size_t)getpagesize();
	uint8_t *pages = mmap(NULL, PAGES * page_size, PROT_READ | PROT_WRITE,
			      MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);

	require(pages != MAP_FAILED, "mmap");
	side->regions = allocate(side->region_count, sizeof(struct ibv_mr *));
	side->peer_regions = allocate(side->region_count, sizeof(*side->peer_regions));
	for (uint32_t i = 0; i < side->region_count; i++) {
		struct ibv_mr *region =
			ibv_reg_mr(side->pd, pages + i % PAGES * page_size, page_size,
				   IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE);

		require(region, "ibv_reg_mr");
		side->regions[i] = region;
		side->peer_regions[i].address = (uintptr_t)region->addr;
		side->peer_regions[i].rkey = region->rkey;
		swap_with_peer(side, &side->peer_regions[i], sizeof(side->peer_regions[i]));
	}
}

static void move_qp(struct ibv_qp *qp, struct ibv_qp_attr *attr, enum ibv_qp_state state, int mask)
{
	attr->qp_state = state;
	errno = ibv_modify_qp(qp, attr, IBV_QP_STATE | mask);
	require(errno == 0, "ibv_modify_qp");
}

static struct ibv_qp *create_connected_qp(const struct side *side)
{
	struct ibv_qp_init_attr init = {
		.send_cq = side->cq,
		.recv_cq = side->cq,
		.cap = { .max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.qp_type = IBV_QPT_RC,
		.sq_sig_all = 1,
	};
	struct ibv_qp_attr attr = {
		.port_num = PORT,
		.qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
		.path_mtu = IBV_MTU_1024,
		.ah_attr.is_global = 1,
		.ah_attr.port_num = PORT,
		.ah_attr.grh = { .dgid = side->peer_gid, .sgid_index = GID_INDEX, .hop_limit = 1 },
		.timeout = 14,
		.retry_cnt = 7,
	};
	struct ibv_qp *qp = ibv_create_qp(side->pd, &init);

	require(qp, "ibv_create_qp");
	attr.dest_qp_num = qp->qp_num;
	swap_with_peer(side, &attr.dest_qp_num, sizeof(attr.dest_qp_num));
	move_qp(qp, &attr, IBV_QPS_INIT, IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
	move_qp(qp, &attr, IBV_QPS_RTR,
		IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
			IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
	move_qp(qp, &attr, IBV_QPS_RTS,
		IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
			IBV_QP_MAX_QP_RD_ATOMIC);
	return qp;
}

static void write_and_poll(const struct side *side, uint32_t turn)
{
	uint32_t region = turn % side->region_count;
	struct ibv_sge sge = {
		.addr = (uintptr_t)side->regions[region]->addr,
		.length = WRITE_BYTES,
		.lkey = side->regions[region]->lkey,
	};
	struct ibv_send_wr request = {
		.sg_list = &sge,
		.num_sge = 1,
		.opcode = IBV_WR_RDMA_WRITE,
		.wr.rdma.remote_addr = side->peer_regions[region].address,
		.wr.rdma.rkey = side->peer_regions[region].rkey,
	};
	struct ibv_send_wr *refused;
	struct ibv_wc completion;
	int polled;

	errno = ibv_post_send(side->qps[turn % side->qp_count], &request, &refused);
	require(errno == 0, "ibv_post_send");
	do
		polled = ibv_poll_cq(side->cq, 1, &completion);
	while (polled == 0);
	require(polled == 1, "ibv_poll_cq");
	if (completion.status != IBV_WC_SUCCESS)
		errx(EXIT_FAILURE, "a write failed: %s", ibv_wc_status_str(completion.status));
}

/* A step of 0 stays on the newest region and its queue pair; a step of 1 visits them all. */
static double write_ns(const struct side *side, uint32_t step)
{
	uint32_t turn = side->region_count - 1;
	double batches[BATCHES];

	for (size_t batch = 0; batch < BATCHES; batch++) {
		double start = now_ns();

		for (int i = 0; i < WRITES_PER_BATCH; i++, turn += step)
			write_and_poll(side, turn);
		batches[batch] = (now_ns() - start) / WRITES_PER_BATCH;
	}
	return median(batches, BATCHES);
}

int main(int argc, char **argv)
{
	static struct side side;
	int sockets[2];
	pid_t target;

	if (argc != 3)
		errx(2, "usage: write_cost QUEUE_PAIRS REGIONS");
	side.qp_count = parse_number(argv[1], 1);
	side.region_count = parse_number(argv[2], 1);

	require(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0, "socketpair");
	target = fork();
	require(target >= 0, "fork");
	side.socket = sockets[target == 0];
	close(sockets[target != 0]);

	open_adapter(&side);
	register_regions(&side);
	side.qps = allocate(side.qp_count, sizeof(struct ibv_qp *));
	for (uint32_t i = 0; i < side.qp_count; i++)
		side.qps[i] = create_connected_qp(&side);
	meet_peer(&side);

	if (target != 0) {
		printf("same_ns %f\n", write_ns(&side, 0));
		printf("cycling_ns %f\n", write_ns(&side, 1));
	}
	meet_peer(&side);
	if (target != 0)
		waitpid(target, NULL, 0);
	return 0;
}
