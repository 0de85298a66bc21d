/* RDMA writes and reads. */
#include "harness/suite.h"

TEST(write_lands_and_consumes_no_receive, CONNECTED | BOTH_APIS)
{
	pair_connect(f);
	struct request write = request_new(&f->a, IBV_WR_RDMA_WRITE, 1, 5000);

	write.wr.wr.rdma.remote_addr += 33;
	CHECK_EQ(EXPECT_OUTCOME(&f->a, &write, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
	EXPECT_DELIVERY(&f->a, &f->b);
	EXPECT_UNTOUCHED(&f->b, 0, 33);
	EXPECT_BYTES(f->b.buffer + 33, &f->a, 0, 5000);
	EXPECT_UNTOUCHED(&f->b, 5033, PAGE);
}

TEST(write_with_immediate_reports_the_written_length, CONNECTED | BOTH_APIS)
{
	const uint32_t lengths[] = { 0, 1, 300, 3 * PAGE + 1 };

	pair_connect(f);
	for (size_t i = 0; i < COUNT(lengths); i++) {
		note("%u bytes", lengths[i]);
		post_recv(&f->b, 1, BUFFER_SIZE / 2, i % 2 ? 0 : 16);
		post_new(&f->a, IBV_WR_RDMA_WRITE_WITH_IMM, 2, lengths[i]);
		CHECK_EQ(EXPECT_SEND(&f->a, 2, IBV_WC_SUCCESS).opcode, IBV_WC_RDMA_WRITE);
		struct ibv_wc wc = EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS);

		CHECK_EQ(wc.opcode, IBV_WC_RECV_RDMA_WITH_IMM);
		CHECK(wc.wc_flags & IBV_WC_WITH_IMM);
		CHECK_EQ(be32toh(wc.imm_data), IMMEDIATE);
		CHECK_EQ(wc.byte_len, lengths[i]);
		EXPECT_BYTES(f->b.buffer, &f->a, 0, lengths[i]);
		EXPECT_UNTOUCHED(&f->b, BUFFER_SIZE / 2, 16);
	}
}

TEST(write_gathers_a_list, CONNECTED | BOTH_APIS)
{
	pair_connect(f);
	struct request write = request_new(&f->a, IBV_WR_RDMA_WRITE, 1, 3);

	write.sge[write.wr.num_sge++] = sge_in(f->a.mr, 9000, 5000);
	EXPECT_OUTCOME(&f->a, &write, IBV_WC_SUCCESS);
	EXPECT_DELIVERY(&f->a, &f->b);
	EXPECT_BYTES(f->b.buffer, &f->a, 0, 3);
	EXPECT_BYTES(f->b.buffer + 3, &f->a, 9000, 5000);
}

TEST(write_can_be_inline, CONNECTED | BOTH_APIS)
{
	need_inline(f, 32);
	pair_connect(f);
	struct request write = request_new(&f->a, IBV_WR_RDMA_WRITE, 1, 29);

	write.sge[0].lkey = 0;
	write.wr.send_flags |= IBV_SEND_INLINE;
	EXPECT_OUTCOME(&f->a, &write, IBV_WC_SUCCESS);
	EXPECT_DELIVERY(&f->a, &f->b);
	EXPECT_BYTES(f->b.buffer, &f->a, 0, 29);
}

TEST(read_fetches_and_reports_its_length, BOTH_APIS)
{
	pair_connect(f);
	struct request read = request_new(&f->a, IBV_WR_RDMA_READ, 1, 5000);

	read.wr.wr.rdma.remote_addr += 33;
	struct ibv_wc wc = EXPECT_OUTCOME(&f->a, &read, IBV_WC_SUCCESS);

	CHECK_EQ(wc.opcode, IBV_WC_RDMA_READ);
	CHECK_EQ(wc.byte_len, 5000);
	EXPECT_BYTES(f->a.buffer, &f->b, 33, 5000);
	EXPECT_UNTOUCHED(&f->a, 5000, PAGE);
}

TEST(read_scatters_into_a_list, BOTH_APIS)
{
	skip_unless(f->device.max_sge_rd >= 2, "the device reads into one entry only");
	pair_connect(f);
	struct request read = request_new(&f->a, IBV_WR_RDMA_READ, 1, 3);

	read.sge[read.wr.num_sge++] = sge_in(f->a.mr, 9000, 5000);
	CHECK_EQ(EXPECT_OUTCOME(&f->a, &read, IBV_WC_SUCCESS).byte_len, 5003);
	EXPECT_BYTES(f->a.buffer, &f->b, 0, 3);
	EXPECT_BYTES(f->a.buffer + 9000, &f->b, 3, 5000);
}

/* IBA C9-88: with no bytes to move, neither key nor address is checked. */
TEST(zero_length_read_and_write_ignore_their_key, BOTH_APIS)
{
	pair_connect(f);
	f->a.peer.rkey = 0;
	f->a.peer.buffer = 0;
	post_recv(&f->b, 4, 0, 0);
	post_new(&f->a, IBV_WR_RDMA_WRITE, 1, 0);
	post_new(&f->a, IBV_WR_RDMA_READ, 2, 0);
	post_new(&f->a, IBV_WR_RDMA_WRITE_WITH_IMM, 3, 0);
	for (uint64_t id = 1; id <= 3; id++)
		EXPECT_SEND(&f->a, id, IBV_WC_SUCCESS);
	EXPECT_RECV(&f->b, 4, IBV_WC_SUCCESS);
}

TEST(last_byte_of_a_region_is_within_it, ONCE)
{
	pair_connect(f);
	f->a.peer.buffer += BUFFER_SIZE - 1;
	post_new(&f->a, IBV_WR_RDMA_READ, 1, 1);
	EXPECT_SEND(&f->a, 1, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->a.buffer, &f->b, BUFFER_SIZE - 1, 1);
}

static void check_many_reads(struct fixture *f, uint8_t read_depth)
{
	enum {
		READS = 200,
		LENGTH = 100
	};

	f->setup.read_depth = read_depth;
	f->setup.depth = READS;
	pair_connect(f);
	for (size_t i = 0; i < READS; i++) {
		struct request read = request_new(&f->a, IBV_WR_RDMA_READ, i, LENGTH);

		read.sge[0].addr += i * LENGTH;
		read.wr.wr.rdma.remote_addr += i * LENGTH;
		post(&f->a, &read);
	}
	for (size_t i = 0; i < READS; i++)
		EXPECT_SEND(&f->a, i, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->a.buffer, &f->b, 0, (size_t)READS * LENGTH);
}

TEST(reads_beyond_the_read_depth_wait_their_turn, ONCE)
{
	check_many_reads(f, 1);
}

TEST(greatest_read_depth_works, ONCE)
{
	int depth = MIN(f->device.max_qp_rd_atom, f->device.max_qp_init_rd_atom);

	check_many_reads(f, (uint8_t)MIN(depth, 128));
}
