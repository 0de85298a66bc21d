/* soak KILLS SEED: checked RC traffic while programs are stopped, continued and killed.
 * Two survivors talk to each other and to a victim each, through one CQ. In a round, an end writes
 * a pattern, reads it back, adds to a counter and sends the pattern. Both ends of a lane do so. */
#include "rc_connect.h"

#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SURVIVORS 2
#define MAX_BYTES 20000
#define RECEIVES 4
#define PATIENCE_S 30
#define POISON 0xa5
#define ACK_TIMEOUT 18 /* about a second */
#define RNR_FOR_EVER 7

enum step {
	WRITE,
	READ,
	ADD,
	SEND,
	STEPS
};
enum stage {
	ABSENT,
	CREATED,
	CONNECTED
};
enum fate {
	LIVING,
	DOOMED,
	DEAD
};

struct buffers {
	uint64_t counter, fetched;
	uint8_t source[MAX_BYTES], target[MAX_BYTES], echo[MAX_BYTES], inbox[RECEIVES][MAX_BYTES];
};

/* What one end tells the other. */
struct seat {
	_Atomic enum stage stage;
	_Atomic uint32_t rounds;
	uint32_t qpn, rkey;
	struct buffers *buffers;
};

struct lane {
	struct seat seats[2];
	_Atomic enum fate fate;
	pid_t victim;
};

struct end {
	struct lane *lane;
	struct seat *own, *peer;
	struct ibv_qp *qp;
	struct ibv_mr *mr;
	uint32_t lives, received, sends_due, receives_due;
	bool flushing;
	struct buffers buffers[2]; /* used in turn, so that a late byte shows in the idle one */
};

static struct lane *lanes; /* shared by all: one for each victim, then the survivors' own */
static struct end ends[2];
static struct ibv_pd *pd;
static struct ibv_cq *cq;
static unsigned short random_state[3];

static void expect(bool condition, const char *what, long value)
{
	if (!condition) {
		(void)fprintf(stderr, "process %d: %s: %ld\n", getpid(), what, value);
		exit(1);
	}
}

static uint32_t length_of(uint32_t round)
{
	return 1 + round * 2654435761U % (round % 2 ? MAX_BYTES : 200);
}

static uint8_t byte_of(const struct seat *author, uint32_t round, uint32_t offset)
{
	return (uint8_t)((offset + round + author->qpn * 977) * 2654435761U >> 24);
}

static void check_bytes(const uint8_t *bytes, const struct seat *author, uint32_t round)
{
	for (uint32_t i = 0; i < length_of(round); i++)
		expect(bytes[i] == byte_of(author, round, i), "a wrong byte at offset", i);
}

static void post_receive(struct end *end, uint32_t slot)
{
	struct ibv_sge sge = { (uintptr_t)end->own->buffers->inbox[slot], MAX_BYTES,
			       end->mr->lkey };
	struct ibv_recv_wr wr = { .wr_id = STEPS + slot, .sg_list = &sge, .num_sge = 1 }, *bad;

	need(!ibv_post_recv(end->qp, &wr, &bad), "post_recv");
	end->receives_due++;
}

static void post_round(struct end *end)
{
	static const enum ibv_wr_opcode opcodes[STEPS] = { IBV_WR_RDMA_WRITE, IBV_WR_RDMA_READ,
							   IBV_WR_ATOMIC_FETCH_AND_ADD,
							   IBV_WR_SEND };
	struct buffers *own = end->own->buffers, *remote = end->peer->buffers;
	const void *local[STEPS] = { own->source, own->echo, &own->fetched, own->source };
	const uint32_t round = end->own->rounds, length = length_of(round);

	for (uint32_t i = 0; i < length; i++)
		own->source[i] = byte_of(end->own, round, i);
	for (enum step step = WRITE; step < STEPS; step++) {
		struct ibv_sge sge = { (uintptr_t)local[step], step == ADD ? 8 : length,
				       end->mr->lkey };
		struct ibv_send_wr wr = {
			.wr_id = step, .sg_list = &sge, .num_sge = 1, .opcode = opcodes[step]
		};
		struct ibv_send_wr *bad;

		if (step == ADD) {
			wr.wr.atomic.remote_addr = (uintptr_t)&remote->counter;
			wr.wr.atomic.rkey = end->peer->rkey;
			wr.wr.atomic.compare_add = 1;
		} else {
			wr.wr.rdma.remote_addr = (uintptr_t)remote->target;
			wr.wr.rdma.rkey = end->peer->rkey;
		}
		need(!ibv_post_send(end->qp, &wr, &bad), "post_send");
	}
	end->sends_due = STEPS;
}

static void complete(struct end *end, const struct ibv_wc *wc)
{
	const struct buffers *own = end->own->buffers;
	const bool is_receive = wc->wr_id >= STEPS;
	uint32_t *due = is_receive ? &end->receives_due : &end->sends_due;

	expect(*due > 0 && (is_receive || wc->wr_id == STEPS - *due), "a completion out of turn",
	       (long)wc->wr_id);
	--*due;
	if (wc->status != IBV_WC_SUCCESS) {
		expect(end->lane->fate != LIVING, "a living peer, but status", wc->status);
	} else if (is_receive) {
		const uint32_t slot = (uint32_t)wc->wr_id - STEPS;

		expect(wc->byte_len == length_of(end->received), "a wrong length", wc->byte_len);
		check_bytes(own->inbox[slot], end->peer, end->received++);
		post_receive(end, slot);
	} else if (wc->wr_id == READ) {
		check_bytes(own->echo, end->own, end->own->rounds);
	} else if (wc->wr_id == ADD) {
		expect(own->fetched == end->own->rounds, "a wrong count", (long)own->fetched);
	} else if (wc->wr_id == SEND) {
		end->own->rounds++;
	}
}

static void open_end(struct end *end)
{
	struct ibv_qp_init_attr init = { .send_cq = cq,
					 .recv_cq = cq,
					 .cap = { STEPS, RECEIVES, 1, 1, 0 },
					 .qp_type = IBV_QPT_RC,
					 .sq_sig_all = 1 };
	struct buffers *buffers = &end->buffers[end->lives % 2];

	for (uint32_t i = 0; end->lives >= 2 && i < sizeof(*buffers); i++)
		expect(((const uint8_t *)buffers)[i] == POISON, "a late byte at offset", i);
	end->lives++;
	end->received = 0;
	end->flushing = false;
	buffers->counter = 0;
	end->qp = ibv_create_qp(pd, &init);
	end->mr = ibv_reg_mr(pd, buffers, sizeof(*buffers), ACCESS);
	need(end->qp && end->mr, "create_qp and reg_mr");
	end->own->qpn = end->qp->qp_num;
	end->own->rkey = end->mr->rkey;
	end->own->buffers = buffers;
	end->own->stage = CREATED;
}

/* Every request must complete before the lane is given to the next victim. */
static void close_end(struct end *end)
{
	if (!end->flushing && end->own->stage == CONNECTED)
		need(!ibv_modify_qp(end->qp, &(struct ibv_qp_attr){ .qp_state = IBV_QPS_ERR },
				    IBV_QP_STATE),
		     "ERR");
	end->flushing = true;
	if (end->sends_due || end->receives_due)
		return;
	need(!ibv_destroy_qp(end->qp) && !ibv_dereg_mr(end->mr), "destroy_qp and dereg_mr");
	end->qp = NULL;
	memset(end->own->buffers, POISON, sizeof(struct buffers));
	memset(end->lane->seats, 0, sizeof(end->lane->seats));
	end->lane->fate = LIVING;
}

static void advance(struct end *end)
{
	if (!end->qp) {
		open_end(end);
	} else if (end->lane->fate == DEAD) {
		close_end(end);
	} else if (end->own->stage == CREATED && end->peer->stage != ABSENT) {
		connect_to(end->qp, end->peer->qpn, ACK_TIMEOUT, RNR_FOR_EVER);
		for (uint32_t slot = 0; slot < RECEIVES; slot++)
			post_receive(end, slot);
		end->own->stage = CONNECTED;
	} else if (end->own->stage == CONNECTED && end->peer->stage == CONNECTED &&
		   !end->sends_due) {
		post_round(end);
	}
}

static void take_seat(struct end *end, struct lane *lane, int side)
{
	end->lane = lane;
	end->own = &lane->seats[side];
	end->peer = &lane->seats[!side];
}

static _Noreturn void work(int end_count)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && devices[0] ? ibv_open_device(devices[0]) : NULL;

	need(context != NULL, "open_device");
	pd = ibv_alloc_pd(context);
	cq = ibv_create_cq(context, 2 * (STEPS + RECEIVES), NULL, NULL, 0);
	need(pd && cq, "create_cq");
	for (;;) {
		struct ibv_wc wcs[2 * (STEPS + RECEIVES)];

		for (int i = 0; i < end_count; i++)
			advance(&ends[i]);

		const int count = ibv_poll_cq(cq, 2 * (STEPS + RECEIVES), wcs);

		need(count >= 0, "poll_cq");
		for (int i = 0; i < count; i++) {
			struct end *end = &ends[wcs[i].qp_num != ends[0].own->qpn];

			expect(end->qp && wcs[i].qp_num == end->own->qpn,
			       "a completion of queue pair", wcs[i].qp_num);
			complete(end, &wcs[i]);
		}
		if (!count)
			usleep(20);
	}
}

static pid_t spawn(int index, bool is_victim)
{
	const pid_t parent = getpid(), child = fork();

	need(child >= 0, "fork");
	if (child)
		return child;
	need(!prctl(PR_SET_PDEATHSIG, SIGKILL) && getppid() == parent, "prctl");
	take_seat(&ends[0], &lanes[index], is_victim);
	take_seat(&ends[1], &lanes[SURVIVORS], index);
	work(is_victim ? 1 : 2);
}

static uint32_t draw(uint32_t limit)
{
	return (uint32_t)nrand48(random_state) % limit;
}

static void wait_a_little(time_t since, const char *complaint, const struct lane *lane)
{
	const pid_t ended = waitpid(-1, NULL, WNOHANG);

	expect(ended <= 0, "an unbidden end of process", ended);
	expect(time(NULL) - since < PATIENCE_S, complaint, lane - lanes);
	usleep(100);
}

static void await_traffic(const struct lane *lane)
{
	const uint32_t first = lane->seats[0].rounds, second = lane->seats[1].rounds;
	const time_t since = time(NULL);

	while (lane->seats[0].rounds == first || lane->seats[1].rounds == second)
		wait_a_little(since, "traffic hangs in lane", lane);
}

static void end_process(pid_t pid)
{
	int status = 0;

	need(!kill(pid, SIGKILL) && waitpid(pid, &status, 0) == pid, "kill");
	expect(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL, "a wait status of", status);
}

/* Some victims die while they start, and some while they are stopped. */
static void torment(struct lane *lane)
{
	if (draw(4))
		await_traffic(lane);
	if (!draw(3)) {
		kill(lane->victim, SIGSTOP);
		usleep(draw(3000));
		if (draw(2)) {
			kill(lane->victim, SIGCONT);
			await_traffic(lane);
		}
	}
	usleep(draw(1000));
	lane->fate = DOOMED;
	end_process(lane->victim);
	usleep(draw(500));
	lane->fate = DEAD;
	for (const time_t since = time(NULL); lane->fate == DEAD;)
		wait_a_little(since, "a completion is lost in lane", lane);
}

int main(int argc, char **argv)
{
	pid_t survivors[SURVIVORS];

	expect(argc == 3, "usage: soak KILLS SEED; arguments given", argc - 1);

	const long kills = strtol(argv[1], NULL, 10);
	const unsigned long seed = strtoul(argv[2], NULL, 10);

	random_state[1] = (unsigned short)seed;
	random_state[2] = (unsigned short)(seed >> 16);
	lanes = mmap(NULL, (SURVIVORS + 1) * sizeof(*lanes), PROT_READ | PROT_WRITE,
		     MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	need(lanes != MAP_FAILED, "mmap");
	for (int i = 0; i < SURVIVORS; i++) {
		survivors[i] = spawn(i, false);
		lanes[i].victim = spawn(i, true);
	}
	for (long done = 0; done < kills; done++) {
		const int index = (int)draw(SURVIVORS);

		torment(&lanes[index]);
		lanes[index].victim = spawn(index, true);
	}
	for (int i = 0; i <= SURVIVORS; i++)
		await_traffic(&lanes[i]);
	for (int i = 0; i <= SURVIVORS; i++)
		lanes[i].fate = DOOMED;
	for (int i = 0; i < SURVIVORS; i++) {
		end_process(lanes[i].victim);
		end_process(survivors[i]);
	}
	printf("%ld kills\n", kills);
	return 0;
}
