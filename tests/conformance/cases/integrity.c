/* Every byte arrives, and no other changes, at many sizes, alignments and MTUs. */
#include "harness/suite.h"

enum {
	GUARD = 64,
	MIB = 1 << 20
};

static const struct alignment {
	size_t source, sink;
} ALIGNMENTS[] = { { 0, 0 }, { 1, 0 }, { 0, 3 }, { 7, 61 }, { PAGE - 1, PAGE - 5 } };

static void transfer(struct fixture *f, enum ibv_wr_opcode opcode, uint32_t length,
		     struct alignment at)
{
	bool reads = opcode == IBV_WR_RDMA_READ;
	struct side *source = reads ? &f->b : &f->a;
	struct side *sink = reads ? &f->a : &f->b;
	size_t start = at.sink + f->header;
	struct request request = request_new(&f->a, opcode, 1, length);

	note("%u bytes from offset %zu to %zu", length, at.source, at.sink);
	pattern_fill(sink->buffer, start + length + GUARD, sink->seed);
	request.sge[0].addr += reads ? at.sink : at.source;
	if (opcode != IBV_WR_SEND)
		request.wr.wr.rdma.remote_addr += reads ? at.source : at.sink;
	if (!reads)
		post_recv(&f->b, 2, at.sink, opcode == IBV_WR_SEND ? length : 0);
	post(&f->a, &request);
	/* Long messages get more than the usual patience, at a rate that any device exceeds. */
	struct wait wait = wait_start(patience_ms + (int)(length / MIB) * 100);
	struct ibv_wc wc;

	while (ibv_poll_cq(f->a.send_cq, 1, &wc) == 0)
		CHECK(wait_again(&wait));
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
	if (!reads)
		wc = EXPECT_RECV(&f->b, 2, IBV_WC_SUCCESS);
	CHECK_EQ(wc.byte_len, f->header + length);
	EXPECT_UNTOUCHED(sink, 0, at.sink);
	EXPECT_BYTES(sink->buffer + start, source, at.source, length);
	EXPECT_UNTOUCHED(sink, start + length, GUARD);
}

/* Each power of two and its neighbours, which takes in the edges of words, packets and pages. */
static void sweep(struct fixture *f, enum ibv_wr_opcode opcode)
{
	uint32_t longest = f->setup.qp_type == IBV_QPT_UD ? f->mtu_bytes : 4 * PAGE + 1;

	pair_connect(f);
	for (uint32_t power = 2; power <= longest; power *= 2)
		for (uint32_t length = power - 1; length <= MIN(power + 1, longest); length++)
			for (size_t i = 0; i < COUNT(ALIGNMENTS); i++)
				transfer(f, opcode, length, ALIGNMENTS[i]);
}

TEST(sends_of_every_size_and_alignment, ALL_TYPES)
{
	sweep(f, IBV_WR_SEND);
}

TEST(writes_of_every_size_and_alignment, CONNECTED)
{
	sweep(f, IBV_WR_RDMA_WRITE_WITH_IMM);
}

TEST(reads_of_every_size_and_alignment, ONCE)
{
	sweep(f, IBV_WR_RDMA_READ);
}

static void transfer_each_way(struct fixture *f, uint32_t length)
{
	const struct alignment odd = { 5, 9 };

	pair_connect(f);
	transfer(f, IBV_WR_SEND, length, odd);
	transfer(f, IBV_WR_RDMA_WRITE_WITH_IMM, length, odd);
	pattern_fill(f->b.buffer, f->setup.buffer_size, f->b.seed);
	transfer(f, IBV_WR_RDMA_READ, length, odd);
	pattern_fill(f->a.buffer, f->setup.buffer_size, f->a.seed);
}

TEST(every_path_mtu_carries_long_messages, ONCE)
{
	for (f->setup.mtu = IBV_MTU_256; f->setup.mtu <= f->port.active_mtu; f->setup.mtu++) {
		f->a.qp = f->b.qp = NULL;
		transfer_each_way(f, 3 * PAGE + 2);
	}
}

TEST(messages_of_megabytes, ONCE)
{
	f->setup.buffer_size = 2 * MIB + PAGE;
	transfer_each_way(f, 2 * MIB + 3);
}

TEST(longest_message_that_the_port_allows, LARGE)
{
	f->setup.buffer_size = (size_t)f->port.max_msg_sz + PAGE;
	size_t memory = (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);

	skip_unless(memory > 3 * f->setup.buffer_size, "the machine has too little memory");
	transfer_each_way(f, f->port.max_msg_sz);
}
