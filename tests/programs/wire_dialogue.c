/* wire_dialogue.c: one end of an RC connection without retries. Each prints its queue pair's
 * number, reads the peer's, prints "ready" and waits for a line. The asker needs every ACK, and
 * little stack for its posts. The other end answers all but the last message, and then exits,
 * stops or sleeps.
 * Usage: wire_dialogue GID ask|exit|stop|sleep */
#include "cases.h"
#include "rc_connect.h"

#include <arpa/inet.h>
#include <signal.h>
#include <unistd.h>

#define ROUNDS 100
#define TIMEOUT 20 /* 4 s */
#define PAINT 0xa5
#define PAINTED_BYTES 8192
#define MOST_STACK 2048

static uint8_t buffers[2][3000];
static struct ibv_mr *mr;
static struct ibv_qp *qp;

static void await_success(struct ibv_cq *cq)
{
	struct ibv_wc wc = { .status = IBV_WC_GENERAL_ERR };

	while (!ibv_poll_cq(cq, 1, &wc))
		continue;
	EQUAL(wc.status, IBV_WC_SUCCESS);
}

static void post_send(uint32_t round)
{
	struct ibv_sge piece = { (uintptr_t)buffers[0], round % 8 == 1 ? sizeof(*buffers) : 8,
				 mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_SEND }, *bad;

	EQUAL(ibv_post_send(qp, &wr, &bad), 0);
}

/* Returns how much of the stack below its caller has been used since the last call. */
static __attribute__((noinline)) size_t repaint_stack(void)
{
	volatile uint8_t stack[PAINTED_BYTES];
	size_t untouched = 0;

	__asm__ volatile("" : "=m"(stack));
	while (untouched < PAINTED_BYTES && stack[untouched] == PAINT)
		untouched++;
	for (size_t i = 0; i < PAINTED_BYTES; i++)
		stack[i] = PAINT;
	return PAINTED_BYTES - untouched;
}

/* The provider binds its own symbols in its first post. */
static void ask(void)
{
	for (uint32_t round = 0; round <= ROUNDS; round++) {
		repaint_stack();
		post_send(round);

		const size_t depth = repaint_stack();

		EQUAL(round && depth > MOST_STACK ? depth : 0, 0);
		await_success(qp->send_cq);
		if (round < ROUNDS)
			await_success(qp->recv_cq);
	}
}

static void answer(void)
{
	for (uint32_t round = 0; round < ROUNDS; round++) {
		await_success(qp->recv_cq);
		post_send(round);
		await_success(qp->send_cq);
	}
	await_success(qp->recv_cq);
}

static void meet(struct ibv_context *context, const char *gid)
{
	struct ibv_ah_attr address = own_address(context);
	struct ibv_sge piece = { (uintptr_t)buffers[1], sizeof(*buffers), mr->lkey };
	struct ibv_recv_wr wr = { .sg_list = &piece, .num_sge = 1 }, *bad;
	char line[16];

	printf("%u made\n", qp->qp_num);
	(void)fflush(stdout);
	EQUAL(inet_pton(AF_INET6, gid, &address.grh.dgid) && fgets(line, sizeof(line), stdin), 1);

	struct ibv_qp_attr attr =
		attributes_for(&address, (uint32_t)strtoul(line, NULL, 10), TIMEOUT, 0);

	attr.retry_cnt = 0;
	connect_with(qp, attr);
	for (uint32_t round = 0; round <= ROUNDS; round++)
		EQUAL(ibv_post_recv(qp, &wr, &bad), 0);
	puts("ready");
	(void)fflush(stdout);
	EQUAL(getchar(), '\n');
}

int main(int argc, char **argv)
{
	EQUAL(argc, 3);

	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = ibv_open_device(devices[0]);
	struct ibv_qp_init_attr shape = { .send_cq = ibv_create_cq(context, 2, NULL, NULL, 0),
					  .recv_cq = ibv_create_cq(context, 2, NULL, NULL, 0),
					  .cap = { 1, ROUNDS + 1, 1, 1, 0 },
					  .qp_type = IBV_QPT_RC,
					  .sq_sig_all = 1 };

	ibv_free_device_list(devices);
	mr = ibv_reg_mr(ibv_alloc_pd(context), buffers, sizeof(buffers), IBV_ACCESS_LOCAL_WRITE);
	qp = ibv_create_qp(mr->pd, &shape);
	EQUAL(qp != NULL, 1);
	meet(context, argv[1]);
	if (strcmp(argv[2], "ask") == 0) {
		ask();
		return 0;
	}
	answer();
	if (strcmp(argv[2], "stop") == 0)
		(void)raise(SIGSTOP);
	if (strcmp(argv[2], "sleep") == 0)
		pause();
	_exit(0);
}
