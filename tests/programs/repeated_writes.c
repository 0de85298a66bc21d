/* Short writes that have succeeded vouch for no later one that should fail, and their locks hold up
 * no other poster. */
#include "ends.h"

#include <pthread.h>

enum {
	REPEATS = 8,
	THREADS = 3,
	THREAD_WRITES = 5000,
	HALTS = 9
};

static struct end near, far;
static struct ibv_sge source;

static enum ibv_wc_status write_at(size_t offset, uint32_t length)
{
	struct ibv_sge sge = { source.addr, length, source.lkey };
	struct ibv_send_wr *bad, wr = { .sg_list = &sge,
					.num_sge = 1,
					.opcode = IBV_WR_RDMA_WRITE,
					.send_flags = IBV_SEND_SIGNALED,
					.wr.rdma = { near.peer.address + offset, near.peer.rkey } };

	OK(ibv_post_send(near.qp, &wr, &bad));
	return await(&near);
}

static void repeat(void)
{
	for (uint64_t i = 1; i <= REPEATS; i++) {
		near.words[0] = i;
		EQUAL(write_at(0, 8), IBV_WC_SUCCESS);
		EQUAL(far.words[0], i);
	}
	near.words[0] = UINT64_MAX;
}

static void set_up(void)
{
	begin();
	if (!pd)
		open_device();
	near = make_end(REGION_BYTES, NULL);
	/* This one ends in the middle of a page. */
	far = make_end(REGION_BYTES - 100, NULL);
	join(&near, &far);
	source = (struct ibv_sge){ (uintptr_t)near.words, 0, near.mr->lkey };
	repeat();
}

static void expect_refusal(enum ibv_wc_status status)
{
	EQUAL(write_at(0, 8), status);
	EQUAL(far.words[0], REPEATS);
}

static void every_length_lands_exactly(void)
{
	static uint8_t expected[REGION_BYTES];

	set_up();
	memcpy(expected, far.mr->addr, far.mr->length);
	for (size_t i = 0; i < REGION_BYTES; i++)
		((uint8_t *)near.mr->addr)[i] = (uint8_t)lrand48();
	for (uint32_t length = 1; length < 5000; length += 1 + length / 80 * 99) {
		const size_t room = far.mr->length - length;
		const size_t to = length % 7 ? (size_t)lrand48() % room : room;

		source.addr = (uintptr_t)near.words + (size_t)lrand48() % room;
		memcpy(expected + to, (const void *)source.addr, length);
		EQUAL(write_at(to, length), IBV_WC_SUCCESS);
		EQUAL(memcmp(far.mr->addr, expected, far.mr->length), 0);
	}
}

static void bounds_still_hold(void)
{
	set_up();
	for (int i = 0; i < REPEATS; i++)
		EQUAL(write_at(far.mr->length - 8, 8), IBV_WC_SUCCESS);
	EQUAL(write_at(far.mr->length - 7, 8), IBV_WC_REM_ACCESS_ERR);
	set_up();
	EQUAL(write_at((size_t)-1, 8), IBV_WC_REM_ACCESS_ERR);
	set_up();
	source.addr += REGION_BYTES - 7;
	expect_refusal(IBV_WC_LOC_PROT_ERR);
}

static void deregistration_still_counts(void)
{
	set_up();
	OK(ibv_dereg_mr(far.mr));
	expect_refusal(IBV_WC_REM_ACCESS_ERR);
	set_up();
	OK(ibv_dereg_mr(near.mr));
	expect_refusal(IBV_WC_LOC_PROT_ERR);
}

/* The key stays the same. The rxe provider cannot change a region. */
static void lost_rights_still_count(void)
{
	set_up();
	if (ibv_rereg_mr(far.mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, IBV_ACCESS_LOCAL_WRITE))
		EQUAL(errno, EOPNOTSUPP);
	else
		expect_refusal(IBV_WC_REM_ACCESS_ERR);
	set_up();
	OK(ibv_modify_qp(far.qp, &(struct ibv_qp_attr){ .qp_access_flags = IBV_ACCESS_REMOTE_READ },
			 IBV_QP_ACCESS_FLAGS));
	EQUAL(write_at(0, 8) == IBV_WC_SUCCESS, false);
	EQUAL(far.words[0], REPEATS);
}

/* The region keeps its pages, so the new mapping gets nothing. */
static void writes_follow_the_pages(void)
{
	set_up();
	need(mmap(far.mr->addr, REGION_BYTES, PROT_READ | PROT_WRITE,
		  MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED,
	     "mmap");
	EQUAL(write_at(0, 8), IBV_WC_SUCCESS);
	EQUAL(far.words[0], 0);
	near.words[1] = 0;
	execute(&near, IBV_WR_RDMA_READ, 8, 0);
	EQUAL(near.words[1], UINT64_MAX);
}

static void *write_often(void *unused)
{
	static atomic_int credits = 8; /* the depth of the send queue */
	struct ibv_wc wc;

	for (int left = THREAD_WRITES; left;) {
		if (atomic_fetch_sub(&credits, 1) > 0) {
			OK(post(&near, IBV_WR_RDMA_WRITE, 8, 0));
			left--;
		} else {
			credits++;
			sched_yield();
		}
		for (; ibv_poll_cq(near.qp->send_cq, 1, &wc) == 1; credits++) {
			EQUAL(wc.status, IBV_WC_SUCCESS);
			board->seen++;
		}
	}
	return unused;
}

static void threads_share_a_queue_pair(void)
{
	pthread_t threads[THREADS];

	set_up();
	for (int i = 0; i < THREADS; i++)
		OK(pthread_create(&threads[i], NULL, write_often, NULL));
	for (int i = 0; i < THREADS; i++)
		OK(pthread_join(threads[i], NULL));
	for (; board->seen < (uint64_t)THREADS * THREAD_WRITES; board->seen++)
		EQUAL(await(&near), IBV_WC_SUCCESS);
	repeat();
}

static void write_until_refused(const struct end *end)
{
	catch_halts();
	do {
		end->words[1] = ++board->added;
		OK(post(end, IBV_WR_RDMA_WRITE, 8, 0));
	} while (await(end) == IBV_WC_SUCCESS);
}

/* Every other poster is halted first. */
static void no_byte_follows_a_deregistration(void)
{
	begin();
	open_device();
	for (int line = 0; line < 2 * HALTS; line++) {
		const pid_t poster = spawn(write_until_refused, line);
		struct end end = make_end(REGION_BYTES, NULL);

		meet(&end, line, 0);
		for (const uint64_t start = board->added; end.words[0] < start + REPEATS;)
			usleep(100);
		if (line % 2)
			halt(poster, line / 2);
		OK(ibv_dereg_mr(end.mr));
		end.words[0] = 0;
		resume(poster);
		reap(poster);
		EQUAL(end.words[0], 0);
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(every_length_lands_exactly),	CASE(bounds_still_hold),
		CASE(deregistration_still_counts),	CASE(lost_rights_still_count),
		CASE(writes_follow_the_pages),		CASE(threads_share_a_queue_pair),
		CASE(no_byte_follows_a_deregistration), { NULL, NULL }
	};

	(void)argc;
	return run_cases(cases, argv + 1);
}
