/* A queue pair in error completes all its work, in order, as flushed (IBA 10.3.1.7). */
#include "harness/suite.h"

enum {
	QUEUED = 10
};

static void post_receives(const struct side *side)
{
	for (uint64_t id = 0; id < QUEUED; id++)
		post_recv(side, id, 0, 64);
}

static void expect_flushes(const struct side *side, struct ibv_cq *cq, uint64_t first_id)
{
	for (uint64_t id = first_id; id < QUEUED; id++)
		CHECK_EQ(expect_completion(HERE, cq, id, IBV_WC_WR_FLUSH_ERR).qp_num,
			 side->qp->qp_num);
	EXPECT_QUIET(cq);
}

TEST(posted_receives_flush_in_order, ALL_TYPES)
{
	pair_connect(f);
	post_receives(&f->b);
	CHECK_OK(qp_move(&f->b, IBV_QPS_ERR));
	expect_flushes(&f->b, f->b.recv_cq, 0);
}

TEST(receives_flush_from_init_too, ONCE)
{
	side_open(&f->b);
	qp_bring_up(&f->b, IBV_QPS_INIT);
	post_receives(&f->b);
	CHECK_OK(qp_move(&f->b, IBV_QPS_ERR));
	expect_flushes(&f->b, f->b.recv_cq, 0);
}

TEST(waiting_sends_flush_in_order_signalled_or_not, ONCE)
{
	pair_connect(f);
	for (uint64_t id = 0; id < QUEUED; id++) {
		struct request send = request_new(&f->a, IBV_WR_SEND, id, 64);

		send.wr.send_flags = id % 2 ? IBV_SEND_SIGNALED : 0;
		post(&f->a, &send);
	}
	CHECK_OK(qp_move(&f->a, IBV_QPS_ERR));
	expect_flushes(&f->a, f->a.send_cq, 0);
}

TEST(receives_posted_in_error_flush, ALL_TYPES)
{
	pair_connect(f);
	CHECK_OK(qp_move(&f->b, IBV_QPS_ERR));
	sleep_ms(QUIET_MS);
	post_receives(&f->b);
	expect_flushes(&f->b, f->b.recv_cq, 0);
}

TEST(sends_posted_in_error_flush, ALL_TYPES | BOTH_APIS)
{
	pair_connect(f);
	post_recv(&f->b, 1, 0, 64);
	CHECK_OK(qp_move(&f->a, IBV_QPS_ERR));
	for (uint64_t id = 0; id < QUEUED; id++)
		post_new(&f->a, IBV_WR_SEND, id, 64);
	expect_flushes(&f->a, f->a.send_cq, 0);
	EXPECT_UNTOUCHED(&f->b, 0, 128);
}

/* Of ten writes, each to a place of its own, the fourth has a wrong key. */
static void check_failure_in_a_batch(struct fixture *f, enum ibv_wc_status status)
{
	enum {
		FAILING = 3,
		LENGTH = 64,
		WRITTEN = FAILING * LENGTH
	};
	struct request writes[QUEUED];

	pair_connect(f);
	post_receives(&f->a);
	for (size_t i = 0; i < QUEUED; i++) {
		writes[i] = request_new(&f->a, IBV_WR_RDMA_WRITE, i, LENGTH);
		writes[i].sge[0].addr += i * LENGTH;
		writes[i].wr.wr.rdma.remote_addr += i * LENGTH;
	}
	if (status == IBV_WC_LOC_PROT_ERR)
		writes[FAILING].sge[0].lkey ^= 1;
	else
		writes[FAILING].wr.wr.rdma.rkey ^= 1;
	CHECK_OK(try_post(&f->a, writes, QUEUED));
	for (uint64_t id = 0; id < FAILING; id++)
		EXPECT_SEND(&f->a, id, IBV_WC_SUCCESS);
	EXPECT_SEND(&f->a, FAILING, status);
	expect_flushes(&f->a, f->a.send_cq, FAILING + 1);
	expect_flushes(&f->a, f->a.recv_cq, 0);
	EXPECT_BYTES(f->b.buffer, &f->a, 0, WRITTEN);
	EXPECT_UNTOUCHED(&f->b, WRITTEN, PAGE);
}

TEST(remote_failure_flushes_what_follows_it, BOTH_APIS)
{
	check_failure_in_a_batch(f, IBV_WC_REM_ACCESS_ERR);
}

TEST(local_failure_flushes_what_follows_it, BOTH_APIS)
{
	check_failure_in_a_batch(f, IBV_WC_LOC_PROT_ERR);
}

TEST(failed_receive_flushes_the_later_ones, ONCE)
{
	pair_connect(f);
	post_receives(&f->b);
	post_new(&f->a, IBV_WR_SEND, 1, 64);
	post_new(&f->a, IBV_WR_SEND, 2, 65);
	EXPECT_RECV(&f->b, 0, IBV_WC_SUCCESS);
	EXPECT_RECV(&f->b, 1, IBV_WC_LOC_LEN_ERR);
	expect_flushes(&f->b, f->b.recv_cq, 2);
}

TEST(responder_flushes_its_receives_after_an_access_error, ONCE)
{
	pair_connect(f);
	post_receives(&f->b);
	f->a.peer.rkey ^= 1;
	post_new(&f->a, IBV_WR_RDMA_WRITE, 1, 64);
	expect_flushes(&f->b, f->b.recv_cq, 0);
}
