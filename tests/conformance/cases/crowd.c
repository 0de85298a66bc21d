/* More spinning processes than cores. An adapter answers for a process that is off the processor,
 * so a timeout far shorter than the wait for a core must never expire. */
#include "harness/suite.h"

#include <sched.h>

enum {
	SPINNERS = 6,
	DURATION_MS = 400,
	ACK_TIMEOUT_1_MS = 8,
	/* The parent's buffer holds a counter, the sum of the spinners' own counts, and bulk. */
	COUNTER_BYTES = 8,
	TALLY_OFFSET = 8,
	BULK_OFFSET = PAGE,
};

static void keep_to_one_core(void)
{
	const int core = sched_getcpu();
	cpu_set_t cores;

	CHECK_GE(core, 0);
	CPU_ZERO(&cores);
	CPU_SET((size_t)core, &cores);
	CHECK_OK(sched_setaffinity(0, sizeof(cores), &cores));
}

/* Unlike the harness, this never gives up the core. */
static void complete_spinning(const struct side *side, struct request *request)
{
	struct ibv_wc wc;
	int count = 0;

	post(side, request);
	while (count == 0)
		count = ibv_poll_cq(side->send_cq, 1, &wc);
	CHECK_EQ(count, 1);
	CHECK_EQ(wc.status, IBV_WC_SUCCESS);
}

static void move_bulk(const struct side *side, enum ibv_wr_opcode opcode)
{
	struct request bulk = request_new(side, opcode, 1, BUFFER_SIZE - BULK_OFFSET);

	bulk.sge[0].addr += BULK_OFFSET;
	request_aim(&bulk, side->peer.buffer + BULK_OFFSET, side->peer.rkey);
	complete_spinning(side, &bulk);
}

static void add(const struct side *side, size_t offset, uint64_t amount)
{
	struct request addition = request_new(side, IBV_WR_ATOMIC_FETCH_AND_ADD, 2, COUNTER_BYTES);

	request_aim(&addition, side->peer.buffer + offset, side->peer.rkey);
	addition.wr.wr.atomic.compare_add = amount;
	complete_spinning(side, &addition);
}

/* All add to one word, so they often find its lock held by a process that is not running. */
static void spin_on_the_parent(struct fixture *f, const struct peer *parent)
{
	uint64_t rounds = 0;

	peer_meet(parent);
	for (const int64_t end_ns = now_ns() + DURATION_MS * NS_PER_MS; now_ns() < end_ns;) {
		add(&f->b, 0, 1);
		move_bulk(&f->b, rounds++ % 2 ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE);
	}
	add(&f->b, TALLY_OFFSET, rounds);
}

TEST(spinning_processes_on_one_core_never_time_out, ONCE)
{
	struct peer spinners[SPINNERS];

	need_atomics(f);
	keep_to_one_core();
	f->setup.timeout = ACK_TIMEOUT_1_MS;
	f->setup.retry_count = 0;
	for (size_t i = 0; i < SPINNERS; i++) {
		f->a = side_sibling(&f->a);
		spinners[i] = peer_start(f, spin_on_the_parent);
	}
	uint64_t *words = memset(f->a.buffer, 0, TALLY_OFFSET + COUNTER_BYTES);

	for (size_t i = 0; i < SPINNERS; i++)
		peer_meet(&spinners[i]);
	for (size_t i = 0; i < SPINNERS; i++)
		child_join(spinners[i].pid);
	CHECK_GE(words[0], 1);
	CHECK_EQ(words[0], words[TALLY_OFFSET / COUNTER_BYTES]);
}
