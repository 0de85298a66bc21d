/* RDMA writes for a capture or a rule to see, between two queue pairs of one program. */
#include "cases.h"
#include "rc_connect.h"

#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <unistd.h>

#define CONNECTIONS 16500 /* the queue pairs' numbers come round in that many */
#define HOLD_UPS 8
#define HOLD_UP_US 12000
#define MOST_ROUNDS 20000

enum end {
	ASKER,
	ANSWERER,
	ENDS
};

static struct ibv_mr *region;
static struct ibv_cq *cqs[ENDS];
static struct ibv_qp *qps[ENDS];
/* Each end writes the round's number to a word of its own. */
static _Atomic uint64_t round_number, words[ENDS];
static _Atomic uint64_t answered, hold_ups;

static void open_ends(void)
{
	struct ibv_context *context = ibv_open_device(ibv_get_device_list(NULL)[0]);
	struct ibv_pd *pd = ibv_alloc_pd(context);

	region = pd ? ibv_reg_mr(pd, (void *)words, sizeof(words), ACCESS) : NULL;
	need(region != NULL, "ibv_reg_mr");
	for (enum end end = 0; end < ENDS; end++)
		cqs[end] = ibv_create_cq(context, 4, NULL, NULL, 0);
}

static void connect_ends(void)
{
	for (enum end end = 0; end < ENDS; end++) {
		struct ibv_qp_init_attr init = { .send_cq = cqs[end],
						 .recv_cq = cqs[end],
						 .cap = { 4, 1, 1, 1, sizeof(*words) },
						 .qp_type = IBV_QPT_RC };

		qps[end] = ibv_create_qp(region->pd, &init);
		OK(!qps[end]);
	}
	for (enum end end = 0; end < ENDS; end++)
		connect_to(qps[end], qps[!end]->qp_num, 20, 7);
}

static void post(enum end end)
{
	struct ibv_sge sge = { (uintptr_t)&round_number, sizeof(round_number), 0 };
	struct ibv_send_wr *bad, request = { .sg_list = &sge,
					     .num_sge = 1,
					     .opcode = IBV_WR_RDMA_WRITE,
					     .send_flags = IBV_SEND_SIGNALED | IBV_SEND_INLINE,
					     .wr.rdma = { (uintptr_t)&words[end], region->rkey } };

	OK(ibv_post_send(qps[end], &request, &bad));
}

static void await_completion(enum end end)
{
	struct ibv_wc wc;

	while (!ibv_poll_cq(cqs[end], 1, &wc))
		continue;
	EQUAL(wc.status, IBV_WC_SUCCESS);
}

/* Each round has one answer, once its question has arrived. */
static int answer(void)
{
	if (words[ASKER] != round_number ||
	    atomic_exchange(&answered, round_number) == round_number)
		return 0;
	post(ANSWERER);
	return 1;
}

/* A signal mostly comes as a post's system call returns, which is just behind its store. Every
 * other time, a change of the queue pair has the service relieve that poster. */
static void answer_and_hold_up(int signal)
{
	struct ibv_qp_attr attr = { .min_rnr_timer = 1 };

	(void)signal;
	if (!answer())
		return;
	if (hold_ups++ % 2)
		OK(ibv_modify_qp(qps[ASKER], &attr, IBV_QP_MIN_RNR_TIMER));
	usleep(HOLD_UP_US);
}

static void answers_in_a_handler(void)
{
	const struct itimerval often = { { 0, 200 }, { 0, 200 } }, never = { 0 };
	sigset_t alarm;

	open_ends();
	connect_ends();
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	sigprocmask(SIG_BLOCK, &alarm, NULL);
	OK(sigaction(SIGALRM, &(struct sigaction){ .sa_handler = answer_and_hold_up }, NULL));
	OK(setitimer(ITIMER_REAL, &often, NULL));
	while (hold_ups < HOLD_UPS && round_number++ < MOST_ROUNDS) {
		sigprocmask(SIG_UNBLOCK, &alarm, NULL);
		post(ASKER);
		sigprocmask(SIG_BLOCK, &alarm, NULL);
		await_completion(ASKER);
		answer();
		await_completion(ANSWERER);
	}
	OK(setitimer(ITIMER_REAL, &never, NULL));
}

static void one_on_each_connection(void)
{
	open_ends();
	for (int i = 0; i < CONNECTIONS; i++) {
		connect_ends();
		post(ASKER);
		await_completion(ASKER);
		for (enum end end = 0; end < ENDS; end++)
			OK(ibv_destroy_qp(qps[end]));
	}
}

int main(int count, char **names)
{
	static const struct test_case cases[] = { CASE(answers_in_a_handler),
						  CASE(one_on_each_connection),
						  { 0 } };

	return count < 2 || run_cases(cases, names + 1);
}
