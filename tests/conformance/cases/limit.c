/* The limits that the device reports can be reached and not passed.
 * The cases that count objects need the device to themselves. */
#include "harness/suite.h"

#include <sys/socket.h>

/* Providers map memory for each queue, and a process may have only about 65,000 mappings. */
enum {
	PER_PROCESS = 16384,
	MAX_HOLDERS = 1024,
	MAX_OBJECTS = PER_PROCESS * MAX_HOLDERS
};

struct kind {
	void *(*make)(struct side *side);
	int (*destroy)(void *object);
};

static void *make_pd(struct side *side)
{
	return ibv_alloc_pd(side->context);
}

static int destroy_pd(void *pd)
{
	return ibv_dealloc_pd(pd);
}

static void *make_cq(struct side *side)
{
	return ibv_create_cq(side->context, 1, NULL, NULL, 0);
}

static int destroy_cq(void *cq)
{
	return ibv_destroy_cq(cq);
}

static void *make_mr(struct side *side)
{
	static uint8_t memory[64];

	return ibv_reg_mr(side->pd, memory, sizeof(memory), IBV_ACCESS_LOCAL_WRITE);
}

static int destroy_mr(void *mr)
{
	return ibv_dereg_mr(mr);
}

static void *make_ah(struct side *side)
{
	struct ibv_ah_attr path = path_to_self(side->fixture);

	return ibv_create_ah(side->pd, &path);
}

static int destroy_ah(void *ah)
{
	return ibv_destroy_ah(ah);
}

static void *make_srq(struct side *side)
{
	return ibv_create_srq(side->pd, &(struct ibv_srq_init_attr){ .attr = { 1, 1, 0 } });
}

static int destroy_srq(void *srq)
{
	return ibv_destroy_srq(srq);
}

static void *make_qp(struct side *side)
{
	side_open_queues(side);
	struct ibv_qp_init_attr attr = side_qp_attr(side);

	attr.cap = (struct ibv_qp_cap){ 1, 1, 1, 1, 0 };
	return ibv_create_qp(side->pd, &attr);
}

static int destroy_qp(void *qp)
{
	return ibv_destroy_qp(qp);
}

/* Tries for a while, because a dead process's objects may be released after it is reaped. */
static void *make_patiently(const struct kind *kind, struct side *side)
{
	struct wait wait = wait_start(patience_ms);
	void *object = kind->make(side);

	while (!object && wait_again(&wait))
		object = kind->make(side);
	return check_made(HERE, "making an object within the limit", object);
}

static pid_t start_holder(struct fixture *f, const struct kind *kind, int first, int count)
{
	int sockets[2];

	CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
	pid_t pid = child_fork();
	struct peer other = { pid, sockets[pid == 0] };

	close(sockets[pid != 0]);
	if (pid == 0) {
		f->b.context = MADE(ibv_open_device(f->target.device));
		if (kind->make != make_pd)
			side_open_context(&f->b);
		for (int i = first; i < first + count; i++) {
			note("object %d", i + 1);
			make_patiently(kind, &f->b);
		}
	}
	peer_meet(&other);
	close(other.socket);
	if (pid != 0)
		return pid;
	for (;;)
		pause();
}

static void check_limit(struct fixture *f, struct kind kind, int limit)
{
	pid_t holders[MAX_HOLDERS];
	size_t count = 0;

	skip_unless(limit > 0, "the device has no such objects");
	skip_unless(limit <= MAX_OBJECTS, "the limit is too high to reach");
	for (int held = 0; held < limit - 1; held += PER_PROCESS)
		holders[count++] = start_holder(f, &kind, held, MIN(PER_PROCESS, limit - 1 - held));
	void *last = make_patiently(&kind, &f->a);

	CHECK(!kind.make(&f->a));
	CHECK(errno == ENOMEM || errno == EINVAL);
	CHECK_OK(kind.destroy(last));
	MADE(kind.make(&f->a));

	note("after the holders were killed");
	while (count > 0)
		child_kill(holders[--count]);
	for (int i = 0; i < MIN(limit - 1, 1000); i++)
		make_patiently(&kind, &f->a);
}

TEST(max_pd_can_be_reached, LARGE)
{
	CHECK_OK(ibv_dealloc_pd(f->a.pd));
	check_limit(f, (struct kind){ make_pd, destroy_pd }, f->device.max_pd);
}

TEST(max_cq_can_be_reached, LARGE)
{
	check_limit(f, (struct kind){ make_cq, destroy_cq }, f->device.max_cq);
}

TEST(max_mr_can_be_reached, LARGE)
{
	check_limit(f, (struct kind){ make_mr, destroy_mr }, f->device.max_mr);
}

TEST(max_ah_can_be_reached, LARGE)
{
	check_limit(f, (struct kind){ make_ah, destroy_ah }, f->device.max_ah);
}

TEST(max_srq_can_be_reached, LARGE)
{
	check_limit(f, (struct kind){ make_srq, destroy_srq }, f->device.max_srq);
}

TEST(max_qp_can_be_reached, LARGE)
{
	check_limit(f, (struct kind){ make_qp, destroy_qp }, f->device.max_qp);
}

TEST(deepest_queues_can_be_filled, LARGE)
{
	uint32_t depth = (uint32_t)MIN(f->device.max_qp_wr, f->device.max_cqe);

	side_open_context(&f->b);
	f->a.send_cq = f->a.recv_cq =
		MADE(ibv_create_cq(f->a.context, f->device.max_cqe, NULL, NULL, 0));
	f->b.send_cq = f->b.recv_cq =
		MADE(ibv_create_cq(f->b.context, f->device.max_cqe, NULL, NULL, 0));
	f->setup.depth = (uint32_t)f->device.max_qp_wr;
	f->setup.max_sge = 1;
	pair_connect(f);
	for (uint64_t id = 0; id < depth; id++)
		post_new(&f->a, IBV_WR_SEND, id, 8);
	for (uint64_t id = 0; id < depth; id++)
		post_recv(&f->b, id, 0, 8);
	for (uint64_t id = 0; id < depth; id++) {
		EXPECT_SEND(&f->a, id, IBV_WC_SUCCESS);
		EXPECT_RECV(&f->b, id, IBV_WC_SUCCESS);
	}
}

TEST(widest_scatter_lists_can_be_asked_for, ONCE)
{
	f->setup.max_sge = (uint32_t)f->device.max_sge;
	pair_connect(f);
	CHECK_GE(f->a.cap.max_send_sge, f->device.max_sge);
	CHECK_GE(f->a.cap.max_recv_sge, f->device.max_sge);
	EXPECT_DELIVERY(&f->a, &f->b);
}
