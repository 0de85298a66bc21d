/* Receiver-not-ready and transport retries. Only lower bounds on time are checked. */
#include "harness/suite.h"

enum {
	RNR_TIMER_10_MS = 20,
	RNR_TIMER_10_MS_NS = 10240000,
	RNR_TIMER_82_MS = 26,
	RNR_TIMER_82_MS_NS = 81920000,
	TIMEOUT_4_MS = 10,
	TIMEOUT_4_MS_NS = 4096 << TIMEOUT_4_MS,
};

TEST(send_waits_for_a_late_receive_and_arrives_once, BOTH_APIS)
{
	f->setup.min_rnr_timer = 1;
	pair_connect(f);
	post_new(&f->a, IBV_WR_SEND, 1, 3 * PAGE);
	EXPECT_QUIET(f->a.send_cq);
	post_recv(&f->b, 2, 0, 3 * PAGE);
	post_recv(&f->b, 3, 0, 3 * PAGE);
	EXPECT_RECV(&f->b, 2, IBV_WC_SUCCESS);
	EXPECT_SEND(&f->a, 1, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->b.buffer, &f->a, 0, 3UL * PAGE);
	EXPECT_QUIET(f->b.recv_cq);
}

TEST(write_with_immediate_waits_for_a_late_receive, ONCE)
{
	pair_connect(f);
	post_new(&f->a, IBV_WR_RDMA_WRITE_WITH_IMM, 1, 3 * PAGE);
	EXPECT_QUIET(f->a.send_cq);
	post_recv(&f->b, 2, 0, 0);
	CHECK_EQ(EXPECT_RECV(&f->b, 2, IBV_WC_SUCCESS).byte_len, 3 * PAGE);
	EXPECT_BYTES(f->b.buffer, &f->a, 0, 3UL * PAGE);
}

TEST(first_rnr_is_final_without_retries, ONCE)
{
	f->setup.rnr_retry = 0;
	pair_connect(f);
	post_new(&f->a, IBV_WR_SEND, 1, 64);
	EXPECT_SEND(&f->a, 1, IBV_WC_RNR_RETRY_EXC_ERR);
	EXPECT_STATE(&f->a, IBV_QPS_ERR);
	CHECK_EQ(qp_query(&f->b).qp_state, IBV_QPS_RTS);
}

TEST(rnr_retries_are_spaced_by_the_responders_timer, ONCE)
{
	struct ibv_qp_attr slow = { .min_rnr_timer = RNR_TIMER_10_MS };

	f->setup.rnr_retry = 3;
	f->setup.min_rnr_timer = 1;
	pair_connect(f);
	CHECK_OK(ibv_modify_qp(f->b.qp, &slow, IBV_QP_MIN_RNR_TIMER));
	int64_t start_ns = now_ns();

	post_new(&f->a, IBV_WR_SEND, 1, 64);
	EXPECT_SEND(&f->a, 1, IBV_WC_RNR_RETRY_EXC_ERR);
	CHECK_GE(now_ns() - start_ns, 3 * RNR_TIMER_10_MS_NS);
}

TEST(nothing_is_resent_before_the_rnr_timer, ONCE)
{
	f->setup.min_rnr_timer = RNR_TIMER_82_MS;
	pair_connect(f);
	struct request requests[] = { request_new(&f->a, IBV_WR_RDMA_WRITE, 1, 8),
				      request_new(&f->a, IBV_WR_SEND, 2, 64) };
	int64_t start_ns = now_ns();

	/* The write's completion shows that the send behind it is being tried. */
	CHECK_OK(try_post(&f->a, requests, COUNT(requests)));
	EXPECT_SEND(&f->a, 1, IBV_WC_SUCCESS);
	sleep_ms(2 * QUIET_MS);
	post_recv(&f->b, 3, 0, 64);
	/* Another doorbell must not cut the wait short. */
	post_new(&f->a, IBV_WR_RDMA_WRITE, 4, 8);
	EXPECT_RECV(&f->b, 3, IBV_WC_SUCCESS);
	CHECK_GE(now_ns() - start_ns, RNR_TIMER_82_MS_NS);
}

TEST(rnr_count_starts_afresh_for_each_message, ONCE)
{
	f->setup.rnr_retry = 2;
	f->setup.min_rnr_timer = RNR_TIMER_82_MS;
	pair_connect(f);
	for (uint64_t id = 0; id < 3; id++) {
		post_new(&f->a, IBV_WR_SEND, id, 64);
		sleep_ms(2);
		post_recv(&f->b, id, 0, 64);
		EXPECT_SEND(&f->a, id, IBV_WC_SUCCESS);
	}
}

static void connect_impatiently(struct fixture *f)
{
	f->setup.timeout = TIMEOUT_4_MS;
	f->setup.retry_count = 3;
	pair_connect(f);
}

static void check_retries_run_out(struct fixture *f, enum ibv_wr_opcode opcode)
{
	struct request requests[] = { request_new(&f->a, opcode, 1, 64),
				      request_new(&f->a, opcode, 2, 64) };
	int64_t start_ns = now_ns();

	CHECK_OK(try_post(&f->a, requests, COUNT(requests)));
	EXPECT_SEND(&f->a, 1, IBV_WC_RETRY_EXC_ERR);
	CHECK_GE(now_ns() - start_ns, (f->setup.retry_count + 1) * TIMEOUT_4_MS_NS);
	EXPECT_SEND(&f->a, 2, IBV_WC_WR_FLUSH_ERR);
	EXPECT_STATE(&f->a, IBV_QPS_ERR);
	EXPECT_UNTOUCHED(&f->b, 0, 64);
}

TEST(retries_run_out_when_the_peer_is_destroyed, ONCE)
{
	connect_impatiently(f);
	CHECK_OK(ibv_destroy_qp(f->b.qp));
	check_retries_run_out(f, IBV_WR_SEND);
}

TEST(retries_run_out_when_the_peer_is_in_error, ONCE)
{
	connect_impatiently(f);
	CHECK_OK(qp_move(&f->b, IBV_QPS_ERR));
	check_retries_run_out(f, IBV_WR_RDMA_WRITE);
}

TEST(retries_run_out_when_the_peer_is_reset, ONCE)
{
	connect_impatiently(f);
	CHECK_OK(qp_move(&f->b, IBV_QPS_RESET));
	check_retries_run_out(f, IBV_WR_RDMA_READ);
}

TEST(retries_run_out_when_the_peer_expects_an_earlier_psn, ONCE)
{
	connect_impatiently(f);
	CHECK_OK(qp_move(&f->b, IBV_QPS_RESET));
	f->setup.psn -= 100;
	side_connect(&f->b, f->b.peer);
	post_new(&f->a, IBV_WR_RDMA_WRITE, 1, 64);
	EXPECT_SEND(&f->a, 1, IBV_WC_RETRY_EXC_ERR);
	EXPECT_UNTOUCHED(&f->b, 0, 64);
}

TEST(timeout_zero_waits_for_ever, ONCE)
{
	f->setup.timeout = 0;
	f->setup.retry_count = 0;
	pair_connect(f);
	CHECK_OK(ibv_destroy_qp(f->b.qp));
	post_new(&f->a, IBV_WR_SEND, 1, 64);
	EXPECT_QUIET(f->a.send_cq);
	CHECK_OK(qp_move(&f->a, IBV_QPS_ERR));
	EXPECT_SEND(&f->a, 1, IBV_WC_WR_FLUSH_ERR);
}

TEST(retry_reaches_a_peer_that_becomes_ready_late, ONCE)
{
	f->setup.timeout = 15; /* 134 ms, so the peer has a second */
	side_open(&f->a);
	side_open(&f->b);
	side_connect(&f->a, side_address(&f->b));
	post_new(&f->a, IBV_WR_RDMA_WRITE, 1, 64);
	EXPECT_QUIET(f->a.send_cq);
	side_connect(&f->b, side_address(&f->a));
	EXPECT_SEND(&f->a, 1, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->b.buffer, &f->a, 0, 64);
}
