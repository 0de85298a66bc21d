/* Registers memory for shared_pages, has a peer write to it, and tells which way that went. */
#pragma once

#include "cases.h"

#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <sched.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE ((size_t)256 << 10) /* four pages at least, on any machine */
#define QUARTER (SIZE / 4)
#define CAP ((size_t)1 << 30)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define WRITABLE (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

#define CHECK(condition) check(condition, #condition, __LINE__)

static struct ibv_pd *pd;

static inline void check(bool holds, const char *text, int line)
{
	if (holds)
		return;
	(void)fprintf(stderr, "line %d: %s (errno: %s)\n", line, text, strerror(errno));
	_exit(1);
}

static inline void open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	CHECK(devices && devices[0]);

	struct ibv_context *context = ibv_open_device(devices[0]);

	CHECK(context && (pd = ibv_alloc_pd(context)));
	ibv_free_device_list(devices);
}

static inline char *map(void *at, size_t length, int flags, int fd)
{
	char *memory = mmap(at, length, READ_WRITE, flags, fd, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static inline char *filled(char byte)
{
	return memset(map(NULL, SIZE, ANONYMOUS, -1), byte, SIZE);
}

static inline bool holds(const char *memory, size_t length, char byte)
{
	return memory[0] == byte && !memcmp(memory, memory + 1, length - 1);
}

static inline struct ibv_mr *enrol(void *memory, size_t length)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, memory, length, WRITABLE);

	CHECK(mr);
	return mr;
}

static inline void release(struct ibv_mr *mr)
{
	CHECK(!ibv_dereg_mr(mr));
}

/* Whether a page file is mapped shared at `address`, or for NULL anywhere. */
static inline bool shared(const void *address)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	bool found = false;
	char line[512];

	CHECK(maps);
	while (!found && fgets(line, sizeof(line), maps)) {
		char *rest;
		const uintptr_t start = strtoul(line, &rest, 16);
		const uintptr_t end = strtoul(rest + 1, &rest, 16);

		found = rest[4] == 's' && strstr(rest, "verbfab-pages") &&
			(!address || (start <= (uintptr_t)address && (uintptr_t)address < end));
	}
	CHECK(!fclose(maps));
	return found;
}

static inline int exit_status_of(pid_t child)
{
	int status;

	CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
	return WEXITSTATUS(status);
}

static inline void meet(int line)
{
	char token = 0;

	CHECK(write(line, &token, 1) == 1 && read(line, &token, 1) == 1);
}

/* Connects to the process at the other end of `line`, which uses the same port. */
static inline struct ibv_qp *connect_over(int line)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr shape = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = cq ? ibv_create_qp(pd, &shape) : NULL;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.path_mtu = IBV_MTU_1024,
		.qp_access_flags = WRITABLE,
		.port_num = 1,
		.ah_attr = { .grh.hop_limit = 1, .is_global = 1, .port_num = 1 },
	};
	struct ibv_port_attr port;

	CHECK(qp && !ibv_query_port(pd->context, 1, &port));
	CHECK(!ibv_query_gid(pd->context, 1, 0, &attr.ah_attr.grh.dgid));
	attr.ah_attr.dlid = port.lid;
	CHECK(write(line, &qp->qp_num, 4) == 4 && read(line, &attr.dest_qp_num, 4) == 4);
	CHECK(!ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	CHECK(!ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				     IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				     IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	CHECK(!ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				     IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
	meet(line);
	return qp;
}

/* The source is shared memory, which never moves, so any page file here is the target's. */
static inline bool write_as_peer(int line, struct ibv_mr target, char byte)
{
	open_device();

	char *source = map(NULL, target.length, MAP_SHARED | MAP_ANONYMOUS, -1);
	struct ibv_sge sge = { (uintptr_t)memset(source, byte, target.length),
			       (uint32_t)target.length, enrol(source, target.length)->lkey };
	struct ibv_send_wr request = { .sg_list = &sge,
				       .num_sge = 1,
				       .opcode = IBV_WR_RDMA_WRITE,
				       .send_flags = IBV_SEND_SIGNALED,
				       .wr.rdma = { (uintptr_t)target.addr, target.rkey } };
	struct ibv_qp *qp = connect_over(line);
	struct ibv_send_wr *bad;
	struct ibv_wc completion;
	int count;

	CHECK(!ibv_post_send(qp, &request, &bad));
	while (!(count = ibv_poll_cq(qp->send_cq, 1, &completion)))
		sched_yield();
	CHECK(count == 1 && completion.status == IBV_WC_SUCCESS);
	return shared(NULL);
}

enum way {
	DEFAULT_WAY = 10, /* as an exit status */
	MAPPED_WAY
};

/* Another process fills the region with an RDMA write. */
static inline enum way peer_writes(const struct ibv_mr *mr, char byte)
{
	int line[2];

	CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, line));

	const pid_t child = fork();

	if (!child)
		_exit(write_as_peer(line[1], *mr, byte) ? MAPPED_WAY : DEFAULT_WAY);
	close(line[1]);
	connect_over(line[0]);

	const int way = exit_status_of(child);

	close(line[0]);
	CHECK(way >= DEFAULT_WAY);
	return (enum way)way;
}

static inline void expect_reached(const struct ibv_mr *mr, enum way way)
{
	static char byte = 'A';

	CHECK(peer_writes(mr, ++byte) == way);
	CHECK(holds(mr->addr, mr->length, byte));
}

/* Runs the case of that name on an open device, or lists them all for NULL. */
static inline int run_or_list(const struct test_case *cases, const char *name)
{
	for (; cases->name; cases++) {
		if (!name) {
			puts(cases->name);
		} else if (!strcmp(name, cases->name)) {
			open_device();
			cases->run();
			return 0;
		}
	}
	return name ? 2 : 0;
}
