/* Sends and receives: payloads, completion fields, scatter lists, inline data and signalling. */
#include "harness/suite.h"

TEST(payload_and_completions_are_right, ALL_TYPES | BOTH_APIS)
{
	const uint64_t wide_id = 0xfedcba9876543210U;

	pair_connect(f);
	post_recv(&f->b, wide_id, 0, 256);
	post_new(&f->a, IBV_WR_SEND, ~wide_id, 100);
	struct ibv_wc sent = EXPECT_SEND(&f->a, ~wide_id, IBV_WC_SUCCESS);
	struct ibv_wc received = EXPECT_RECV(&f->b, wide_id, IBV_WC_SUCCESS);

	CHECK_EQ(sent.opcode, IBV_WC_SEND);
	CHECK_EQ(sent.qp_num, f->a.qp->qp_num);
	CHECK_EQ(received.opcode, IBV_WC_RECV);
	CHECK_EQ(received.qp_num, f->b.qp->qp_num);
	CHECK_EQ(received.byte_len, f->header + 100);
	CHECK_EQ(received.wc_flags & (IBV_WC_WITH_IMM | IBV_WC_WITH_INV), 0);
	EXPECT_BYTES(f->b.buffer + f->header, &f->a, 0, 100);
	EXPECT_UNTOUCHED(&f->b, f->header + 100, PAGE);
}

static void check_immediate(struct fixture *f, uint32_t length)
{
	pair_connect(f);
	post_recv(&f->b, 1, 0, length);
	post_new(&f->a, IBV_WR_SEND_WITH_IMM, 2, length);
	CHECK_EQ(EXPECT_SEND(&f->a, 2, IBV_WC_SUCCESS).opcode, IBV_WC_SEND);
	struct ibv_wc wc = EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS);

	CHECK_EQ(wc.opcode, IBV_WC_RECV);
	CHECK(wc.wc_flags & IBV_WC_WITH_IMM);
	CHECK_EQ(be32toh(wc.imm_data), IMMEDIATE);
	CHECK_EQ(wc.byte_len, f->header + length);
	EXPECT_BYTES(f->b.buffer + f->header, &f->a, 0, length);
}

TEST(immediate_arrives_with_the_payload, ALL_TYPES | BOTH_APIS)
{
	check_immediate(f, 200);
}

TEST(immediate_arrives_without_a_payload, ALL_TYPES | BOTH_APIS)
{
	check_immediate(f, 0);
}

TEST(gather_list_is_joined_in_order, ALL_TYPES | BOTH_APIS)
{
	pair_connect(f);
	struct request send = request_new(&f->a, IBV_WR_SEND, 2, 0);

	send.sge[0] = sge_in(f->a.mr, 3000, 7);
	send.sge[1] = sge_in(memory_register(f->a.pd, f->a.buffer, PAGE, 0), 11, 150);
	send.sge[2] = sge_in(f->a.mr, 9001, 1);
	send.wr.num_sge = 3;
	post_recv(&f->b, 1, 0, 256);
	EXPECT_OUTCOME(&f->a, &send, IBV_WC_SUCCESS);
	CHECK_EQ(EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS).byte_len, f->header + 158);
	EXPECT_BYTES(f->b.buffer + f->header, &f->a, 3000, 7);
	EXPECT_BYTES(f->b.buffer + f->header + 7, &f->a, 11, 150);
	EXPECT_BYTES(f->b.buffer + f->header + 157, &f->a, 9001, 1);
}

TEST(scatter_list_is_filled_in_order_as_far_as_needed, ALL_TYPES)
{
	pair_connect(f);
	struct ibv_sge room[] = { sge_in(f->b.mr, 2000, f->header + 5), sge_in(f->b.mr, 1, 60),
				  sge_in(f->b.mr, 1000, 100), sge_in(f->b.mr, 3000, 100) };

	CHECK_OK(try_post_recv(&f->b, 1, room, COUNT(room)));
	post_new(&f->a, IBV_WR_SEND, 2, 100);
	EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->b.buffer + 2000 + f->header, &f->a, 0, 5);
	EXPECT_BYTES(f->b.buffer + 1, &f->a, 5, 60);
	EXPECT_BYTES(f->b.buffer + 1000, &f->a, 65, 35);
	EXPECT_UNTOUCHED(&f->b, 1035, 65);
	EXPECT_UNTOUCHED(&f->b, 3000, 100);
}

TEST(empty_entries_in_a_list_are_passed_over, ONCE)
{
	pair_connect(f);
	struct ibv_sge room[] = { sge_in(f->b.mr, 500, 0), sge_in(f->b.mr, 0, 64) };
	struct request send = request_new(&f->a, IBV_WR_SEND, 2, 10);

	send.sge[1] = sge_in(f->a.mr, 700, 0);
	send.sge[2] = sge_in(f->a.mr, 10, 20);
	send.wr.num_sge = 3;
	CHECK_OK(try_post_recv(&f->b, 1, room, COUNT(room)));
	EXPECT_OUTCOME(&f->a, &send, IBV_WC_SUCCESS);
	CHECK_EQ(EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS).byte_len, 30);
	EXPECT_BYTES(f->b.buffer, &f->a, 0, 30);
}

TEST(long_lists_cross_packet_boundaries, CONNECTED)
{
	enum {
		STRIDE = 2048,
		PIECE = 1001
	};
	struct ibv_sge room[MAX_SGE];

	need_sges(f, MAX_SGE);
	pair_connect(f);
	struct request send = request_new(&f->a, IBV_WR_SEND, 2, 0);

	for (size_t i = 0; i < MAX_SGE; i++) {
		send.sge[send.wr.num_sge++] = sge_in(f->a.mr, i * STRIDE, PIECE);
		room[i] = sge_in(f->b.mr, (MAX_SGE - i) * STRIDE, PIECE);
	}
	CHECK_OK(try_post_recv(&f->b, 1, room, MAX_SGE));
	EXPECT_OUTCOME(&f->a, &send, IBV_WC_SUCCESS);
	EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS);
	for (size_t i = 0; i < MAX_SGE; i++)
		EXPECT_BYTES(f->b.buffer + (MAX_SGE - i) * STRIDE, &f->a, i * STRIDE, PIECE);
}

TEST(inline_data_needs_no_region, ALL_TYPES | BOTH_APIS)
{
	uint8_t data[256];

	need_inline(f, sizeof(data));
	pair_connect(f);
	for (uint32_t length = 1; length <= sizeof(data); length *= 4) {
		struct request send = request_new(&f->a, IBV_WR_SEND, 2, length);

		pattern_fill(data, length, length);
		send.sge[0] = (struct ibv_sge){ (uintptr_t)data, length, 0 };
		send.wr.send_flags |= IBV_SEND_INLINE;
		post_recv(&f->b, 1, 0, length);
		EXPECT_OUTCOME(&f->a, &send, IBV_WC_SUCCESS);
		CHECK_EQ(EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS).byte_len, f->header + length);
		expect_pattern(HERE, f->b.buffer + f->header, length, 0, length);
	}
}

static struct request inline_list(const struct fixture *f, uint32_t first, uint32_t second)
{
	struct request send = request_new(&f->a, IBV_WR_SEND, 2, first);

	send.wr.send_flags |= IBV_SEND_INLINE;
	send.sge[send.wr.num_sge++] = sge_in(f->a.mr, 0, 0);
	send.sge[send.wr.num_sge++] = sge_in(f->a.mr, PAGE, second);
	return send;
}

TEST(inline_list_is_sent_whole, ALL_TYPES | BOTH_APIS)
{
	need_inline(f, 32);
	pair_connect(f);
	struct request send = inline_list(f, 11, 21);

	post_recv(&f->b, 1, 0, 64);
	EXPECT_OUTCOME(&f->a, &send, IBV_WC_SUCCESS);
	CHECK_EQ(EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS).byte_len, f->header + 32);
	EXPECT_BYTES(f->b.buffer + f->header, &f->a, 0, 11);
	EXPECT_BYTES(f->b.buffer + f->header + 11, &f->a, PAGE, 21);
}

TEST(inline_list_past_the_capacity_is_refused, BOTH_APIS)
{
	need_inline(f, 32);
	pair_connect(f);
	struct request just = inline_list(f, f->a.cap.max_inline_data, 1);
	struct request far = inline_list(f, 1, PAGE);

	CHECK(try_post(&f->a, &just, 1) != 0);
	CHECK(try_post(&f->a, &far, 1) != 0);
	EXPECT_DELIVERY(&f->a, &f->b);
}

TEST(inline_data_is_copied_when_it_is_posted, ONCE)
{
	need_inline(f, 32);
	pair_connect(f);
	struct request send = request_new(&f->a, IBV_WR_SEND, 2, 10);

	send.sge[1] = sge_in(f->a.mr, 10, 22);
	send.wr.num_sge = 2;
	send.wr.send_flags |= IBV_SEND_INLINE;
	post(&f->a, &send);
	memset(f->a.buffer, 0, 32);
	post_recv(&f->b, 1, 0, 32);
	EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->b.buffer, &f->a, 0, 32);
}

TEST(inline_data_past_the_capacity_is_refused, BOTH_APIS)
{
	need_inline(f, 32);
	pair_connect(f);
	struct request send = request_new(&f->a, IBV_WR_SEND, 1, f->a.cap.max_inline_data + 1);

	send.wr.send_flags |= IBV_SEND_INLINE;
	CHECK(try_post(&f->a, &send, 1) != 0);
	EXPECT_DELIVERY(&f->a, &f->b);
}

static void send_unsignalled(struct fixture *f)
{
	struct request send = request_new(&f->a, IBV_WR_SEND, 2, 64);

	send.wr.send_flags = 0;
	post_recv(&f->b, 1, 0, 64);
	post(&f->a, &send);
	EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS);
}

TEST(unsignalled_sends_leave_no_completion_and_free_their_slots, ALL_TYPES | BOTH_APIS)
{
	f->setup.depth = 4;
	pair_connect(f);
	for (int round = 0; round < 10; round++) {
		for (int i = 0; i < 3; i++)
			send_unsignalled(f);
		EXPECT_DELIVERY(&f->a, &f->b);
	}
}

TEST(qp_can_signal_every_send, ALL_TYPES)
{
	f->setup.signal_all = true;
	pair_connect(f);
	send_unsignalled(f);
	EXPECT_SEND(&f->a, 2, IBV_WC_SUCCESS);
}

TEST(aborted_batch_sends_nothing, ONCE)
{
	f->setup.wr_api = true;
	pair_connect(f);
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(f->a.qp);

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_send(qp);
	ibv_wr_set_sge(qp, f->a.mr->lkey, (uintptr_t)f->a.buffer, 8);
	ibv_wr_abort(qp);
	EXPECT_DELIVERY(&f->a, &f->b);
}

TEST(unreliable_send_without_a_receive_is_dropped, UC | UD)
{
	pair_connect(f);
	post_new(&f->a, IBV_WR_SEND, 1, 16);
	EXPECT_SEND(&f->a, 1, IBV_WC_SUCCESS);
	/* Nothing tells when the drop has happened, so leave it ample time. */
	sleep_ms(10 * QUIET_MS);
	EXPECT_DELIVERY(&f->a, &f->b);
}
