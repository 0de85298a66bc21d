/* programs/ends.h: RC queue pairs in forked processes that talk, and ways to halt their posters. */
#pragma once

#include "cases.h"
#include "rc_connect.h"

#include <err.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#define REGION_BYTES ((size_t)1 << 16)
#define MOST_LINES 1000
#define LONGEST_NAP_US 20000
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
	struct seat seats[MOST_LINES][2];
	_Atomic uint64_t seen, added;
	_Atomic bool is_parked, is_over;
} * board;

static struct ibv_pd *pd;

static inline void *map(size_t bytes, int sharing)
{
	void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

	need(memory != MAP_FAILED, "mmap");
	return memory;
}

static inline void open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	if (!devices || !devices[0])
		errx(EXIT_FAILURE, "there is no device");

	struct ibv_context *context = ibv_open_device(devices[0]);

	need(context && (pd = ibv_alloc_pd(context)), "ibv_open_device");
	ibv_free_device_list(devices);
}

/* With `sibling`, it has that one's region. */
static inline struct end make_end(size_t bytes, const struct end *sibling)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, 16, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 8, 8, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct end end = { .mr = sibling ? sibling->mr
					 : ibv_reg_mr(pd, map(bytes, MAP_PRIVATE), bytes, ACCESS) };

	end.qp = cq ? ibv_create_qp(pd, &init) : NULL;
	if (!end.mr || !end.qp)
		err(EXIT_FAILURE, "making an end");
	end.words = end.mr->addr;
	return end;
}

static inline void take_seat(const struct end *end, struct seat *seat)
{
	seat->rkey = end->mr->rkey;
	seat->address = (uintptr_t)end->mr->addr;
	seat->qpn = end->qp->qp_num;
}

static inline void connect_end(struct end *end, const struct seat *peer)
{
	end->peer.rkey = peer->rkey;
	end->peer.address = peer->address;
	connect_to(end->qp, peer->qpn, 16, 7);
}

static inline void meet(struct end *end, int line, int side)
{
	struct seat *own = &board->seats[line][side], *peer = &board->seats[line][!side];

	take_seat(end, own);
	for (useconds_t nap = 100; !peer->qpn; nap += nap < LONGEST_NAP_US ? nap / 4 : 0)
		usleep(nap);
	connect_end(end, peer);
	own->is_connected = true;
	while (!peer->is_connected)
		usleep(100);
}

static inline void join(struct end *a, struct end *b)
{
	struct seat seats[2];

	take_seat(a, &seats[0]);
	take_seat(b, &seats[1]);
	connect_end(a, &seats[1]);
	connect_end(b, &seats[0]);
}

/* Between the first word of each end, or from the second at ours. */
static inline int post(const struct end *end, enum ibv_wr_opcode opcode, size_t bytes,
		       uint64_t operand)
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

static inline void post_receive(const struct end *end)
{
	struct ibv_sge sge = { (uintptr_t)end->words, (uint32_t)end->mr->length, end->mr->lkey };
	struct ibv_recv_wr *bad;

	OK(ibv_post_recv(end->qp, &(struct ibv_recv_wr){ .sg_list = &sge, .num_sge = 1 }, &bad));
}

static inline enum ibv_wc_status await(const struct end *end)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(end->qp->send_cq, 1, &wc))
		sched_yield();
	return wc.status;
}

static inline void execute(const struct end *end, enum ibv_wr_opcode opcode, size_t bytes,
			   uint64_t operand)
{
	OK(post(end, opcode, bytes, operand));
	EQUAL(await(end), IBV_WC_SUCCESS);
}

static inline void add(const struct end *end, uint64_t operand)
{
	execute(end, IBV_WR_ATOMIC_FETCH_AND_ADD, 8, operand);
}

static inline void begin(void)
{
	board = map(sizeof(*board), MAP_SHARED);
	alarm(PATIENCE_S);
	srand48(1);
}

/* The child plays side 1 of that line. */
static inline pid_t spawn(void (*play)(const struct end *end), int line)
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

static inline void reap(pid_t child)
{
	int status;

	board->is_over = true;
	EQUAL(waitpid(child, &status, 0), child);
	EQUAL(status, 0);
}

static inline void sleep_in_handler(int signal)
{
	(void)signal;
	for (board->is_parked = true; board->is_parked;)
		nanosleep(&(struct timespec){ .tv_nsec = 100000 }, NULL);
}

static inline void spin_in_handler(int signal)
{
	(void)signal;
	for (board->is_parked = true; board->is_parked;)
		continue;
}

/* A stop, a handler that sleeps and one that spins take turns. */
static inline void halt(pid_t poster, int round)
{
	static const int signals[] = { SIGSTOP, SIGUSR1, SIGUSR2 };

	usleep((useconds_t)(200 + lrand48() % 500));
	kill(poster, signals[round % 3]);
	if (round % 3 == 0)
		waitpid(poster, NULL, WUNTRACED);
	while (round % 3 && !board->is_parked)
		usleep(50);
}

static inline void resume(pid_t poster)
{
	board->is_parked = false;
	kill(poster, SIGCONT);
}

static inline void handle(int signal, void (*handler)(int signal))
{
	OK(sigaction(signal, &(struct sigaction){ .sa_handler = handler, .sa_flags = SA_RESTART },
		     NULL));
}

static inline void catch_halts(void)
{
	handle(SIGUSR1, sleep_in_handler);
	handle(SIGUSR2, spin_in_handler);
}

static inline void add_ones(const struct end *end)
{
	for (; !board->is_over; board->added++)
		add(end, 1);
}

/* Returns our end of a second connection to the region of `target`. */
static inline struct end reach_own(const struct end *target)
{
	struct end near = make_end(REGION_BYTES, NULL), far = make_end(0, target);

	join(&near, &far);
	return near;
}
