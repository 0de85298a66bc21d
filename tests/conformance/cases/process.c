/* Two processes: a target that sleeps, is stopped or dies; fork and exec. */
#include "harness/suite.h"

#include <signal.h>
#include <sys/wait.h>

enum {
	LENGTH = 3 * PAGE,
	SECOND = 4 * PAGE,
	COUNTER = 8 * PAGE,
	ROUNDS = 100
};

static void sleep_until_killed(struct fixture *f, const struct peer *parent)
{
	(void)f;
	peer_meet(parent);
}

static void sleep_then_check_memory(struct fixture *f, const struct peer *parent)
{
	uint64_t *counter = (void *)(f->b.buffer + COUNTER);

	*counter = 40;
	post_recv(&f->b, 1, COUNTER + PAGE, 64);
	peer_meet(parent);
	peer_meet(parent);
	EXPECT_BYTES(f->b.buffer, &f->a, 0, LENGTH);
	CHECK_EQ(*counter, 42);
	EXPECT_RECV(&f->b, 1, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->b.buffer + COUNTER + PAGE, &f->a, 0, 64);
}

static void run_every_operation(struct fixture *f)
{
	struct request write = request_new(&f->a, IBV_WR_RDMA_WRITE, 1, LENGTH);
	struct request read = request_new(&f->a, IBV_WR_RDMA_READ, 2, LENGTH);
	struct request add = request_new(&f->a, IBV_WR_ATOMIC_FETCH_AND_ADD, 3, 8);
	struct request send = request_new(&f->a, IBV_WR_SEND, 4, 64);

	read.sge[0].addr += SECOND;
	read.wr.wr.rdma.remote_addr += SECOND;
	add.sge[0].addr += COUNTER;
	add.wr.wr.atomic.remote_addr += COUNTER;
	add.wr.wr.atomic.compare_add = 2;
	EXPECT_OUTCOME(&f->a, &write, IBV_WC_SUCCESS);
	EXPECT_OUTCOME(&f->a, &read, IBV_WC_SUCCESS);
	EXPECT_OUTCOME(&f->a, &add, IBV_WC_SUCCESS);
	EXPECT_OUTCOME(&f->a, &send, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->a.buffer + SECOND, &f->b, SECOND, LENGTH);
}

static void stop(pid_t pid)
{
	int status = 0;

	CHECK_OK(kill(pid, SIGSTOP));
	CHECK_EQ(waitpid(pid, &status, WUNTRACED), pid);
	CHECK(WIFSTOPPED(status));
}

TEST(operations_need_nothing_from_a_sleeping_target, ONCE)
{
	need_atomics(f);
	struct peer target = peer_start(f, sleep_then_check_memory);

	peer_meet(&target);
	run_every_operation(f);
	peer_meet(&target);
	child_join(target.pid);
}

TEST(operations_need_nothing_from_a_stopped_target, ONCE)
{
	need_atomics(f);
	struct peer target = peer_start(f, sleep_then_check_memory);

	peer_meet(&target);
	stop(target.pid);
	run_every_operation(f);
	CHECK_OK(kill(target.pid, SIGCONT));
	peer_meet(&target);
	child_join(target.pid);
}

static void send_then_sleep(struct fixture *f, const struct peer *parent)
{
	post_new(&f->b, IBV_WR_SEND, 1, LENGTH);
	peer_meet(parent);
	peer_meet(parent);
	EXPECT_SEND(&f->b, 1, IBV_WC_SUCCESS);
}

TEST(send_is_retried_while_its_sender_is_stopped, ONCE)
{
	struct peer sender = peer_start(f, send_then_sleep);

	peer_meet(&sender);
	stop(sender.pid);
	post_recv(&f->a, 2, 0, LENGTH);
	EXPECT_RECV(&f->a, 2, IBV_WC_SUCCESS);
	EXPECT_BYTES(f->a.buffer, &f->b, 0, LENGTH);
	CHECK_OK(kill(sender.pid, SIGCONT));
	peer_meet(&sender);
	child_join(sender.pid);
}

static void echo_on_events(struct fixture *f, const struct peer *parent)
{
	struct ibv_cq *cq = NULL;
	void *context = NULL;

	post_recv(&f->b, 0, 0, 64);
	CHECK_OK(ibv_req_notify_cq(f->b.recv_cq, 0));
	peer_meet(parent);
	for (uint64_t round = 0; round < ROUNDS; round++) {
		struct request echo = request_new(&f->b, IBV_WR_SEND, round, 64);

		CHECK_OK(ibv_get_cq_event(f->b.channel, &cq, &context));
		ibv_ack_cq_events(cq, 1);
		EXPECT_RECV(&f->b, round, IBV_WC_SUCCESS);
		CHECK_OK(ibv_req_notify_cq(cq, 0));
		post_recv(&f->b, round + 1, (round + 1) % 2 * PAGE, 64);
		echo.sge[0].addr += round % 2 * PAGE + f->header;
		EXPECT_OUTCOME(&f->b, &echo, IBV_WC_SUCCESS);
	}
}

TEST(message_wakes_a_process_that_waits_on_a_channel, ALL_TYPES)
{
	f->setup.with_channel = true;
	struct peer echo = peer_start(f, echo_on_events);

	peer_meet(&echo);
	for (uint64_t round = 0; round < ROUNDS; round++) {
		struct request send = request_new(&f->a, IBV_WR_SEND, round, 64);

		send.sge[0].addr += round;
		post_recv(&f->a, round, PAGE, 64);
		EXPECT_OUTCOME(&f->a, &send, IBV_WC_SUCCESS);
		EXPECT_RECV(&f->a, round, IBV_WC_SUCCESS);
		EXPECT_BYTES(f->a.buffer + PAGE + f->header, &f->a, round, 64);
	}
	child_join(echo.pid);
}

static struct peer start_mortal(struct fixture *f, peer_body *body)
{
	f->setup.timeout = 13; /* 34 ms */
	f->setup.retry_count = 3;
	return peer_start(f, body);
}

/* The kernel may release a dead process's objects a little after it is reaped. */
static void check_peer_is_gone(struct fixture *f)
{
	struct wait wait = wait_start(patience_ms);
	enum ibv_wc_status status = IBV_WC_SUCCESS;

	while (status == IBV_WC_SUCCESS && wait_again(&wait)) {
		post_new(&f->a, IBV_WR_RDMA_WRITE, 1, LENGTH);
		status = next_completion(HERE, f->a.send_cq).status;
	}
	CHECK_EQ(status, IBV_WC_RETRY_EXC_ERR);
	EXPECT_STATE(&f->a, IBV_QPS_ERR);
}

TEST(killed_target_makes_retries_run_out, ONCE)
{
	struct peer target = start_mortal(f, sleep_until_killed);

	post_new(&f->a, IBV_WR_RDMA_WRITE, 1, LENGTH);
	EXPECT_SEND(&f->a, 1, IBV_WC_SUCCESS);
	child_kill(target.pid);
	check_peer_is_gone(f);
}

TEST(send_that_waits_for_a_receive_fails_when_the_target_is_killed, ONCE)
{
	struct peer target = start_mortal(f, sleep_until_killed);

	post_new(&f->a, IBV_WR_SEND, 1, 64);
	EXPECT_QUIET(f->a.send_cq);
	child_kill(target.pid);
	EXPECT_SEND(&f->a, 1, IBV_WC_RETRY_EXC_ERR);
}

static void write_without_end(struct fixture *f, const struct peer *parent)
{
	peer_meet(parent);
	for (;;) {
		post_new(&f->b, IBV_WR_RDMA_WRITE, 1, BUFFER_SIZE);
		EXPECT_SEND(&f->b, 1, IBV_WC_SUCCESS);
	}
}

TEST(writer_killed_in_mid_flight_does_not_hold_its_target_up, ONCE)
{
	struct peer writer = peer_start(f, write_without_end);

	peer_meet(&writer);
	sleep_ms(QUIET_MS);
	child_kill(writer.pid);
	CHECK_OK(ibv_destroy_qp(f->a.qp));
	CHECK_OK(ibv_dereg_mr(f->a.mr));
	f->a = (struct side){ .fixture = f, .seed = f->a.seed, .context = f->a.context };
	pair_connect(f);
	EXPECT_DELIVERY(&f->b, &f->a);
}

static void write_until_refused(struct fixture *f, const struct peer *parent)
{
	enum ibv_wc_status status = IBV_WC_SUCCESS;

	peer_meet(parent);
	while (status == IBV_WC_SUCCESS) {
		post_new(&f->b, IBV_WR_RDMA_WRITE, 1, BUFFER_SIZE);
		status = next_completion(HERE, f->b.send_cq).status;
	}
	CHECK_EQ(status, IBV_WC_REM_ACCESS_ERR);
}

TEST(no_byte_arrives_once_deregistration_returns, ONCE)
{
	struct peer writer = peer_start(f, write_until_refused);

	peer_meet(&writer);
	sleep_ms(QUIET_MS);
	CHECK_OK(ibv_dereg_mr(f->a.mr));
	pattern_fill(f->a.buffer, BUFFER_SIZE, f->a.seed);
	child_join(writer.pid);
	EXPECT_UNTOUCHED(&f->a, 0, BUFFER_SIZE);
}

static void check_write_lands(struct fixture *f)
{
	post_new(&f->a, IBV_WR_RDMA_WRITE, 1, LENGTH);
	EXPECT_SEND(&f->a, 1, IBV_WC_SUCCESS);
	EXPECT_DELIVERY(&f->a, &f->b);
	EXPECT_BYTES(f->b.buffer, &f->a, 0, LENGTH);
}

TEST(forked_child_has_its_own_copy_of_registered_memory, ONCE)
{
	int written[2];

	pair_connect(f);
	CHECK_OK(pipe(written));
	pid_t pid = child_fork();

	if (pid == 0) {
		CHECK(readable_within(written[0], patience_ms));
		EXPECT_UNTOUCHED(&f->b, 0, BUFFER_SIZE);
		memset(f->b.buffer, 0, BUFFER_SIZE);
		_exit(EXIT_SUCCESS);
	}
	check_write_lands(f);
	CHECK_EQ(write(written[1], "", 1), 1);
	child_join(pid);
	EXPECT_BYTES(f->b.buffer, &f->a, 0, LENGTH);
	EXPECT_DELIVERY(&f->b, &f->a);
}

static void run_another_program(void)
{
	pid_t pid = child_fork();

	if (pid == 0) {
		execlp("true", "true", NULL);
		fail_with_errno(HERE, "exec");
	}
	child_join(pid);
}

TEST(connection_outlives_a_child_that_execs, ONCE)
{
	pair_connect(f);
	run_another_program();
	check_write_lands(f);
}

TEST(connection_outlives_a_child_after_fork_init, ONCE)
{
	CHECK_OK(ibv_fork_init());
	pair_connect(f);
	run_another_program();
	check_write_lands(f);
}

static void become_another_program(struct fixture *f, const struct peer *parent)
{
	(void)f;
	peer_meet(parent);
	execlp("sleep", "sleep", "60", NULL);
	fail_with_errno(HERE, "exec");
}

TEST(exec_releases_the_programs_objects, ONCE)
{
	struct peer target = start_mortal(f, become_another_program);

	peer_meet(&target);
	CHECK(readable_within(target.socket, patience_ms)); /* exec closes it */
	check_peer_is_gone(f);
}
