/* The order in which requests take effect and complete (IBA 10.8.3). */
#include "harness/suite.h"

TEST(batch_of_sends_arrives_in_order, ALL_TYPES | BOTH_APIS)
{
	enum {
		SENDS = 24,
		SLOT = 256
	};
	struct request sends[SENDS];

	pair_connect(f);
	for (uint32_t i = 0; i < SENDS; i++) {
		post_recv(&f->b, i, (size_t)i * SLOT, 128);
		sends[i] = request_new(&f->a, IBV_WR_SEND, i, 100 + i);
		sends[i].sge[0].addr += i;
	}
	CHECK_OK(try_post(&f->a, sends, SENDS));
	for (size_t i = 0; i < SENDS; i++) {
		EXPECT_SEND(&f->a, i, IBV_WC_SUCCESS);
		CHECK_EQ(EXPECT_RECV(&f->b, i, IBV_WC_SUCCESS).byte_len, f->header + 100 + i);
		EXPECT_BYTES(f->b.buffer + i * SLOT + f->header, &f->a, i, 100 + i);
	}
}

TEST(mixed_opcodes_complete_in_posting_order, BOTH_APIS)
{
	const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE,
					       IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_SEND,
					       IBV_WR_RDMA_WRITE_WITH_IMM };
	struct request requests[4 * COUNT(opcodes)];

	need_atomics(f);
	pair_connect(f);
	for (size_t i = 0; i < COUNT(requests); i++) {
		enum ibv_wr_opcode opcode = opcodes[i % COUNT(opcodes)];

		post_recv(&f->b, i, 0, PAGE);
		requests[i] =
			request_new(&f->a, opcode, i, opcode == IBV_WR_RDMA_READ ? 3 * PAGE : 8);
	}
	CHECK_OK(try_post(&f->a, requests, COUNT(requests)));
	for (size_t i = 0; i < COUNT(requests); i++)
		EXPECT_SEND(&f->a, i, IBV_WC_SUCCESS);
}

TEST(read_sees_the_write_before_it, ONCE)
{
	enum {
		LENGTH = 5 * PAGE
	};

	pair_connect(f);
	struct request requests[] = { request_new(&f->a, IBV_WR_RDMA_WRITE, 1, LENGTH),
				      request_new(&f->a, IBV_WR_RDMA_READ, 2, LENGTH) };

	requests[0].wr.send_flags = 0;
	requests[1].sge[0].addr += LENGTH;
	CHECK_OK(try_post(&f->a, requests, COUNT(requests)));
	EXPECT_SEND(&f->a, 2, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->a.buffer + LENGTH, &f->a, 0, LENGTH);
}

TEST(fenced_send_carries_what_the_read_before_it_fetched, BOTH_APIS)
{
	enum {
		LENGTH = 5 * PAGE
	};

	pair_connect(f);
	struct request requests[] = { request_new(&f->a, IBV_WR_RDMA_READ, 1, LENGTH),
				      request_new(&f->a, IBV_WR_SEND, 2, LENGTH) };

	requests[1].wr.send_flags |= IBV_SEND_FENCE;
	post_recv(&f->b, 3, LENGTH, LENGTH);
	CHECK_OK(try_post(&f->a, requests, COUNT(requests)));
	EXPECT_RECV(&f->b, 3, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->b.buffer + LENGTH, &f->b, 0, LENGTH);
}

TEST(fence_with_no_read_before_it_does_not_wait, ONCE)
{
	pair_connect(f);
	struct request requests[] = { request_new(&f->a, IBV_WR_RDMA_WRITE, 1, 64),
				      request_new(&f->a, IBV_WR_RDMA_WRITE, 2, 64),
				      request_new(&f->a, IBV_WR_RDMA_READ, 3, 64) };

	for (size_t i = 0; i < COUNT(requests); i++)
		requests[i].wr.send_flags = IBV_SEND_FENCE;
	requests[2].wr.send_flags |= IBV_SEND_SIGNALED;
	CHECK_OK(try_post(&f->a, requests, COUNT(requests)));
	EXPECT_SEND(&f->a, 3, IBV_WC_SUCCESS);
}

TEST(write_does_not_pass_a_send_that_waits_for_a_receive, ONCE)
{
	pair_connect(f);
	post_new(&f->a, IBV_WR_SEND, 1, 64);
	post_new(&f->a, IBV_WR_RDMA_WRITE, 2, 64);
	EXPECT_QUIET(f->a.send_cq);
	EXPECT_UNTOUCHED(&f->b, 0, 64);
	post_recv(&f->b, 3, PAGE, 64);
	EXPECT_SEND(&f->a, 1, IBV_WC_SUCCESS);
	EXPECT_SEND(&f->a, 2, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->b.buffer, &f->a, 0, 64);
}

TEST(sequence_numbers_wrap_around, CONNECTED)
{
	/* The end of 31 bits. Adapters with 24 drop the rest. */
	f->setup.psn = 0x7ffffffd;
	pair_connect(f);
	post_recv(&f->b, 1, 0, 8 * PAGE);
	post_new(&f->a, IBV_WR_SEND, 2, 8 * PAGE);
	EXPECT_SEND(&f->a, 2, IBV_WC_SUCCESS);
	EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->b.buffer, &f->a, 0, 8UL * PAGE);
	EXPECT_DELIVERY(&f->a, &f->b);
}

enum {
	POLLED_ROUNDS = 60
};

static uint32_t polled_length(uint32_t round)
{
	const uint32_t lengths[] = { 2, 63, 1000, PAGE + 1, BUFFER_SIZE - 3 };

	return lengths[round % COUNT(lengths)];
}

/* Spins on the last byte as latency benchmarks do, then at once claims it for itself. */
static void poll_last_bytes(struct fixture *f, const struct peer *parent)
{
	for (uint32_t round = 1; round <= POLLED_ROUNDS; round++) {
		uint32_t length = polled_length(round);
		uint8_t *last = f->b.buffer + length - 1;
		struct wait wait = wait_start(patience_ms);

		note("%u bytes", length);
		memset(f->b.buffer, 0, length);
		peer_meet(parent);
		for (uint32_t spins = 1; __atomic_load_n(last, __ATOMIC_ACQUIRE) != round; spins++)
			CHECK(spins % 20000 || wait_again(&wait));
		__atomic_store_n(last, 0, __ATOMIC_RELAXED);
		for (const uint8_t *byte = last; byte-- > f->b.buffer;)
			CHECK(*byte == round);
		peer_meet(parent);
		CHECK_EQ(*last, 0);
	}
}

/* The specification does not promise this, but adapters do it and programs rely on it. */
TEST(last_byte_of_a_write_lands_last_and_once, ONCE)
{
	struct peer target = peer_start(f, poll_last_bytes);

	for (uint32_t round = 1; round <= POLLED_ROUNDS; round++) {
		memset(f->a.buffer, (int)round, polled_length(round));
		peer_meet(&target);
		post_new(&f->a, IBV_WR_RDMA_WRITE, round, polled_length(round));
		EXPECT_SEND(&f->a, round, IBV_WC_SUCCESS);
		peer_meet(&target);
	}
	child_join(target.pid);
}
