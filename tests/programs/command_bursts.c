/* command_bursts CASE...: commands that follow each other closely, with pauses of every length
 * around the one after which the service goes to sleep. */
#include "ends.h"

#include <pthread.h>
#include <rdma/rdma_cma.h>
#include <time.h>

#define THREADS 5
#define LONGEST_PAUSE_NS 40000

static long now_ns(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000L + now.tv_nsec;
}

static struct ibv_qp *make_datagram_qp(void)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr init = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_UD
	};
	struct ibv_qp *qp = cq ? ibv_create_qp(pd, &init) : NULL;

	need(qp != NULL, "ibv_create_qp");
	return qp;
}

/* Each answer shows whose question it belongs to. */
static void set_and_read(struct ibv_qp *qp, uint32_t rounds)
{
	for (uint32_t round = 0; round < rounds; round++) {
		const uint32_t qkey = qp->qp_num << 12 ^ round;
		struct ibv_qp_attr set = { .qp_state = IBV_QPS_INIT, .port_num = 1, .qkey = qkey };
		struct ibv_qp_attr got;
		struct ibv_qp_init_attr init;

		OK(ibv_modify_qp(qp, &set,
				 IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY));
		for (const long end_ns = now_ns() + round * 997L % LONGEST_PAUSE_NS;
		     now_ns() < end_ns;)
			continue;
		OK(ibv_query_qp(qp, &got, IBV_QP_QKEY, &init));
		EQUAL(got.qkey, qkey);
	}
}

static void *run_thread(void *qp)
{
	set_and_read(qp, 500);
	return NULL;
}

static void each_thread_gets_its_own_answers(void)
{
	pthread_t threads[THREADS];

	run_thread(make_datagram_qp());
	for (size_t i = 0; i < THREADS; i++)
		OK(pthread_create(&threads[i], NULL, run_thread, make_datagram_qp()));
	for (size_t i = 0; i < THREADS; i++)
		OK(pthread_join(threads[i], NULL));
}

static void keep_asking(const struct end *end)
{
	(void)end;
	for (struct ibv_qp *qp = make_datagram_qp();;)
		set_and_read(qp, 100);
}

static void halted_callers_hold_up_nobody(void)
{
	struct ibv_qp *qp = make_datagram_qp();

	for (int line = 0; line < 4; line++) {
		const pid_t child = spawn(keep_asking, line);
		struct end end = make_end(REGION_BYTES, NULL);
		int status;

		meet(&end, line, 0);
		for (int round = 0; round < 10; round++) {
			set_and_read(qp, 10);
			kill(child, SIGSTOP);
			EQUAL(waitpid(child, &status, WUNTRACED), child);
			EQUAL(WIFSTOPPED(status), true);
			set_and_read(qp, 10);
			kill(child, SIGCONT);
		}
		kill(child, SIGKILL);
		EQUAL(waitpid(child, &status, 0), child);
		EQUAL(status, SIGKILL);
	}
}

static void a_bad_pointer_gives_efault(void)
{
	const size_t page = (size_t)getpagesize();
	char *memory = map(2 * page, MAP_PRIVATE);
	struct rdma_cm_id *id;
	int on = 1;

	OK(mprotect(memory + page, page, PROT_NONE));
	OK(rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP));
	for (size_t round = 0; round < 50; round++) {
		for (int i = 0; i < 8; i++)
			OK(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY, &on,
					   sizeof(on)));
		FAILS(rdma_set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_AFONLY,
				      memory + page - round % 2, sizeof(on)),
		      EFAULT);
	}
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = { CASE(each_thread_gets_its_own_answers),
						  CASE(halted_callers_hold_up_nobody),
						  CASE(a_bad_pointer_gives_efault),
						  { 0 } };

	(void)argc;
	begin();
	open_device();
	return run_cases(cases, argv + 1);
}
