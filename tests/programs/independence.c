/* The adapter waits for no program, and asks little of any: independence CASE... */
#include "cases.h"
#include "rc_connect.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define REGION_BYTES ((size_t)1 << 16)
#define LONG_BYTES ((size_t)256 << 20)
#define HALTS 60
#define PEERS 40
#define MOST_HIDDEN 16
#define MOST_STACK 2048
#define STACK_BYTES ((size_t)1 << 18)
#define PAINT 0xa5
#define PATIENCE_S 120

/* One queue pair, with a CQ and a region of its own. */
struct end {
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	volatile uint64_t *words;
	struct seat {
		_Atomic uint32_t qpn, is_connected;
		uint32_t rkey;
		uint64_t address;
	} peer;
};

/* What the processes of a case share. */
static struct board {
	struct seat seats[PEERS][2];
	_Atomic uint64_t seen, added;
	_Atomic bool is_parked, is_over;
} * board;

static struct ibv_pd *pd;
static struct end in_handler;

static void *map(size_t bytes, int sharing)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

	need(memory != MAP_FAILED, "mmap");
	return memory;
}

static void open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	need(devices && devices[0], "ibv_get_device_list");

	struct ibv_context *context = ibv_open_device(devices[0]);

	need(context && (pd = ibv_alloc_pd(context)), "ibv_open_device");
	ibv_free_device_list(devices);
}

/* With `sibling`, it has that one's region. */
static struct end make_end(size_t bytes, const struct end *sibling)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, 16, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 8, 8, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct end end = { .mr = sibling ? sibling->mr
					 : ibv_reg_mr(pd, map(bytes, MAP_PRIVATE), bytes, ACCESS) };

	need(cq && end.mr && (end.qp = ibv_create_qp(pd, &init)), "making an end");
	end.words = end.mr->addr;
	return end;
}

static void take_seat(const struct end *end, struct seat *seat)
{
	seat->rkey = end->mr->rkey;
	seat->address = (uintptr_t)end->mr->addr;
	seat->qpn = end->qp->qp_num;
}

static void connect_end(struct end *end, const struct seat *peer)
{
	end->peer.rkey = peer->rkey;
	end->peer.address = peer->address;
	connect_to(end->qp, peer->qpn, 16, 7);
}

static void meet(struct end *end, int line, int side)
{
	struct seat *own = &board->seats[line][side], *peer = &board->seats[line][!side];

	take_seat(end, own);
	while (!peer->qpn)
		usleep(100);
	connect_end(end, peer);
	own->is_connected = true;
	while (!peer->is_connected)
		usleep(100);
}

static void join(struct end *a, struct end *b)
{
	struct seat seats[2];

	take_seat(a, &seats[0]);
	take_seat(b, &seats[1]);
	connect_end(a, &seats[1]);
	connect_end(b, &seats[0]);
}

/* Between the first word of each end, or from the second at ours. */
static int post(const struct end *end, enum ibv_wr_opcode opcode, size_t bytes, uint64_t operand)
{
	static _Thread_local struct ibv_send_wr *bad;
	struct ibv_sge sge = { (uintptr_t)&end->words[bytes < REGION_BYTES], (uint32_t)bytes,
			       end->mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge,
				  .num_sge = 1,
				  .opcode = opcode,
				  .send_flags = IBV_SEND_SIGNALED,
				  .wr.rdma = { end->peer.address, end->peer.rkey } };

	if (opcode == IBV_WR_ATOMIC_FETCH_AND_ADD) {
		wr.wr.atomic.rkey = end->peer.rkey;
		wr.wr.atomic.compare_add = operand;
	}
	return ibv_post_send(end->qp, &wr, &bad);
}

static void post_receive(const struct end *end)
{
	struct ibv_sge sge = { (uintptr_t)end->words, (uint32_t)end->mr->length, end->mr->lkey };
	struct ibv_recv_wr *bad;

	OK(ibv_post_recv(end->qp, &(struct ibv_recv_wr){ .sg_list = &sge, .num_sge = 1 }, &bad));
}

static enum ibv_wc_status await(const struct end *end)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(end->qp->send_cq, 1, &wc))
		sched_yield();
	return wc.status;
}

static void execute(const struct end *end, enum ibv_wr_opcode opcode, size_t bytes,
		    uint64_t operand)
{
	OK(post(end, opcode, bytes, operand));
	EQUAL(await(end), IBV_WC_SUCCESS);
}

static void add(const struct end *end, uint64_t operand)
{
	execute(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, operand);
}

static void begin(void)
{
	board = map(sizeof(*board), MAP_SHARED);
	alarm(PATIENCE_S);
	srand48(1);
}

/* The child plays side 1 of that line. */
static pid_t spawn(void (*play)(const struct end *end), int line)
{
	const pid_t child = fork();

	need(child >= 0, "fork");
	if (child)
		return child;
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	open_device();

	struct end end = make_end(REGION_BYTES, NULL);

	meet(&end, line, 1);
	play(&end);
	_exit(0);
}

static void reap(pid_t child)
{
	int status;

	board->is_over = true;
	EQUAL(waitpid(child, &status, 0), child);
	EQUAL(status, 0);
}

static void sleep_in_handler(int signal)
{
	(void)signal;
	for (board->is_parked = true; board->is_parked;)
		nanosleep(&(struct timespec){ .tv_nsec = 100000 }, NULL);
}

static void spin_in_handler(int signal)
{
	(void)signal;
	for (board->is_parked = true; board->is_parked;)
		continue;
}

/* A stop, a handler that sleeps and one that spins take turns. */
static void halt(pid_t poster, int round)
{
	static const int signals[] = { SIGSTOP, SIGUSR1, SIGUSR2 };

	usleep((useconds_t)(200 + lrand48() % 500));
	kill(poster, signals[round % 3]);
	if (round % 3 == 0)
		waitpid(poster, NULL, WUNTRACED);
	while (round % 3 && !board->is_parked)
		usleep(50);
}

static void resume(pid_t poster)
{
	board->is_parked = false;
	kill(poster, SIGCONT);
}

static void catch_halts(void)
{
	(void)signal(SIGUSR1, sleep_in_handler);
	(void)signal(SIGUSR2, spin_in_handler);
}

/* It needs both of the queue pair's locks. */
static void touch(const struct end *end)
{
	OK(ibv_modify_qp(end->qp, &(struct ibv_qp_attr){ .min_rnr_timer = 1 },
			 IBV_QP_MIN_RNR_TIMER));
}

static void write_numbers(const struct end *end)
{
	for (uint64_t number = 1; !board->is_over; number++) {
		end->words[1] = number;
		execute(end, IBV_WR_RDMA_WRITE, 8, 0);
	}
}

static void a_halted_write_arrives_once(void)
{
	catch_halts();

	const pid_t poster = spawn(write_numbers, 0);

	open_device();

	struct end end = make_end(REGION_BYTES, NULL);
	uint64_t last = 0;

	meet(&end, 0, 0);
	for (int round = 0; round < HALTS; round++) {
		halt(poster, round);

		/* The number is taken out, so that the service cannot tell whether it came. */
		const uint64_t number = __atomic_exchange_n(end.words, 0, __ATOMIC_SEQ_CST);

		EQUAL(!number || number > last, true);
		last = number ?: last;
		touch(&end);
		usleep(2000);
		EQUAL(!end.words[0] || end.words[0] > last, true);
		resume(poster);
		for (uint64_t next; (next = end.words[0]) <= last; sched_yield())
			EQUAL(next, 0);
	}
	reap(poster);
}

static void write_until_refused(const struct end *end)
{
	end->words[1] = 1;
	while (!post(end, IBV_WR_RDMA_WRITE, REGION_BYTES, 0) && await(end) == IBV_WC_SUCCESS)
		continue;
}

static void nothing_arrives_after_deregistration(void)
{
	pid_t posters[PEERS / 2];

	catch_halts();
	for (int line = 0; line < PEERS / 2; line++)
		posters[line] = spawn(write_until_refused, line);
	open_device();
	for (int line = 0; line < PEERS / 2; line++) {
		struct end end = make_end(REGION_BYTES, NULL);

		meet(&end, line, 0);
		while (!end.words[1])
			usleep(100);
		halt(posters[line], line);
		OK(ibv_dereg_mr(end.mr));
		end.words[1] = 0;
		resume(posters[line]);
		reap(posters[line]);
		EQUAL(end.words[1], 0);
	}
}

static void add_ones(const struct end *end)
{
	for (; !board->is_over; board->added++)
		add(end, 1);
}

/* Returns our end of a second connection to the region of `target`. */
static struct end reach_own(const struct end *target)
{
	struct end near = make_end(REGION_BYTES, NULL), far = make_end(0, target);

	join(&near, &far);
	return near;
}

static void atomics_pass_a_halted_one_and_each_counts_once(void)
{
	catch_halts();

	const pid_t poster = spawn(add_ones, 0);

	open_device();

	struct end end = make_end(REGION_BYTES, NULL);
	const struct end own = reach_own(&end);

	meet(&end, 0, 0);
	for (int round = 0; round < HALTS; round++) {
		halt(poster, round);
		add(&own, 1);
		resume(poster);
	}
	reap(poster);
	EQUAL(end.words[0], board->added + HALTS);
}

static void add_in_handler(int signal)
{
	(void)signal;
	add(&in_handler, 1); /* NOLINT(bugprone-signal-handler): that is what is tested. */
	board->seen++;
}

static void add_with_handler(const struct end *end)
{
	in_handler = make_end(REGION_BYTES, NULL);
	meet(&in_handler, 1, 1);
	(void)signal(SIGUSR1, add_in_handler);
	add_ones(end);
}

static void a_handler_posts_in_the_middle_of_a_post(void)
{
	const pid_t poster = spawn(add_with_handler, 0);

	open_device();

	struct end end = make_end(REGION_BYTES, NULL), second = make_end(0, &end);

	meet(&end, 0, 0);
	meet(&second, 1, 0);
	while (!board->added)
		usleep(100);
	for (uint64_t round = 0; round < HALTS; round++) {
		kill(poster, SIGUSR1);
		while (board->seen == round)
			usleep(200);
	}
	reap(poster);
	EQUAL(end.words[0], board->added + HALTS);
}

static void an_atomic_undoes_no_write_and_no_store_beside_it(void)
{
	const pid_t poster = spawn(add_ones, 0);

	open_device();

	struct end end = make_end(REGION_BYTES, NULL);
	const struct end own = reach_own(&end);
	volatile uint32_t *halves = (volatile uint32_t *)end.words;

	meet(&end, 0, 0);
	while (!board->added)
		usleep(100);
	/* Each write moves the very bytes that the additions change far ahead. */
	for (uint32_t round = 1; round < 2000; round++) {
		halves[1] = round;
		own.words[1] = round << 20;
		execute(&own, IBV_WR_RDMA_WRITE, 4, 0);
		usleep(20);
		EQUAL(halves[0] >= round << 20, true);
		EQUAL(halves[1], round);
	}
	reap(poster);
}

static void commands_are_served_during_a_long_retry(void)
{
	open_device();

	struct end sender = make_end(LONG_BYTES, NULL), receiver = make_end(LONG_BYTES, NULL);
	const size_t last = LONG_BYTES / sizeof(uint64_t) - 1;
	bool was_served = false;

	join(&sender, &receiver);
	sender.words[0] = sender.words[last] = 1;
	OK(post(&sender, IBV_WR_SEND, LONG_BYTES, 0));
	usleep(5000);
	post_receive(&receiver);
	while (!receiver.words[last]) {
		const bool had_begun = receiver.words[0];

		OK(ibv_dealloc_pd(ibv_alloc_pd(pd->context)));
		was_served |= had_begun && !receiver.words[last];
	}
	EQUAL(await(&sender), IBV_WC_SUCCESS);
	EQUAL(was_served, true);
}

static void stand_by(const struct end *end)
{
	while (!board->is_over)
		usleep(10000);
	EQUAL(end->words[0], 7);
}

static int count_descriptors(void)
{
	DIR *listing = opendir("/proc/self/fd");
	int count = 0;

	need(listing != NULL, "opendir");
	while (readdir(listing))
		count++;
	closedir(listing);
	return count;
}

static void many_peers_take_few_descriptors(void)
{
	const int before = count_descriptors();
	struct end ends[PEERS];
	pid_t peers[PEERS];

	for (int line = 0; line < PEERS; line++)
		peers[line] = spawn(stand_by, line);
	open_device();
	for (int line = 0; line < PEERS; line++) {
		ends[line] = make_end(REGION_BYTES, NULL);
		ends[line].words[1] = 7;
		meet(&ends[line], line, 0);
	}
	for (int turn = 0; turn < 100 * PEERS; turn++)
		execute(&ends[turn % PEERS], IBV_WR_RDMA_WRITE, 8, 0);
	/* The device has two that the program knows of. */
	EQUAL(count_descriptors() - before <= MOST_HIDDEN + 2, true);
	for (int line = 0; line < PEERS; line++)
		reap(peers[line]);
}

struct measured_post {
	const struct end *end;
	enum ibv_wr_opcode opcode;
	size_t bytes;
	const uint8_t *stack;
	size_t depth;
};

static void *post_and_measure(void *argument)
{
	struct measured_post *measured = argument;
	const uint8_t *deepest = measured->stack;

	post(measured->end, measured->opcode, measured->bytes, 1);
	while (*deepest == PAINT)
		deepest++;
	measured->depth = (size_t)((const uint8_t *)__builtin_frame_address(0) - deepest);
	return NULL;
}

static size_t stack_of_post(const struct end *end, enum ibv_wr_opcode opcode, size_t bytes)
{
	uint8_t *stack = memset(map(STACK_BYTES, MAP_PRIVATE), PAINT, STACK_BYTES);
	struct measured_post measured = { end, opcode, bytes, stack, 0 };
	pthread_attr_t attributes;
	pthread_t thread;

	OK(pthread_attr_init(&attributes) ||
	   pthread_attr_setstack(&attributes, stack, STACK_BYTES));
	OK(pthread_create(&thread, &attributes, post_and_measure, &measured) ||
	   pthread_join(thread, NULL));
	munmap(stack, STACK_BYTES);
	return measured.depth;
}

static void expect_little_stack(const struct end *end, enum ibv_wr_opcode opcode, size_t bytes)
{
	const size_t depth = stack_of_post(end, opcode, bytes);

	EQUAL(depth > MOST_STACK ? depth : 0, 0);
}

/* The first of each kind has more to do, and the last two fail. */
static void a_post_takes_little_stack(void)
{
	static const enum ibv_wr_opcode opcodes[] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
						      IBV_WR_SEND, IBV_WR_ATOMIC_FETCH_AND_ADD };

	open_device();

	struct end near = make_end(REGION_BYTES, NULL), far = make_end(REGION_BYTES, NULL);
	const struct end unconnected = make_end(0, &near);

	join(&near, &far);
	/* The provider binds its own symbols in its first post. */
	EQUAL(post(&unconnected, IBV_WR_SEND, 8, 0), EINVAL);
	for (size_t turn = 0; turn < 400; turn++) {
		const enum ibv_wr_opcode opcode = opcodes[turn % 4];

		if (opcode == IBV_WR_SEND)
			post_receive(&far);
		expect_little_stack(&near, opcode,
				    turn % 4 == 3 || turn % 8 < 4 ? 8 : REGION_BYTES);
		EQUAL(await(&near), IBV_WC_SUCCESS);
		if (opcode == IBV_WR_SEND)
			EQUAL(await(&far), IBV_WC_SUCCESS);
	}
	expect_little_stack(&unconnected, IBV_WR_SEND, 8);
	near.peer.rkey++;
	expect_little_stack(&near, IBV_WR_RDMA_WRITE, 8);
	EQUAL(await(&near), IBV_WC_REM_ACCESS_ERR);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(a_halted_write_arrives_once),
		CASE(nothing_arrives_after_deregistration),
		CASE(atomics_pass_a_halted_one_and_each_counts_once),
		CASE(a_handler_posts_in_the_middle_of_a_post),
		CASE(an_atomic_undoes_no_write_and_no_store_beside_it),
		CASE(commands_are_served_during_a_long_retry),
		CASE(many_peers_take_few_descriptors),
		CASE(a_post_takes_little_stack),
		{ NULL, NULL },
	};

	need(argc == 2, "usage: independence CASE");
	begin();
	return run_cases(cases, argv + 1);
}
