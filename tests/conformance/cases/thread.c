/* Verbs called from several threads at once. */
#include "harness/suite.h"

#include <pthread.h>

enum {
	THREADS = 4,
	ROUNDS = 100,
	TOTAL = THREADS * ROUNDS
};

struct worker {
	struct fixture *f;
	size_t index;
	pthread_t thread;
};

static void run_workers(struct fixture *f, void *(*body)(void *))
{
	struct worker workers[THREADS];

	for (size_t i = 0; i < THREADS; i++) {
		workers[i] = (struct worker){ .f = f, .index = i };
		CHECK_OK(pthread_create(&workers[i].thread, NULL, body, &workers[i]));
	}
	for (size_t i = 0; i < THREADS; i++)
		CHECK_OK(pthread_join(workers[i].thread, NULL));
}

/* Each send carries its own id as its immediate. */
static void send_numbered(const struct side *side, size_t index)
{
	for (uint32_t round = 0; round < ROUNDS; round++) {
		uint32_t id = (uint32_t)index * ROUNDS + round;
		struct request send = request_new(side, IBV_WR_SEND_WITH_IMM, id, 64);

		send.wr.imm_data = htobe32(id);
		post(side, &send);
	}
}

static void check_each_thread_in_order(struct fixture *f, void *(*sender)(void *))
{
	uint32_t next[THREADS] = { 0 };

	f->setup.depth = TOTAL;
	pair_connect(f);
	for (uint64_t id = 0; id < TOTAL; id++)
		post_recv(&f->b, id, id * 64, 64);
	run_workers(f, sender);
	for (int i = 0; i < TOTAL; i++) {
		struct ibv_wc wc = next_completion(HERE, f->b.recv_cq);
		uint32_t id = be32toh(wc.imm_data);

		CHECK(wc.status == IBV_WC_SUCCESS && id < TOTAL);
		CHECK_EQ(id % ROUNDS, next[id / ROUNDS]++);
		CHECK_EQ(next_completion(HERE, f->a.send_cq).status, IBV_WC_SUCCESS);
	}
	for (size_t id = 0; id < TOTAL; id++)
		EXPECT_BYTES(f->b.buffer + id * 64, &f->a, 0, 64);
}

static void *send_on_the_shared_qp(void *argument)
{
	const struct worker *worker = argument;

	send_numbered(&worker->f->a, worker->index);
	return NULL;
}

TEST(threads_share_a_qp, BOTH_APIS)
{
	check_each_thread_in_order(f, send_on_the_shared_qp);
}

static void *send_on_an_own_qp(void *argument)
{
	const struct worker *worker = argument;
	struct side a = side_sibling(&worker->f->a);
	struct side b = side_sibling(&worker->f->b);

	sides_connect(&a, &b);
	send_numbered(&a, worker->index);
	return NULL;
}

TEST(threads_share_an_srq_and_cqs, ONCE)
{
	f->setup.with_srq = true;
	check_each_thread_in_order(f, send_on_an_own_qp);
}

static void *add_on_an_own_qp(void *argument)
{
	const struct worker *worker = argument;
	struct side a = { .fixture = worker->f };
	struct side b = side_sibling(&worker->f->b);

	sides_connect(&a, &b);
	struct request add = request_new(&a, IBV_WR_ATOMIC_FETCH_AND_ADD, 1, 8);

	add.wr.wr.atomic.compare_add = 1;
	for (int round = 0; round < ROUNDS; round++)
		EXPECT_OUTCOME(&a, &add, IBV_WC_SUCCESS);
	return NULL;
}

TEST(atomics_from_many_contexts_lose_no_update, ONCE)
{
	need_atomics(f);
	side_open(&f->b);
	uint64_t *counter = (void *)f->b.buffer;

	*counter = 0;
	run_workers(f, add_on_an_own_qp);
	CHECK_EQ(*counter, TOTAL);
}

static void *make_use_and_destroy(void *argument)
{
	const struct worker *worker = argument;

	for (int round = 0; round < 5; round++) {
		struct side side = { .fixture = worker->f, .context = worker->f->a.context };

		side_open(&side);
		side_connect(&side, side_address(&side));
		EXPECT_DELIVERY(&side, &side);
		CHECK_OK(ibv_destroy_qp(side.qp));
		CHECK_OK(ibv_destroy_cq(side.send_cq));
		CHECK_OK(ibv_destroy_cq(side.recv_cq));
		CHECK_OK(ibv_dereg_mr(side.mr));
		CHECK_OK(ibv_dealloc_pd(side.pd));
	}
	return NULL;
}

TEST(threads_make_and_destroy_objects_in_one_context, ONCE)
{
	run_workers(f, make_use_and_destroy);
}

/* One thread registers the pages that the others are counting in. */
static void *count_or_register(void *argument)
{
	enum {
		STORES = 2000000
	};
	const struct worker *worker = argument;
	uint8_t *memory = worker->f->a.buffer;
	volatile uint64_t *counter = (void *)(memory + worker->index * PAGE);

	if (worker->index == THREADS - 1) {
		for (int round = 0; round < 20; round++)
			CHECK_OK(ibv_dereg_mr(memory_register(worker->f->a.pd, memory, BUFFER_SIZE,
							      FULL_ACCESS)));
		return NULL;
	}
	for (int i = 0; i < STORES; i++)
		*counter += 1;
	CHECK_EQ(*counter, STORES);
	return NULL;
}

TEST(registration_loses_no_store_of_another_thread, ONCE)
{
	f->a.buffer = memory_map(BUFFER_SIZE);
	run_workers(f, count_or_register);
}
