/* Memory windows of types 1 and 2: binding, reach and invalidation. b owns them. */
#include "harness/suite.h"

enum {
	START = 1024,
	LENGTH = 512,
	READ_WRITE = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE
};

static struct ibv_mw *window_new(struct fixture *f, enum ibv_mw_type type)
{
	need_windows(f, type);
	pair_connect(f);
	return MADE(ibv_alloc_mw(f->b.pd, type));
}

static struct ibv_mw_bind_info span(const struct fixture *f, size_t offset, unsigned access)
{
	return (struct ibv_mw_bind_info){ f->b.mr, (uintptr_t)f->b.buffer + offset, LENGTH,
					  access };
}

static struct ibv_wc try_bind(struct fixture *f, struct ibv_mw *mw, struct ibv_mw_bind_info info)
{
	struct ibv_mw_bind type_1 = { 50, IBV_SEND_SIGNALED, info };
	struct request type_2 = request_new(&f->b, IBV_WR_BIND_MW, 50, 0);

	if (mw->type == IBV_MW_TYPE_1) {
		CHECK_OK(ibv_bind_mw(f->b.qp, mw, &type_1));
	} else {
		type_2.wr.bind_mw.mw = mw;
		type_2.wr.bind_mw.rkey = ibv_inc_rkey(mw->rkey);
		type_2.wr.bind_mw.bind_info = info;
		post(&f->b, &type_2);
		mw->rkey = type_2.wr.bind_mw.rkey;
	}
	return next_completion(HERE, f->b.send_cq);
}

static uint32_t bind_window(struct fixture *f, struct ibv_mw *mw, struct ibv_mw_bind_info info)
{
	struct ibv_wc wc = try_bind(f, mw, info);

	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	CHECK_EQ(wc.opcode, IBV_WC_BIND_MW);
	return mw->rkey;
}

static struct ibv_mw *window_bound(struct fixture *f, enum ibv_mw_type type)
{
	struct ibv_mw *mw = window_new(f, type);

	bind_window(f, mw, span(f, START, READ_WRITE));
	return mw;
}

/* The status of a write as long as the window, at `offset` in b's buffer. */
static enum ibv_wc_status write_through(const struct side *side, uint32_t rkey, size_t offset)
{
	struct request write = request_new(side, IBV_WR_RDMA_WRITE, 1, LENGTH);

	request_aim(&write, side->peer.buffer + offset, rkey);
	post(side, &write);
	return next_completion(HERE, side->send_cq).status;
}

static void check_window_is_written(struct fixture *f, enum ibv_mw_type type)
{
	CHECK_EQ(write_through(&f->a, window_bound(f, type)->rkey, START), IBV_WC_SUCCESS);
	EXPECT_DELIVERY(&f->a, &f->b);
	EXPECT_BYTES(f->b.buffer + START, &f->a, 0, LENGTH);
	EXPECT_UNTOUCHED(&f->b, 0, START);
}

static struct ibv_wc invalidate(const struct side *side, enum ibv_wr_opcode opcode, uint32_t rkey)
{
	struct request request = request_new(side, opcode, 60, opcode == IBV_WR_LOCAL_INV ? 0 : 32);

	request.wr.invalidate_rkey = rkey;
	post(side, &request);
	return next_completion(HERE, side->send_cq);
}

TEST(type_1_window_is_written_through, CONNECTED)
{
	check_window_is_written(f, IBV_MW_TYPE_1);
}

TEST(type_2_window_is_written_through, CONNECTED | BOTH_APIS)
{
	check_window_is_written(f, IBV_MW_TYPE_2);
}

TEST(window_grants_access_that_its_region_lacks, ONCE)
{
	f->setup.mr_access = IBV_ACCESS_LOCAL_WRITE;
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_1);
	struct request read = request_new(&f->a, IBV_WR_RDMA_READ, 1, LENGTH);

	request_aim(&read, f->a.peer.buffer + START, mw->rkey);
	EXPECT_OUTCOME(&f->a, &read, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->a.buffer, &f->b, START, LENGTH);
}

TEST(window_withholds_access_that_its_region_has, ONCE)
{
	struct ibv_mw *mw = window_new(f, IBV_MW_TYPE_1);
	uint32_t rkey = bind_window(f, mw, span(f, START, IBV_ACCESS_REMOTE_READ));

	CHECK_EQ(write_through(&f->a, rkey, START), IBV_WC_REM_ACCESS_ERR);
}

TEST(window_ends_where_it_was_bound_to, ONCE)
{
	CHECK_EQ(write_through(&f->a, window_bound(f, IBV_MW_TYPE_1)->rkey, START + 1),
		 IBV_WC_REM_ACCESS_ERR);
}

TEST(window_starts_where_it_was_bound_to, ONCE)
{
	CHECK_EQ(write_through(&f->a, window_bound(f, IBV_MW_TYPE_2)->rkey, START - 1),
		 IBV_WC_REM_ACCESS_ERR);
}

TEST(unbound_window_reaches_nothing, ONCE)
{
	CHECK_EQ(write_through(&f->a, window_new(f, IBV_MW_TYPE_1)->rkey, 0),
		 IBV_WC_REM_ACCESS_ERR);
}

TEST(deallocated_window_reaches_nothing, ONCE)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_2);
	uint32_t rkey = mw->rkey;

	CHECK_OK(ibv_dealloc_mw(mw));
	CHECK_EQ(write_through(&f->a, rkey, START), IBV_WC_REM_ACCESS_ERR);
}

TEST(window_key_is_not_a_local_key, ONCE)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_1);
	struct request write = request_new(&f->b, IBV_WR_RDMA_WRITE, 1, 8);

	write.sge[0].addr += START;
	write.sge[0].lkey = mw->rkey;
	EXPECT_OUTCOME(&f->b, &write, IBV_WC_LOC_PROT_ERR);
}

TEST(rebinding_type_1_makes_the_old_key_stale, ONCE)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_1);
	uint32_t old = mw->rkey;

	CHECK_EQ(write_through(&f->a, bind_window(f, mw, span(f, PAGE, READ_WRITE)), PAGE),
		 IBV_WC_SUCCESS);
	CHECK_EQ(write_through(&f->a, old, PAGE), IBV_WC_REM_ACCESS_ERR);
}

TEST(binding_type_1_to_nothing_unbinds_it, ONCE)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_1);
	struct ibv_mw_bind_info nothing = span(f, START, READ_WRITE);

	nothing.length = 0;
	CHECK_EQ(write_through(&f->a, bind_window(f, mw, nothing), START), IBV_WC_REM_ACCESS_ERR);
	CHECK_OK(ibv_dereg_mr(f->b.mr));
}

TEST(unbinding_type_1_needs_no_region, ONCE)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_1);
	const uint32_t old = mw->rkey;

	bind_window(f, mw, (struct ibv_mw_bind_info){ 0 });
	CHECK_EQ(write_through(&f->a, old, START), IBV_WC_REM_ACCESS_ERR);
	CHECK_OK(ibv_dereg_mr(f->b.mr));
}

TEST(type_1_window_serves_every_qp_of_its_pd, ONCE)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_1);
	struct side a = side_sibling(&f->a);
	struct side b = side_sibling(&f->b);

	sides_connect(&a, &b);
	CHECK_EQ(write_through(&a, mw->rkey, START), IBV_WC_SUCCESS);
}

TEST(type_2_window_serves_only_the_qp_that_bound_it, ONCE)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_2);
	struct side a = side_sibling(&f->a);
	struct side b = side_sibling(&f->b);

	sides_connect(&a, &b);
	CHECK_EQ(write_through(&a, mw->rkey, START), IBV_WC_REM_ACCESS_ERR);
}

TEST(other_qp_cannot_invalidate_a_type_2_window_locally, ONCE)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_2);
	struct side a = side_sibling(&f->a);
	struct side b = side_sibling(&f->b);

	sides_connect(&a, &b);
	CHECK(invalidate(&b, IBV_WR_LOCAL_INV, mw->rkey).status != IBV_WC_SUCCESS);
	CHECK_EQ(write_through(&f->a, mw->rkey, START), IBV_WC_SUCCESS);
}

TEST(other_qp_cannot_invalidate_a_type_2_window_remotely, ONCE)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_2);
	struct side a = side_sibling(&f->a);
	struct side b = side_sibling(&f->b);

	sides_connect(&a, &b);
	post_recv(&b, 1, 0, 32);
	invalidate(&a, IBV_WR_SEND_WITH_INV, mw->rkey);
	CHECK(next_completion(HERE, b.recv_cq).status != IBV_WC_SUCCESS);
	CHECK_EQ(write_through(&f->a, mw->rkey, START), IBV_WC_SUCCESS);
}

TEST(other_qp_does_not_inherit_a_type_2_window_with_the_number, ONCE)
{
	skip_unless(f->device.device_cap_flags & IBV_DEVICE_MEM_WINDOW_TYPE_2B,
		    "a queue pair with a window of type 2A cannot be destroyed");
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_2);
	const uint32_t number = f->b.qp->qp_num;
	struct side a = side_sibling(&f->a);

	for (int tries = 0; tries == 0 || (f->b.qp->qp_num != number && tries < 1024); tries++) {
		CHECK_OK(ibv_destroy_qp(f->b.qp));
		f->b.qp = NULL;
		side_open(&f->b);
	}
	sides_connect(&a, &f->b);
	CHECK_EQ(write_through(&a, mw->rkey, START), IBV_WC_REM_ACCESS_ERR);
	CHECK_OK(ibv_dealloc_mw(mw));
	CHECK_OK(ibv_dereg_mr(f->b.mr));
}

TEST(zero_based_window_is_addressed_by_offset, ONCE)
{
	struct ibv_mw *mw = window_new(f, IBV_MW_TYPE_2);
	struct request read = request_new(&f->a, IBV_WR_RDMA_READ, 1, 64);

	request_aim(&read, 16,
		    bind_window(f, mw, span(f, START, READ_WRITE | IBV_ACCESS_ZERO_BASED)));
	EXPECT_OUTCOME(&f->a, &read, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->a.buffer, &f->b, START + 16, 64);
}

TEST(local_invalidate_frees_a_type_2_window_for_another_bind, BOTH_APIS)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_2);
	struct ibv_wc wc = invalidate(&f->b, IBV_WR_LOCAL_INV, mw->rkey);

	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	CHECK_EQ(wc.opcode, IBV_WC_LOCAL_INV);
	CHECK_EQ(write_through(&f->a, bind_window(f, mw, span(f, PAGE, READ_WRITE)), PAGE),
		 IBV_WC_SUCCESS);
}

TEST(local_invalidate_revokes_the_key, ONCE)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_2);

	CHECK_EQ(write_through(&f->a, mw->rkey, START), IBV_WC_SUCCESS);
	CHECK_EQ(invalidate(&f->b, IBV_WR_LOCAL_INV, mw->rkey).status, IBV_WC_SUCCESS);
	CHECK_EQ(write_through(&f->a, mw->rkey, START), IBV_WC_REM_ACCESS_ERR);
}

TEST(send_with_invalidate_revokes_the_key_and_reports_it, BOTH_APIS)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_2);

	post_recv(&f->b, 1, 0, 32);
	struct ibv_wc sent = invalidate(&f->a, IBV_WR_SEND_WITH_INV, mw->rkey);
	struct ibv_wc received = EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS);

	CHECK_EQ(sent.status, IBV_WC_SUCCESS);
	CHECK_EQ(sent.opcode, IBV_WC_SEND);
	CHECK_EQ(received.wc_flags & (IBV_WC_WITH_INV | IBV_WC_WITH_IMM), IBV_WC_WITH_INV);
	CHECK_EQ(received.invalidated_rkey, mw->rkey);
	EXPECT_BYTES(f->b.buffer, &f->a, 0, 32);
	CHECK_EQ(write_through(&f->a, mw->rkey, START), IBV_WC_REM_ACCESS_ERR);
}

TEST(type_1_window_cannot_be_invalidated, ONCE)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_1);

	CHECK(invalidate(&f->b, IBV_WR_LOCAL_INV, mw->rkey).status != IBV_WC_SUCCESS);
	EXPECT_STATE(&f->b, IBV_QPS_ERR);
}

TEST(send_that_invalidates_an_unknown_key_fails_the_responder, ONCE)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_2);
	struct request send = request_new(&f->a, IBV_WR_SEND_WITH_INV, 2, 32);

	send.wr.invalidate_rkey = ibv_inc_rkey(mw->rkey);
	post_recv(&f->b, 1, 0, 32);
	post(&f->a, &send);
	CHECK(next_completion(HERE, f->b.recv_cq).status != IBV_WC_SUCCESS);
	EXPECT_STATE(&f->b, IBV_QPS_ERR);
}

TEST(bound_type_2_window_cannot_be_bound_again, ONCE)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_2);

	CHECK_EQ(try_bind(f, mw, span(f, PAGE, READ_WRITE)).status, IBV_WC_MW_BIND_ERR);
	EXPECT_STATE(&f->b, IBV_QPS_ERR);
}

TEST(bind_past_the_region_fails, ONCE)
{
	struct ibv_mw *mw = window_new(f, IBV_MW_TYPE_2);

	CHECK_EQ(try_bind(f, mw, span(f, BUFFER_SIZE - LENGTH + 1, READ_WRITE)).status,
		 IBV_WC_MW_BIND_ERR);
}

static void check_bind_fails(struct fixture *f, struct ibv_mw *mw, unsigned region_access)
{
	struct ibv_mw_bind_info info = span(f, START, READ_WRITE);

	info.mr = memory_register(f->b.pd, f->b.buffer, BUFFER_SIZE, region_access);
	CHECK_EQ(try_bind(f, mw, info).status, IBV_WC_MW_BIND_ERR);
}

TEST(bind_needs_a_region_that_allows_it, ONCE)
{
	check_bind_fails(f, window_new(f, IBV_MW_TYPE_2), FULL_ACCESS);
}

TEST(writable_window_needs_a_writable_region, ONCE)
{
	check_bind_fails(f, window_new(f, IBV_MW_TYPE_2), IBV_ACCESS_MW_BIND);
}

TEST(bind_needs_a_window_of_the_same_pd, ONCE)
{
	window_new(f, IBV_MW_TYPE_2);
	struct ibv_pd *other = MADE(ibv_alloc_pd(f->b.context));

	check_bind_fails(f, MADE(ibv_alloc_mw(other, IBV_MW_TYPE_2)), f->setup.mr_access);
}

TEST(region_is_busy_while_a_window_is_bound_to_it, ONCE)
{
	struct ibv_mw *mw = window_bound(f, IBV_MW_TYPE_1);

	CHECK_EQ(ibv_dereg_mr(f->b.mr), EBUSY);
	CHECK_EQ(write_through(&f->a, mw->rkey, START), IBV_WC_SUCCESS);
	CHECK_OK(ibv_dealloc_mw(mw));
	CHECK_OK(ibv_dereg_mr(f->b.mr));
}
