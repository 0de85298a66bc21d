/* Registers memory under limits on locked memory. Usage: locked_memory CASE... */
#include "cases.h"

#include <infiniband/verbs.h>
#include <linux/capability.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define LIMIT ((size_t)1 << 20)
#define ALL (16 * LIMIT)

static struct ibv_pd *pd;
static char *memory;

static struct ibv_pd *open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;
	struct ibv_pd *opened = context ? ibv_alloc_pd(context) : NULL;

	OK(!opened);
	ibv_free_device_list(devices);
	return opened;
}

static struct ibv_mr *enrol(size_t offset, size_t length)
{
	return ibv_reg_mr(pd, memory + offset, length, IBV_ACCESS_LOCAL_WRITE);
}

static void set_limit(rlim_t bytes)
{
	struct rlimit limit;

	OK(getrlimit(RLIMIT_MEMLOCK, &limit));
	limit.rlim_cur = bytes;
	OK(setrlimit(RLIMIT_MEMLOCK, &limit));
}

static void drop_capabilities(void)
{
	OK(syscall(SYS_capset, &(struct __user_cap_header_struct){ _LINUX_CAPABILITY_VERSION_3, 0 },
		   (struct __user_cap_data_struct[_LINUX_CAPABILITY_U32S_3]){ { 0 } }));
}

static void lower(void)
{
	set_limit(LIMIT);
}

static void raise_to_hard_limit(void)
{
	struct rlimit limit;

	OK(getrlimit(RLIMIT_MEMLOCK, &limit));
	set_limit(limit.rlim_max);
}

static void is_free(void)
{
	OK(!enrol(0, ALL));
}

/* The kernel decides for mlock in the same way. */
static void capability_counts(void)
{
	const bool may_lock = !mlock(memory, ALL);

	OK(munlock(memory, ALL));
	FAILS(!enrol(0, ALL), may_lock ? 0 : ENOMEM);
}

static void is_bound(void)
{
	struct ibv_mr *half = enrol(0, LIMIT / 2), *again = enrol(0, LIMIT / 2);

	OK(!half || !again);
	FAILS(!enrol(0, 1), ENOMEM);
	OK(ibv_dereg_mr(again));
	FAILS(!enrol(1, LIMIT / 2), ENOMEM);
	OK(ibv_dereg_mr(half));
}

static void counts_for_the_process(void)
{
	struct ibv_pd *other = open_device();
	int status;

	OK(!ibv_reg_mr(other, memory, LIMIT, 0));
	FAILS(!enrol(0, 1), ENOMEM);

	const pid_t child = fork();

	if (!child)
		_exit(!ibv_reg_mr(open_device(), memory, LIMIT, 0));
	EQUAL(waitpid(child, &status, 0), child);
	EQUAL(status, 0);
	OK(ibv_close_device(other->context));
	is_bound();
}

static void on_demand_is_free(void)
{
	OK(!ibv_reg_mr(pd, memory, ALL, IBV_ACCESS_ON_DEMAND));
	is_bound();
}

static void nothing_may_be_locked(void)
{
	set_limit(0);
	FAILS(!enrol(0, 1), EPERM);
}

static void rings_count(void)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, 64, NULL, NULL, 0);
	struct ibv_qp_init_attr shape = {
		.send_cq = cq, .recv_cq = cq, .cap = { 16384, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_srq_init_attr shared = { .attr = { 16000, 8, 0 } };

	OK(!cq);
	FAILS(!ibv_create_cq(pd->context, 65536, NULL, NULL, 0), ENOMEM);
	FAILS(!ibv_create_srq(pd, &shared), ENOMEM);
	FAILS(!ibv_create_qp(pd, &shape), ENOMEM);
	shape.cap.max_send_wr = LIMIT / 2 / 64;

	struct ibv_qp *qp = ibv_create_qp(pd, &shape);

	OK(!qp);
	FAILS(!enrol(0, LIMIT / 2), ENOMEM);
	OK(ibv_destroy_qp(qp) || ibv_destroy_cq(cq));
	is_bound();
}

static void registering_again_replaces(void)
{
	struct ibv_mr *mr = enrol(0, LIMIT);

	OK(!mr);
	OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, memory + LIMIT, LIMIT, 0));
	FAILS(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, memory, 2 * LIMIT, 0),
	      ENOMEM);
	OK(ibv_dereg_mr(mr));
	is_bound();
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(drop_capabilities),	  CASE(lower),
		CASE(raise_to_hard_limit),	  CASE(is_free),
		CASE(capability_counts),	  CASE(is_bound),
		CASE(counts_for_the_process),	  CASE(on_demand_is_free),
		CASE(nothing_may_be_locked),	  CASE(rings_count),
		CASE(registering_again_replaces), { 0 },
	};

	(void)argc;
	pd = open_device();
	memory = mmap(NULL, ALL, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	OK(memory == MAP_FAILED);
	return run_cases(cases, argv + 1);
}
