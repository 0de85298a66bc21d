/* Shared receive queues: sharing, the limit event, resizing and queue pairs in error. */
#include "harness/suite.h"

static void connect_with_srq(struct fixture *f, uint32_t receives)
{
	f->setup.with_srq = true;
	pair_connect(f);
	for (uint32_t id = 0; id < receives; id++)
		post_recv(&f->b, id, 0, 64);
}

static void consume(struct fixture *f, uint64_t first_id, uint32_t count)
{
	for (uint64_t id = first_id; id < first_id + count; id++) {
		post_new(&f->a, IBV_WR_SEND, id, 64);
		EXPECT_SEND(&f->a, id, IBV_WC_SUCCESS);
		EXPECT_RECV(&f->b, id, IBV_WC_SUCCESS);
	}
}

static struct ibv_srq_attr query(struct ibv_srq *srq)
{
	struct ibv_srq_attr attr;

	CHECK_OK(ibv_query_srq(srq, &attr));
	return attr;
}

static int set_limit(struct ibv_srq *srq, uint32_t limit)
{
	return ibv_modify_srq(srq, &(struct ibv_srq_attr){ .srq_limit = limit }, IBV_SRQ_LIMIT);
}

static int resize(const struct side *side, uint32_t size)
{
	skip_unless(side->fixture->device.device_cap_flags & IBV_DEVICE_SRQ_RESIZE,
		    "the device cannot resize SRQs");
	return ibv_modify_srq(side->srq, &(struct ibv_srq_attr){ .max_wr = size }, IBV_SRQ_MAX_WR);
}

TEST(queue_pairs_take_receives_in_posting_order, RC | UD)
{
	connect_with_srq(f, 6);
	struct side a = side_sibling(&f->a);
	struct side b = side_sibling(&f->b);

	sides_connect(&a, &b);
	for (uint64_t id = 0; id < 6; id++) {
		post_new(id % 2 ? &a : &f->a, IBV_WR_SEND, id, 64);
		CHECK_EQ(EXPECT_RECV(&f->b, id, IBV_WC_SUCCESS).qp_num,
			 (id % 2 ? b.qp : f->b.qp)->qp_num);
	}
	EXPECT_BYTES(f->b.buffer + f->header, &f->a, 0, 64);
}

TEST(write_with_immediate_takes_a_receive_and_reports_its_length, ONCE)
{
	connect_with_srq(f, 1);
	post_new(&f->a, IBV_WR_RDMA_WRITE_WITH_IMM, 1, 500);
	CHECK_EQ(EXPECT_RECV(&f->b, 0, IBV_WC_SUCCESS).byte_len, 500);
}

TEST(sender_waits_while_it_is_empty, ONCE)
{
	connect_with_srq(f, 0);
	post_new(&f->a, IBV_WR_SEND, 1, 64);
	EXPECT_QUIET(f->a.send_cq);
	post_recv(&f->b, 2, 0, 64);
	EXPECT_RECV(&f->b, 2, IBV_WC_SUCCESS);
	EXPECT_SEND(&f->a, 1, IBV_WC_SUCCESS);
}

/* IBA 10.2.9.3: the buffers belong to the SRQ's protection domain, not the queue pair's. */
TEST(receives_are_checked_against_its_own_pd, ONCE)
{
	f->setup.with_srq = true;
	side_open(&f->b);
	struct side b = side_sibling(&f->b);

	b.pd = MADE(ibv_alloc_pd(b.context));
	sides_connect(&f->a, &b);
	EXPECT_DELIVERY(&f->a, &b);
}

TEST(holds_as_many_receives_as_it_reports, ONCE)
{
	connect_with_srq(f, 0);
	struct ibv_srq_attr attr = query(f->b.srq);

	CHECK_GE(attr.max_wr, f->setup.depth);
	CHECK_GE(attr.max_sge, f->setup.max_sge);
	CHECK_EQ(attr.srq_limit, 0);
	for (uint32_t id = 0; id < attr.max_wr; id++)
		post_recv(&f->b, id, 0, 64);
	CHECK_EQ(try_post_recv(&f->b, 0, NULL, 0), ENOMEM);
	consume(f, 0, attr.max_wr);
}

TEST(sizes_past_the_limits_are_refused, ONCE)
{
	struct ibv_srq_init_attr deep = { .attr = { (uint32_t)f->device.max_srq_wr + 1, 1, 0 } };
	struct ibv_srq_init_attr wide = { .attr = { 1, (uint32_t)f->device.max_srq_sge + 1, 0 } };

	connect_with_srq(f, 0);
	CHECK_REFUSED(ibv_create_srq(f->a.pd, &deep), EINVAL);
	CHECK_REFUSED(ibv_create_srq(f->a.pd, &wide), EINVAL);
	CHECK_EQ(set_limit(f->b.srq, query(f->b.srq).max_wr + 1), EINVAL);
}

TEST(extended_call_creates_one_too, ONCE)
{
	skip_unless(f->device.max_srq > 0, "the device has no SRQs");
	side_open_context(&f->b);
	struct ibv_srq_init_attr_ex attr = { .attr = { 8, 1, 0 },
					     .comp_mask =
						     IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD,
					     .srq_type = IBV_SRQT_BASIC,
					     .pd = f->b.pd };

	f->b.srq = MADE(ibv_create_srq_ex(f->b.context, &attr));
	pair_connect(f);
	EXPECT_DELIVERY(&f->a, &f->b);
}

TEST(limit_event_comes_once_when_fewer_remain, ONCE)
{
	connect_with_srq(f, 8);
	CHECK_OK(set_limit(f->b.srq, 5));
	CHECK_EQ(query(f->b.srq).srq_limit, 5);
	consume(f, 0, 3);
	CHECK(!readable_within(f->b.context->async_fd, QUIET_MS));
	consume(f, 3, 1);
	CHECK(EXPECT_EVENT(&f->b, IBV_EVENT_SRQ_LIMIT_REACHED).element.srq == f->b.srq);
	CHECK_EQ(query(f->b.srq).srq_limit, 0);
	consume(f, 4, 1);
	CHECK(!readable_within(f->b.context->async_fd, QUIET_MS));

	CHECK_OK(set_limit(f->b.srq, 2));
	consume(f, 5, 2);
	EXPECT_EVENT(&f->b, IBV_EVENT_SRQ_LIMIT_REACHED);
}

TEST(growing_keeps_the_posted_receives, ONCE)
{
	f->setup.depth = 8;
	connect_with_srq(f, 8);
	consume(f, 0, 3);
	CHECK_OK(resize(&f->b, 100));
	CHECK_GE(query(f->b.srq).max_wr, 100);
	for (uint64_t id = 8; id < 103; id++)
		post_recv(&f->b, id, 0, 64);
	consume(f, 3, 100);
}

TEST(shrinking_below_the_posted_receives_is_refused, ONCE)
{
	connect_with_srq(f, 40);
	CHECK(resize(&f->b, 2) != 0);
	CHECK_EQ(resize(&f->b, (uint32_t)f->device.max_srq_wr + 1), EINVAL);
	consume(f, 0, 40);
}

TEST(qp_in_error_raises_last_wqe_reached, RC | UD)
{
	connect_with_srq(f, 2);
	CHECK_OK(qp_move(&f->b, IBV_QPS_ERR));
	CHECK(EXPECT_EVENT(&f->b, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == f->b.qp);
}

TEST(qp_that_fails_by_itself_raises_last_wqe_reached, ONCE)
{
	connect_with_srq(f, 2);
	post_new(&f->a, IBV_WR_SEND, 1, 65);
	EXPECT_RECV(&f->b, 0, IBV_WC_LOC_LEN_ERR);
	CHECK(EXPECT_EVENT(&f->b, IBV_EVENT_QP_LAST_WQE_REACHED).element.qp == f->b.qp);
}

TEST(qp_in_error_leaves_the_receives_to_the_others, ONCE)
{
	connect_with_srq(f, 2);
	struct side failed = side_sibling(&f->b);

	side_open(&failed);
	side_connect(&failed, side_address(&failed));
	CHECK_OK(qp_move(&failed, IBV_QPS_ERR));
	EXPECT_QUIET(f->b.recv_cq);
	CHECK_OK(ibv_destroy_qp(failed.qp));
	consume(f, 0, 2);
}

TEST(can_be_destroyed_with_an_unread_event, ONCE)
{
	connect_with_srq(f, 2);
	CHECK_OK(set_limit(f->b.srq, 2));
	consume(f, 0, 1);
	CHECK(readable_within(f->b.context->async_fd, patience_ms));
	CHECK_OK(ibv_destroy_qp(f->b.qp));
	CHECK_OK(ibv_destroy_srq(f->b.srq));
	CHECK(!readable_within(f->b.context->async_fd, 0));
}
