/* Requests that the requester itself finds wrong. */
#include "harness/suite.h"

static void check_protection_error(struct fixture *f, struct request *request)
{
	post_recv(&f->b, 1, 0, PAGE);
	EXPECT_OUTCOME(&f->a, request, IBV_WC_LOC_PROT_ERR);
	EXPECT_QUIET(f->b.recv_cq);
	CHECK_EQ(qp_query(&f->b).qp_state, IBV_QPS_RTS);
	if (f->setup.qp_type == IBV_QPT_RC)
		EXPECT_STATE(&f->a, IBV_QPS_ERR);
}

static void check_bad_source(struct fixture *f, struct ibv_sge source)
{
	struct request send = request_new(&f->a, IBV_WR_SEND, 2, 64);

	send.sge[0] = source;
	check_protection_error(f, &send);
}

TEST(wrong_lkey_is_a_protection_error_even_unsignalled, ALL_TYPES | BOTH_APIS)
{
	pair_connect(f);
	struct request send = request_new(&f->a, IBV_WR_SEND, 2, 64);

	send.sge[0].lkey ^= 1;
	send.wr.send_flags = 0;
	check_protection_error(f, &send);
}

TEST(lkey_zero_is_not_a_programs_to_use, ONCE)
{
	pair_connect(f);
	check_bad_source(f, (struct ibv_sge){ (uintptr_t)f->a.buffer, 64, 0 });
}

TEST(source_past_the_region_is_a_protection_error, ONCE)
{
	pair_connect(f);
	check_bad_source(f, sge_in(f->a.mr, BUFFER_SIZE - 63, 64));
}

TEST(source_before_the_region_is_a_protection_error, ONCE)
{
	pair_connect(f);
	check_bad_source(f, (struct ibv_sge){ (uintptr_t)f->a.buffer - 1, 64, f->a.mr->lkey });
}

TEST(source_in_another_pd_is_a_protection_error, ONCE)
{
	pair_connect(f);
	check_bad_source(
		f, sge_in(memory_register(MADE(ibv_alloc_pd(f->a.context)), f->a.buffer, PAGE, 0),
			  0, 64));
}

TEST(every_entry_of_a_list_is_checked, ONCE)
{
	pair_connect(f);
	struct request send = request_new(&f->a, IBV_WR_SEND, 2, 64);

	send.sge[send.wr.num_sge++] = sge_in(f->a.mr, BUFFER_SIZE, 1);
	check_protection_error(f, &send);
}

static void check_unwritable_sink(struct fixture *f, enum ibv_wr_opcode opcode)
{
	pair_connect(f);
	struct request request = request_new(&f->a, opcode, 2, 8);

	request.sge[0] = sge_in(memory_register(f->a.pd, f->a.buffer, PAGE, 0), 0, 8);
	check_protection_error(f, &request);
	EXPECT_UNTOUCHED(&f->a, 0, 8);
}

TEST(read_needs_a_writable_region, ONCE)
{
	check_unwritable_sink(f, IBV_WR_RDMA_READ);
}

TEST(atomic_needs_a_writable_region, ONCE)
{
	need_atomics(f);
	check_unwritable_sink(f, IBV_WR_ATOMIC_FETCH_AND_ADD);
}

static struct request fetch_with_wrong_lkey(struct fixture *f, enum ibv_wr_opcode opcode)
{
	pair_connect(f);
	struct request request = request_new(&f->a, opcode, 2, 8);

	request.sge[0].lkey ^= 1;
	return request;
}

TEST(late_lkey_check_lets_an_atomic_execute, ONCE)
{
	need_atomics(f);
	struct request add = fetch_with_wrong_lkey(f, IBV_WR_ATOMIC_FETCH_AND_ADD);
	volatile uint64_t *word = (uint64_t *)f->b.buffer;

	*word = 40;
	add.wr.wr.atomic.compare_add = 2;
	EXPECT_OUTCOME(&f->a, &add, IBV_WC_LOC_PROT_ERR);
	CHECK_EQ(*word, 42);
	EXPECT_UNTOUCHED(&f->a, 0, 8);
}

TEST(late_lkey_check_lets_a_wrong_rkey_show_first, ONCE)
{
	struct request read = fetch_with_wrong_lkey(f, IBV_WR_RDMA_READ);

	read.wr.wr.rdma.rkey ^= 1;
	EXPECT_OUTCOME(&f->a, &read, IBV_WC_REM_ACCESS_ERR);
}

TEST(late_lkey_check_never_comes_without_a_response, ONCE)
{
	f->setup.timeout = 8;
	f->setup.retry_count = 1;
	struct request read = fetch_with_wrong_lkey(f, IBV_WR_RDMA_READ);

	CHECK_OK(qp_move(&f->b, IBV_QPS_RESET));
	EXPECT_OUTCOME(&f->a, &read, IBV_WC_RETRY_EXC_ERR);
}

TEST(opcode_that_the_transport_lacks_is_refused, UC | UD)
{
	pair_connect(f);
	struct request request = request_new(
		&f->a, f->setup.qp_type == IBV_QPT_UC ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, 1, 8);

	if (try_post(&f->a, &request, 1) == 0)
		EXPECT_SEND(&f->a, 1, IBV_WC_LOC_QP_OP_ERR);
	EXPECT_UNTOUCHED(&f->a, 0, 8);
	EXPECT_UNTOUCHED(&f->b, 0, 8);
}

TEST(message_past_the_ports_maximum_is_a_length_error, LARGE)
{
	need_sges(f, MAX_SGE);
	f->setup.buffer_size = f->port.max_msg_sz / MAX_SGE + 1;
	pair_connect(f);
	struct request send = request_new(&f->a, IBV_WR_SEND, 1, 0);

	while (send.wr.num_sge < MAX_SGE)
		send.sge[send.wr.num_sge++] = sge_in(f->a.mr, 0, (uint32_t)f->setup.buffer_size);
	EXPECT_OUTCOME(&f->a, &send, IBV_WC_LOC_LEN_ERR);
}
