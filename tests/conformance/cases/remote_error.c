/* Requests that the responder rejects, and what each side then sees (IBA 9.9). */
#include "harness/suite.h"

static const enum ibv_wr_opcode ONE_SIDED[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
						IBV_WR_ATOMIC_FETCH_AND_ADD,
						IBV_WR_ATOMIC_CMP_AND_SWP };

/* Makes a's idea of its peer wrong in one way. `needed` is the access that the opcode takes. */
typedef void spoiler(struct fixture *f, unsigned needed);

static unsigned access_needed(enum ibv_wr_opcode opcode)
{
	if (opcode_is_atomic(opcode))
		return IBV_ACCESS_REMOTE_ATOMIC;
	return opcode == IBV_WR_RDMA_READ ? IBV_ACCESS_REMOTE_READ : IBV_ACCESS_REMOTE_WRITE;
}

static void check_each_opcode_denied(struct fixture *f, spoiler *spoil)
{
	need_atomics(f);
	for (size_t i = 0; i < COUNT(ONE_SIDED); i++) {
		note("opcode %d", ONE_SIDED[i]);
		f->a.qp = f->b.qp = NULL;
		pair_connect(f);
		spoil(f, access_needed(ONE_SIDED[i]));
		struct request request = request_new(&f->a, ONE_SIDED[i], 1, 8);

		if (opcode_is_atomic(ONE_SIDED[i]))
			request.wr.wr.atomic.compare_add = 1;
		EXPECT_OUTCOME(&f->a, &request, IBV_WC_REM_ACCESS_ERR);
		EXPECT_STATE(&f->a, IBV_QPS_ERR);
		EXPECT_STATE(&f->b, IBV_QPS_ERR);
		EXPECT_UNTOUCHED(&f->a, 0, 8);
		EXPECT_UNTOUCHED(&f->b, 0, 8);
	}
}

static void use_wrong_key(struct fixture *f, unsigned needed)
{
	f->a.peer.rkey ^= needed == IBV_ACCESS_REMOTE_READ ? 0x7f000000 : 1;
}

static void cross_the_end(struct fixture *f, unsigned needed)
{
	f->a.peer.rkey =
		memory_register(f->b.pd, f->b.buffer, 7, IBV_ACCESS_LOCAL_WRITE | needed)->rkey;
}

static void cross_the_start(struct fixture *f, unsigned needed)
{
	f->a.peer.rkey =
		memory_register(f->b.pd, f->b.buffer + 1, 64, IBV_ACCESS_LOCAL_WRITE | needed)
			->rkey;
}

static void wrap_the_address(struct fixture *f, unsigned needed)
{
	(void)needed;
	f->a.peer.buffer = UINT64_MAX - 7;
}

static void withhold_access(struct fixture *f, unsigned needed)
{
	f->a.peer.rkey = memory_register(f->b.pd, f->b.buffer, PAGE, FULL_ACCESS & ~needed)->rkey;
}

static void use_another_pd(struct fixture *f, unsigned needed)
{
	struct ibv_pd *other = MADE(ibv_alloc_pd(f->b.context));

	f->a.peer.rkey =
		memory_register(other, f->b.buffer, PAGE, IBV_ACCESS_LOCAL_WRITE | needed)->rkey;
}

TEST(wrong_rkey_is_an_access_error, BOTH_APIS)
{
	check_each_opcode_denied(f, use_wrong_key);
}

TEST(crossing_the_end_of_the_region_is_an_access_error, ONCE)
{
	check_each_opcode_denied(f, cross_the_end);
}

TEST(crossing_the_start_of_the_region_is_an_access_error, ONCE)
{
	check_each_opcode_denied(f, cross_the_start);
}

TEST(address_that_wraps_around_is_an_access_error, ONCE)
{
	check_each_opcode_denied(f, wrap_the_address);
}

TEST(region_without_the_right_is_an_access_error, ONCE)
{
	check_each_opcode_denied(f, withhold_access);
}

TEST(region_in_another_pd_is_an_access_error, ONCE)
{
	check_each_opcode_denied(f, use_another_pd);
}

TEST(long_write_past_the_region_changes_nothing, ONCE)
{
	pair_connect(f);
	f->a.peer.buffer += 1;
	post_new(&f->a, IBV_WR_RDMA_WRITE, 1, BUFFER_SIZE);
	EXPECT_SEND(&f->a, 1, IBV_WC_REM_ACCESS_ERR);
	EXPECT_UNTOUCHED(&f->b, 0, BUFFER_SIZE);
}

TEST(access_error_raises_an_event_at_the_responder, ONCE)
{
	pair_connect(f);
	f->a.peer.rkey ^= 1;
	post_new(&f->a, IBV_WR_RDMA_WRITE, 1, 8);
	CHECK(EXPECT_EVENT(&f->b, IBV_EVENT_QP_ACCESS_ERR).element.qp == f->b.qp);
}

TEST(qp_can_be_destroyed_with_an_unread_event, ONCE)
{
	pair_connect(f);
	f->a.peer.rkey ^= 1;
	post_new(&f->a, IBV_WR_RDMA_WRITE, 1, 8);
	CHECK(readable_within(f->b.context->async_fd, patience_ms));
	CHECK_OK(ibv_destroy_qp(f->b.qp));
	CHECK(!readable_within(f->b.context->async_fd, 0));
}

/* Adapters differ in whether they call this an invalid request or an access error. */
TEST(operation_that_the_qp_disables_is_rejected, ONCE)
{
	need_atomics(f);
	for (size_t i = 0; i < COUNT(ONE_SIDED); i++) {
		note("opcode %d", ONE_SIDED[i]);
		f->setup.qp_access = REMOTE_ACCESS & ~access_needed(ONE_SIDED[i]);
		f->a.qp = f->b.qp = NULL;
		pair_connect(f);
		post_new(&f->a, ONE_SIDED[i], 1, 8);
		enum ibv_wc_status status = next_completion(HERE, f->a.send_cq).status;

		CHECK(status == IBV_WC_REM_INV_REQ_ERR || status == IBV_WC_REM_ACCESS_ERR);
		EXPECT_STATE(&f->b, IBV_QPS_ERR);
		EXPECT_UNTOUCHED(&f->a, 0, 8);
		EXPECT_UNTOUCHED(&f->b, 0, 8);
	}
}

/* The specification counts "too many reads or atomics" among the access violations (11.6.3.2). */
TEST(read_from_a_qp_without_responder_resources_raises_an_access_error, ONCE)
{
	side_open(&f->a);
	side_open(&f->b);
	side_connect(&f->a, side_address(&f->b));
	f->setup.read_depth = 0;
	side_connect(&f->b, side_address(&f->a));
	post_new(&f->a, IBV_WR_RDMA_READ, 1, 8);
	EXPECT_SEND(&f->a, 1, IBV_WC_REM_INV_REQ_ERR);
	CHECK(EXPECT_EVENT(&f->b, IBV_EVENT_QP_ACCESS_ERR).element.qp == f->b.qp);
}

/* Only on RC does the sender learn what became of its message. */
static void check_send_fails(struct fixture *f, enum ibv_wc_status receiver,
			     enum ibv_wc_status reliable_sender)
{
	bool reliable = f->setup.qp_type == IBV_QPT_RC;

	post_new(&f->a, IBV_WR_SEND, 2, 64);
	CHECK_EQ(EXPECT_RECV(&f->b, 1, receiver).qp_num, f->b.qp->qp_num);
	EXPECT_SEND(&f->a, 2, reliable ? reliable_sender : IBV_WC_SUCCESS);
	EXPECT_STATE(&f->a, reliable ? IBV_QPS_ERR : IBV_QPS_RTS);
	if (reliable)
		EXPECT_STATE(&f->b, IBV_QPS_ERR);
}

TEST(short_receive_is_a_length_error, CONNECTED)
{
	pair_connect(f);
	post_recv(&f->b, 1, 0, 63);
	check_send_fails(f, IBV_WC_LOC_LEN_ERR, IBV_WC_REM_INV_REQ_ERR);
	EXPECT_UNTOUCHED(&f->b, f->header + 63, 64);
}

static void check_bad_receive(struct fixture *f, struct ibv_sge room)
{
	CHECK_OK(try_post_recv(&f->b, 1, &room, 1));
	check_send_fails(f, IBV_WC_LOC_PROT_ERR, IBV_WC_REM_OP_ERR);
	EXPECT_UNTOUCHED(&f->b, 0, 256);
}

TEST(receive_with_a_wrong_lkey_is_a_protection_error, ALL_TYPES)
{
	pair_connect(f);
	check_bad_receive(f, (struct ibv_sge){ (uintptr_t)f->b.buffer, 256, f->b.mr->lkey ^ 1 });
}

TEST(receive_into_an_unwritable_region_is_a_protection_error, ONCE)
{
	pair_connect(f);
	check_bad_receive(f, sge_in(memory_register(f->b.pd, f->b.buffer, PAGE, 0), 0, 256));
}

TEST(receive_past_its_region_is_a_protection_error, ONCE)
{
	pair_connect(f);
	check_bad_receive(f, sge_in(f->b.mr, BUFFER_SIZE - 8, 256));
}

TEST(unreliable_write_with_a_wrong_rkey_is_dropped, UC)
{
	pair_connect(f);
	f->a.peer.rkey ^= 1;
	post_new(&f->a, IBV_WR_RDMA_WRITE, 1, 64);
	EXPECT_SEND(&f->a, 1, IBV_WC_SUCCESS);
	EXPECT_DELIVERY(&f->a, &f->b);
	EXPECT_UNTOUCHED(&f->b, 0, 64);
}
