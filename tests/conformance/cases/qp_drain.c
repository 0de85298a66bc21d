/* The states that stop only the send queue: drained (SQD) and send queue error (SQE). */
#include "harness/suite.h"

static void start_draining(const struct side *side)
{
	struct ibv_qp_attr attr = { .qp_state = IBV_QPS_SQD, .en_sqd_async_notify = 1 };
	int error = ibv_modify_qp(side->qp, &attr, IBV_QP_STATE | IBV_QP_EN_SQD_ASYNC_NOTIFY);

	CHECK_OK(unless_unsupported(error, "the device lacks SQD"));
}

static void drain(const struct side *side)
{
	start_draining(side);
	CHECK(EXPECT_EVENT(side, IBV_EVENT_SQ_DRAINED).element.qp == side->qp);
}

static void fail_a_send(const struct side *side)
{
	struct request send = request_new(side, IBV_WR_SEND, 70, 64);

	send.sge[0].lkey ^= 1;
	EXPECT_OUTCOME(side, &send, IBV_WC_LOC_PROT_ERR);
	EXPECT_STATE(side, IBV_QPS_SQE);
}

TEST(sqd_holds_sends_until_rts, ALL_TYPES)
{
	pair_connect(f);
	drain(&f->a);
	CHECK_EQ(qp_query(&f->a).qp_state, IBV_QPS_SQD);
	CHECK(!qp_query(&f->a).sq_draining);
	post_recv(&f->b, 1, 0, 64);
	post_new(&f->a, IBV_WR_SEND, 2, 64);
	EXPECT_QUIET(f->b.recv_cq);
	CHECK_OK(qp_move(&f->a, IBV_QPS_RTS));
	EXPECT_SEND(&f->a, 2, IBV_WC_SUCCESS);
	EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS);
}

TEST(sqd_still_receives, ALL_TYPES)
{
	pair_connect(f);
	drain(&f->b);
	EXPECT_DELIVERY(&f->a, &f->b);
}

TEST(sqd_raises_no_event_unless_asked, ONCE)
{
	pair_connect(f);
	CHECK_OK(unless_unsupported(qp_move(&f->a, IBV_QPS_SQD), "the device lacks SQD"));
	CHECK(!readable_within(f->a.context->async_fd, QUIET_MS));
}

TEST(sqd_finishes_the_message_in_progress_first, ONCE)
{
	pair_connect(f);
	/* The write's completion shows that the send behind it has been reached. */
	struct request requests[] = { request_new(&f->a, IBV_WR_RDMA_WRITE, 1, 8),
				      request_new(&f->a, IBV_WR_SEND, 2, 64) };

	CHECK_OK(try_post(&f->a, requests, COUNT(requests)));
	EXPECT_SEND(&f->a, 1, IBV_WC_SUCCESS);
	EXPECT_QUIET(f->a.send_cq);
	start_draining(&f->a);
	CHECK(!readable_within(f->a.context->async_fd, QUIET_MS));
	CHECK(qp_query(&f->a).sq_draining);
	post_recv(&f->b, 3, 0, 64);
	EXPECT_SEND(&f->a, 2, IBV_WC_SUCCESS);
	EXPECT_EVENT(&f->a, IBV_EVENT_SQ_DRAINED);
}

TEST(sends_held_in_sqd_flush_on_error, ONCE)
{
	pair_connect(f);
	drain(&f->a);
	post_new(&f->a, IBV_WR_RDMA_WRITE, 1, 64);
	CHECK_OK(qp_move(&f->a, IBV_QPS_ERR));
	EXPECT_SEND(&f->a, 1, IBV_WC_WR_FLUSH_ERR);
	EXPECT_UNTOUCHED(&f->b, 0, 64);
}

TEST(sqe_flushes_sends_and_still_receives, UC | UD)
{
	pair_connect(f);
	post_recv(&f->a, 1, PAGE, 64);
	fail_a_send(&f->a);
	post_new(&f->a, IBV_WR_SEND, 2, 64);
	EXPECT_SEND(&f->a, 2, IBV_WC_WR_FLUSH_ERR);
	post_new(&f->b, IBV_WR_SEND, 3, 64);
	EXPECT_RECV(&f->a, 1, IBV_WC_SUCCESS);
}

TEST(sqe_returns_to_rts_and_to_no_earlier_state, UC | UD)
{
	pair_connect(f);
	fail_a_send(&f->a);
	for (enum ibv_qp_state to = IBV_QPS_INIT; to <= IBV_QPS_SQE; to++)
		CHECK(to == IBV_QPS_RTS || qp_move(&f->a, to) == EINVAL);
	struct ibv_qp_attr attr = qp_attributes(&f->a, IBV_QPS_RTS);
	int optional = f->setup.qp_type == IBV_QPT_UD ? IBV_QP_QKEY : IBV_QP_ACCESS_FLAGS;

	CHECK_OK(ibv_modify_qp(f->a.qp, &attr, IBV_QP_STATE | IBV_QP_CUR_STATE | optional));
	EXPECT_DELIVERY(&f->a, &f->b);
}

TEST(sqe_moves_to_error_and_flushes_receives, UC | UD)
{
	pair_connect(f);
	post_recv(&f->a, 1, 0, 64);
	fail_a_send(&f->a);
	CHECK_OK(qp_move(&f->a, IBV_QPS_ERR));
	EXPECT_RECV(&f->a, 1, IBV_WC_WR_FLUSH_ERR);
}
