/* Fetch-and-add, compare-and-swap and the 8-byte atomic write. */
#include "harness/suite.h"

/* IB_UVERBS_DEVICE_ATOMIC_WRITE, which headers before Linux 6.2 lack. */
static const uint64_t CAN_WRITE_ATOMICALLY = 1ULL << 40;
static const uint64_t BEFORE = 0x01020304fffffffeU;

static uint64_t *first_word(const struct side *side)
{
	return (void *)side->buffer;
}

static void connect_with_atomics(struct fixture *f)
{
	need_atomics(f);
	pair_connect(f);
	*first_word(&f->b) = BEFORE;
}

static struct ibv_wc run_atomic(struct fixture *f, enum ibv_wr_opcode opcode, uint64_t compare_add,
				uint64_t swap)
{
	struct request atomic = request_new(&f->a, opcode, 1, 8);

	atomic.wr.wr.atomic.compare_add = compare_add;
	atomic.wr.wr.atomic.swap = swap;
	struct ibv_wc wc = EXPECT_OUTCOME(&f->a, &atomic, IBV_WC_SUCCESS);

	CHECK_EQ(wc.byte_len, 8);
	EXPECT_UNTOUCHED(&f->a, 8, 8);
	EXPECT_UNTOUCHED(&f->b, 8, 8);
	return wc;
}

TEST(fetch_and_add_returns_the_old_value_and_carries, BOTH_APIS)
{
	connect_with_atomics(f);
	CHECK_EQ(run_atomic(f, IBV_WR_ATOMIC_FETCH_AND_ADD, 5, 0).opcode, IBV_WC_FETCH_ADD);
	CHECK_EQ(*first_word(&f->a), BEFORE);
	CHECK_EQ(*first_word(&f->b), BEFORE + 5);
	run_atomic(f, IBV_WR_ATOMIC_FETCH_AND_ADD, UINT64_MAX, 0);
	CHECK_EQ(*first_word(&f->b), BEFORE + 4);
}

TEST(compare_and_swap_stores_on_a_match, BOTH_APIS)
{
	connect_with_atomics(f);
	CHECK_EQ(run_atomic(f, IBV_WR_ATOMIC_CMP_AND_SWP, BEFORE, ~BEFORE).opcode,
		 IBV_WC_COMP_SWAP);
	CHECK_EQ(*first_word(&f->a), BEFORE);
	CHECK_EQ(*first_word(&f->b), ~BEFORE);
}

TEST(compare_and_swap_only_fetches_on_a_mismatch, BOTH_APIS)
{
	connect_with_atomics(f);
	run_atomic(f, IBV_WR_ATOMIC_CMP_AND_SWP, BEFORE ^ (1ULL << 63), 7);
	CHECK_EQ(*first_word(&f->a), BEFORE);
	CHECK_EQ(*first_word(&f->b), BEFORE);
}

TEST(queued_atomics_run_once_each_and_in_order, ONCE)
{
	enum {
		ADDS = 40
	};

	connect_with_atomics(f);
	for (size_t i = 0; i < ADDS; i++) {
		struct request add = request_new(&f->a, IBV_WR_ATOMIC_FETCH_AND_ADD, i, 8);

		add.sge[0].addr += 8 * i;
		add.wr.wr.atomic.compare_add = 1;
		post(&f->a, &add);
	}
	for (size_t i = 0; i < ADDS; i++) {
		EXPECT_SEND(&f->a, i, IBV_WC_SUCCESS);
		CHECK_EQ(first_word(&f->a)[i], BEFORE + i);
	}
}

/* Some providers refuse it in ibv_post_send, so that the responder never sees it. */
TEST(misaligned_atomic_is_an_invalid_request, BOTH_APIS)
{
	connect_with_atomics(f);
	struct request add = request_new(&f->a, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 8);

	add.wr.wr.atomic.remote_addr += 12;
	add.wr.wr.atomic.compare_add = 1;
	int error = try_post(&f->a, &add, 1);

	CHECK(error == 0 || error == EINVAL);
	if (!error) {
		EXPECT_SEND(&f->a, 1, IBV_WC_REM_INV_REQ_ERR);
		EXPECT_STATE(&f->b, IBV_QPS_ERR);
	}
	EXPECT_UNTOUCHED(&f->b, 8, 16);
}

static void connect_with_atomic_write(struct fixture *f)
{
	struct ibv_device_attr_ex device;

	CHECK_OK(ibv_query_device_ex(f->a.context, NULL, &device));
	skip_unless(device.device_cap_flags_ex & CAN_WRITE_ATOMICALLY,
		    "the device has no atomic write");
	f->setup.wr_api = true;
	f->setup.extra_send_ops = IBV_QP_EX_WITH_ATOMIC_WRITE;
	pair_connect(f);
}

static struct ibv_wc write_atomically(const struct side *side, uint32_t rkey, size_t offset)
{
	struct ibv_qp_ex *qp = ibv_qp_to_qp_ex(side->qp);

	ibv_wr_start(qp);
	qp->wr_flags = IBV_SEND_SIGNALED;
	ibv_wr_atomic_write(qp, rkey, side->peer.buffer + offset, side->buffer);
	CHECK_OK(ibv_wr_complete(qp));
	return next_completion(HERE, side->send_cq);
}

TEST(atomic_write_stores_eight_bytes, ONCE)
{
	connect_with_atomic_write(f);
	struct ibv_wc wc = write_atomically(&f->a, f->a.peer.rkey, 16);

	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	CHECK_EQ(wc.opcode, IBV_WC_ATOMIC_WRITE);
	EXPECT_UNTOUCHED(&f->b, 0, 16);
	EXPECT_BYTES(f->b.buffer + 16, &f->a, 0, 8);
	EXPECT_UNTOUCHED(&f->b, 24, 16);
}

TEST(misaligned_atomic_write_is_an_invalid_request, ONCE)
{
	connect_with_atomic_write(f);
	CHECK_EQ(write_atomically(&f->a, f->a.peer.rkey, 4).status, IBV_WC_REM_INV_REQ_ERR);
	EXPECT_UNTOUCHED(&f->b, 0, 16);
}

TEST(atomic_write_needs_write_access, ONCE)
{
	f->setup.mr_access = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_READ;
	connect_with_atomic_write(f);
	CHECK_EQ(write_atomically(&f->a, f->a.peer.rkey, 0).status, IBV_WC_REM_ACCESS_ERR);
	EXPECT_UNTOUCHED(&f->b, 0, 8);
}
