/* Completion queues: sizes, polling, the extended interface, resizing and overrun. */
#include "harness/suite.h"

static void connect_with_send_cq(struct fixture *f, int entries)
{
	f->a.send_cq = MADE(ibv_create_cq(f->a.context, entries, NULL, NULL, 0));
	CHECK_GE(f->a.send_cq->cqe, entries);
	f->setup.depth = 2 * (uint32_t)f->a.send_cq->cqe + 64;
	pair_connect(f);
}

/* Leaves completions in a's send CQ. The send behind them shows that the writes are done. */
static void complete_writes(struct fixture *f, uint64_t first_id, int count)
{
	struct request send = request_new(&f->a, IBV_WR_SEND, 0, 8);

	for (int i = 0; i < count; i++)
		post_new(&f->a, IBV_WR_RDMA_WRITE, first_id + (uint64_t)i, 8);
	send.wr.send_flags = 0;
	post_recv(&f->b, 0, 0, 8);
	post(&f->a, &send);
	EXPECT_RECV(&f->b, 0, IBV_WC_SUCCESS);
}

static void expect_writes(struct fixture *f, uint64_t first_id, int count)
{
	for (int i = 0; i < count; i++)
		EXPECT_SEND(&f->a, first_id + (uint64_t)i, IBV_WC_SUCCESS);
}

static int resize(struct ibv_cq *cq, int entries)
{
	return unless_unsupported(ibv_resize_cq(cq, entries), "the device cannot resize CQs");
}

TEST(sizes_and_vectors_out_of_range_are_refused, ONCE)
{
	struct ibv_context *context = f->a.context;

	CHECK_REFUSED(ibv_create_cq(context, 0, NULL, NULL, 0), EINVAL);
	CHECK_REFUSED(ibv_create_cq(context, -1, NULL, NULL, 0), EINVAL);
	CHECK_REFUSED(ibv_create_cq(context, f->device.max_cqe + 1, NULL, NULL, 0), EINVAL);
	CHECK_REFUSED(ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors), EINVAL);
	MADE(ibv_create_cq(context, 1, NULL, NULL, context->num_comp_vectors - 1));
}

TEST(holds_as_many_completions_as_it_reports, ONCE)
{
	connect_with_send_cq(f, 5);
	for (int round = 0; round < 3; round++) {
		complete_writes(f, 0, f->a.send_cq->cqe);
		expect_writes(f, 0, f->a.send_cq->cqe);
	}
	CHECK(!readable_within(f->a.context->async_fd, 0));
}

TEST(poll_returns_no_more_than_asked_for, ONCE)
{
	struct wait wait = wait_start(patience_ms);
	struct ibv_wc wcs[3];

	pair_connect(f);
	CHECK_EQ(ibv_poll_cq(f->a.send_cq, COUNT(wcs), wcs), 0);
	complete_writes(f, 0, 10);
	for (int seen = 0; seen < 10;) {
		int count = ibv_poll_cq(f->a.send_cq, COUNT(wcs), wcs);

		CHECK(count >= 0 && count <= 3 && wait_again(&wait));
		for (int i = 0; i < count; i++)
			CHECK_EQ(wcs[i].wr_id, seen++);
	}
}

TEST(one_cq_can_serve_both_queues_of_both_ends, ALL_TYPES)
{
	side_open_queues(&f->a);
	f->a.recv_cq = f->a.send_cq;
	side_open(&f->a);
	struct side other = side_sibling(&f->a);

	sides_connect(&f->a, &other);
	post_recv(&other, other.qp->qp_num, PAGE, 64);
	post_new(&f->a, IBV_WR_SEND, f->a.qp->qp_num, 64);
	struct ibv_wc first = next_completion(HERE, f->a.send_cq);
	struct ibv_wc second = next_completion(HERE, f->a.send_cq);

	CHECK(first.status == IBV_WC_SUCCESS && second.status == IBV_WC_SUCCESS);
	CHECK(first.wr_id == first.qp_num && second.wr_id == second.qp_num);
	CHECK(first.qp_num != second.qp_num);
}

static void start_poll(struct ibv_cq_ex *cq)
{
	struct wait wait = wait_start(patience_ms);
	struct ibv_poll_cq_attr attr = { 0 };

	while (ibv_start_poll(cq, &attr) != 0)
		CHECK(wait_again(&wait));
}

TEST(extended_cq_gives_each_field, RC | UD)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = 8,
					    .wc_flags = IBV_WC_EX_WITH_BYTE_LEN |
							IBV_WC_EX_WITH_IMM | IBV_WC_EX_WITH_QP_NUM |
							IBV_WC_EX_WITH_SRC_QP };

	side_open_context(&f->b);
	struct ibv_cq_ex *cq = ibv_create_cq_ex(f->b.context, &attr);

	skip_unless(cq || errno != EOPNOTSUPP, "the provider has no extended CQs");
	f->b.recv_cq = ibv_cq_ex_to_cq(MADE(cq));
	pair_connect(f);
	CHECK_EQ(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }), ENOENT);
	post_recv(&f->b, 1, 0, 64);
	post_recv(&f->b, 2, 0, 64);
	post_new(&f->a, IBV_WR_SEND_WITH_IMM, 3, 50);
	start_poll(cq);
	CHECK_EQ(cq->wr_id, 1);
	CHECK_EQ(cq->status, IBV_WC_SUCCESS);
	CHECK_EQ(ibv_wc_read_opcode(cq), IBV_WC_RECV);
	CHECK_EQ(ibv_wc_read_byte_len(cq), f->header + 50);
	CHECK(ibv_wc_read_wc_flags(cq) & IBV_WC_WITH_IMM);
	CHECK_EQ(be32toh(ibv_wc_read_imm_data(cq)), IMMEDIATE);
	CHECK_EQ(ibv_wc_read_qp_num(cq), f->b.qp->qp_num);
	CHECK(f->setup.qp_type != IBV_QPT_UD || ibv_wc_read_src_qp(cq) == f->a.qp->qp_num);
	ibv_end_poll(cq);

	CHECK_OK(qp_move(&f->b, IBV_QPS_ERR));
	start_poll(cq);
	CHECK_EQ(cq->wr_id, 2);
	CHECK_EQ(cq->status, IBV_WC_WR_FLUSH_ERR);
	ibv_end_poll(cq);
}

TEST(growing_keeps_the_completions, ONCE)
{
	connect_with_send_cq(f, 6);
	/* Move on first, so that the kept entries wrap around the end of a ring. */
	complete_writes(f, 0, 5);
	expect_writes(f, 0, 5);
	complete_writes(f, 0, 6);
	CHECK_OK(resize(f->a.send_cq, 50));
	CHECK_GE(f->a.send_cq->cqe, 50);
	complete_writes(f, 6, 44);
	expect_writes(f, 0, 50);
}

TEST(receive_cq_can_be_resized_between_messages, ONCE)
{
	const int sizes[] = { 1000, 2, 300, 1 };

	pair_connect(f);
	EXPECT_DELIVERY(&f->a, &f->b);
	for (size_t i = 0; i < COUNT(sizes); i++) {
		CHECK_OK(resize(f->b.recv_cq, sizes[i]));
		CHECK_GE(f->b.recv_cq->cqe, sizes[i]);
		EXPECT_DELIVERY(&f->a, &f->b);
	}
}

TEST(impossible_resize_is_refused_and_loses_nothing, ONCE)
{
	connect_with_send_cq(f, 40);
	complete_writes(f, 0, 40);
	sleep_ms(QUIET_MS);
	CHECK_EQ(resize(f->a.send_cq, 2), EINVAL);
	CHECK_EQ(resize(f->a.send_cq, f->device.max_cqe + 1), EINVAL);
	expect_writes(f, 0, 40);
}

static void overrun(struct fixture *f)
{
	connect_with_send_cq(f, 4);
	for (int i = 0; i < 2 * f->a.send_cq->cqe + 2; i++)
		post_new(&f->a, IBV_WR_RDMA_WRITE, 1, 8);
}

TEST(overrun_raises_a_cq_error, ONCE)
{
	overrun(f);
	CHECK(EXPECT_EVENT(&f->a, IBV_EVENT_CQ_ERR).element.cq == f->a.send_cq);
}

/* IBA C11-37 and C11-38. */
TEST(overrun_is_fatal_to_the_qp, ONCE)
{
	overrun(f);
	CHECK(EXPECT_EVENT(&f->a, IBV_EVENT_QP_FATAL).element.qp == f->a.qp);
	EXPECT_STATE(&f->a, IBV_QPS_ERR);
}

TEST(overrun_cq_can_be_destroyed_with_its_event_unread, ONCE)
{
	overrun(f);
	CHECK(readable_within(f->a.context->async_fd, patience_ms));
	CHECK_OK(ibv_destroy_qp(f->a.qp));
	CHECK_OK(ibv_destroy_cq(f->a.send_cq));
	CHECK(!readable_within(f->a.context->async_fd, 0));
}

static struct ibv_cq_ex *extended_send_cq(struct fixture *f, uint32_t entries)
{
	struct ibv_cq_init_attr_ex attr = { .cqe = entries };
	struct ibv_cq_ex *cq = ibv_create_cq_ex(f->a.context, &attr);

	skip_unless(cq || errno != EOPNOTSUPP, "the provider has no extended CQs");
	f->a.send_cq = ibv_cq_ex_to_cq(MADE(cq));
	pair_connect(f);
	return cq;
}

/* Takes batches of at most `most` completions, whose ids count up from `next`, until `end`. */
static void take_batches(struct ibv_cq_ex *cq, uint64_t next, uint64_t end, int most)
{
	while (next < end) {
		int left = most;

		start_poll(cq);
		do {
			CHECK_EQ(cq->status, IBV_WC_SUCCESS);
			CHECK_EQ(cq->wr_id, next++);
		} while (--left && ibv_next_poll(cq) == 0);
		ibv_end_poll(cq);
	}
	CHECK_EQ(next, end);
	CHECK_EQ(ibv_start_poll(cq, &(struct ibv_poll_cq_attr){ 0 }), ENOENT);
}

TEST(next_poll_gives_each_completion_once, ONCE)
{
	struct ibv_cq_ex *cq = extended_send_cq(f, 7);
	uint64_t id = 0;

	for (int round = 0; round < 40; round++) {
		const uint64_t first = id;

		for (int i = 0; i <= round % 7; i++)
			post_new(&f->a, IBV_WR_RDMA_WRITE, id++, 8);
		take_batches(cq, first, id, round % 3 ? 100 : 2);
		const int resized = round == 20 ? ibv_resize_cq(f->a.send_cq, 20) : 0;

		CHECK(resized == 0 || resized == EOPNOTSUPP);
	}
}

TEST(next_poll_may_be_repeated_until_more_comes, ONCE)
{
	struct ibv_cq_ex *cq = extended_send_cq(f, 8);
	struct wait wait = wait_start(patience_ms);

	post_new(&f->a, IBV_WR_RDMA_WRITE, 1, 8);
	start_poll(cq);
	CHECK_EQ(ibv_next_poll(cq), ENOENT);
	CHECK_EQ(ibv_next_poll(cq), ENOENT);
	post_new(&f->a, IBV_WR_RDMA_WRITE, 2, 8);
	while (ibv_next_poll(cq))
		CHECK(wait_again(&wait));
	CHECK_EQ(cq->wr_id, 2);
	ibv_end_poll(cq);
	EXPECT_QUIET(f->a.send_cq);
}
