/* Checks that --share-memory does no harm to what the kernel and other processes do with registered
 * memory. Usage: shared_pages_kernel CASE. With no argument, it lists the cases. */
#include "shared_pages.h"

#include <linux/io_uring.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>

static void *wait_for(void *semaphore)
{
	CHECK(!sem_wait(semaphore));
	return NULL;
}

/* Returns once the thread has had ample time to fall asleep. */
static pthread_t start_waiting(sem_t *semaphore)
{
	pthread_t thread;

	CHECK(!sem_init(semaphore, 1, 0) && !pthread_create(&thread, NULL, wait_for, semaphore));
	usleep(20000);
	return thread;
}

static void shared_futexes_are_woken(void)
{
	char *memory = filled(1);
	sem_t *semaphore = (void *)memory;
	pthread_t thread = start_waiting(semaphore);
	struct ibv_mr *mr = enrol(memory, SIZE);

	CHECK(!sem_post(semaphore) && !pthread_join(thread, NULL));
	release(mr);
	mr = enrol(memory, SIZE);
	thread = start_waiting(semaphore);
	release(mr);
	CHECK(!shared(memory) && !sem_post(semaphore) && !pthread_join(thread, NULL));
	CHECK(holds(memory + QUARTER, SIZE - QUARTER, 1));
}

static void *wait_in_copy(void *pages)
{
	const struct iovec *sides = pages;

	/* By this thread's id, the copy is not seen to be for this process. */
	CHECK(process_vm_writev(gettid(), &sides[0], 1, &sides[1], 1, 0) == QUARTER);
	return NULL;
}

/* The kernel pins the target of the copy, and then waits for its source until we let it go on. */
static void pinned_pages_stay(void)
{
	char *memory = filled(1);
	struct iovec sides[] = { { map(NULL, QUARTER, ANONYMOUS, -1), QUARTER },
				 { memory + QUARTER, QUARTER } };
	struct uffdio_register source = { .range = { (uintptr_t)sides[0].iov_base, QUARTER },
					  .mode = UFFDIO_REGISTER_MODE_MISSING };
	const int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
	struct uffd_msg fault;
	pthread_t thread;

	if (fd < 0) {
		CHECK(errno == EPERM || errno == ENOSYS);
		return;
	}
	CHECK(!ioctl(fd, UFFDIO_API, &(struct uffdio_api){ .api = UFFD_API }));
	CHECK(!ioctl(fd, UFFDIO_REGISTER, &source));
	CHECK(!pthread_create(&thread, NULL, wait_in_copy, sides));
	CHECK(read(fd, &fault, sizeof(fault)) > 0);
	enrol(memory, SIZE);
	CHECK(!close(fd) && !pthread_join(thread, NULL) && !shared(memory));
	CHECK(holds(memory, QUARTER, 1) && holds(memory + QUARTER, QUARTER, 0));
	CHECK(holds(memory + SIZE / 2, SIZE / 2, 1));
}

/* A pipe takes O_DIRECT on any file system. */
static void nothing_moves_beside_direct_io(void)
{
	char *memory = filled(1);
	struct ibv_mr *mr = enrol(memory, SIZE);
	int line[2];

	CHECK(!pipe2(line, O_DIRECT) && !shared(enrol(filled(1), SIZE)->addr));
	release(mr);
	CHECK(shared(memory) && !close(line[0]) && !close(line[1]));
	release(enrol(memory, SIZE));
	CHECK(!shared(NULL) && holds(memory, SIZE, 1));
}

static void direct_io_takes_pages_back(void)
{
	struct ibv_mr *mr = enrol(filled(1), SIZE);
	int line[2];

	CHECK(shared(mr->addr) && !pipe(line) && !fcntl(line[1], F_SETFL, O_DIRECT));
	CHECK(!shared(NULL) && holds(mr->addr, SIZE, 1));
	expect_reached(mr, DEFAULT_WAY);
}

/* The kernel goes on writing to the pages that io_uring has pinned. */
static void pages_stay_for_io_uring(void)
{
	struct ibv_mr *mr = enrol(filled(1), SIZE);
	char *memory = mr->addr;
	const int ring = (int)syscall(SYS_io_uring_setup, 1, &(struct io_uring_params){ 0 });

	if (ring < 0) {
		CHECK(errno == EPERM || errno == ENOSYS);
		return;
	}
	CHECK(!shared(enrol(filled(1), SIZE)->addr));
	CHECK(!syscall(SYS_io_uring_register, ring, IORING_REGISTER_BUFFERS,
		       &(struct iovec){ memory, (size_t)getpagesize() }, 1));
	CHECK(!mprotect(memory, SIZE, PROT_READ) && shared(memory));
	release(mr);
	CHECK(shared(memory) && holds(memory, SIZE, 1));
}

static void on_demand_region_takes_pages_back(void)
{
	struct ibv_mr *mr = enrol(filled(1), SIZE);

	CHECK(shared(mr->addr) && ibv_reg_mr(pd, mr->addr, SIZE, WRITABLE | IBV_ACCESS_ON_DEMAND));
	CHECK(!shared(NULL) && shared(enrol(filled(1), SIZE)->addr));
	expect_reached(mr, DEFAULT_WAY);
}

/* As MPI's ranks on one machine do. Each copy must find what the one before it has left. */
static _Noreturn void copy_to_parent(void *memory, const atomic_bool *stop)
{
	uint64_t word = 0;
	const struct iovec here = { &word, sizeof(word) }, there = { memory, sizeof(word) };

	for (uint64_t round = 0; !*stop; round++) {
		CHECK(process_vm_readv(getppid(), &here, 1, &there, 1, 0) > 0 && word == round);
		word++;
		CHECK(syscall(SYS_process_vm_writev, getppid(), &here, 1, &there, 1, 0) > 0);
		usleep(1);
	}
	_exit(0);
}

static void other_processes_copies_survive(void)
{
	atomic_bool *stop = (void *)map(NULL, SIZE, MAP_SHARED | MAP_ANONYMOUS, -1);
	void *memory = filled(0);
	int moves = 0;

	prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);

	const pid_t child = fork();

	if (!child) {
		CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL));
		copy_to_parent(memory, stop);
	}
	for (int round = 0; round < 100 || (!moves && round < 5000); round++) {
		struct ibv_mr *mr = enrol(memory, SIZE);

		moves += shared(memory);
		release(mr);
	}
	*stop = true;
	CHECK(!exit_status_of(child) && moves);
}

/* Reads from the child at each of its stops, and then lets it go on. */
static void read_at_each_stop(pid_t child, bool is_traced)
{
	static char byte;
	const struct iovec place = { &byte, 1 };
	int status;

	for (alarm(5); waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status);
	     alarm(5)) {
		CHECK(process_vm_readv(child, &place, 1, &place, 1, 0) == 1);
		CHECK(is_traced ? !ptrace(PTRACE_SYSCALL, child, NULL, NULL)
				: !kill(child, SIGCONT));
	}
	CHECK(status == 0);
}

/* As under strace. */
static void a_tracer_reads_during_a_move(void)
{
	const pid_t child = fork();

	if (!child) {
		CHECK(!prctl(PR_SET_PDEATHSIG, SIGKILL));
		open_device();
		CHECK(ptrace(PTRACE_TRACEME, 0, NULL, NULL) || !raise(SIGSTOP));
		_exit(!shared(enrol(filled(1), SIZE)->addr));
	}
	read_at_each_stop(child, true);
}

/* The child holds the lock of a move, as if a profiler had stopped it in one. */
static void a_stopped_move_holds_up_no_copy(void)
{
	const pid_t child = fork();

	if (!child)
		_exit(prctl(PR_SET_PDEATHSIG, SIGKILL) ||
		      flock(open("/proc/self", O_RDONLY | O_CLOEXEC), LOCK_EX) || raise(SIGSTOP));
	read_at_each_stop(child, false);
}

static int overwrite(void *memory)
{
	return !holds(memory, SIZE, 1) || !memset(memory, 3, SIZE);
}

static void clone_gives_a_copy(void)
{
	struct ibv_mr *mr = enrol(filled(1), SIZE);

	CHECK(shared(mr->addr));
	CHECK(!exit_status_of(clone(overwrite, filled(0) + SIZE, CLONE_FILES | SIGCHLD, mr->addr)));
	CHECK(holds(mr->addr, SIZE, 1));
	expect_reached(mr, DEFAULT_WAY);
}

static const struct test_case cases[] = {
	CASE(shared_futexes_are_woken),
	CASE(pinned_pages_stay),
	CASE(nothing_moves_beside_direct_io),
	CASE(direct_io_takes_pages_back),
	CASE(pages_stay_for_io_uring),
	CASE(on_demand_region_takes_pages_back),
	CASE(other_processes_copies_survive),
	CASE(a_tracer_reads_during_a_move),
	CASE(a_stopped_move_holds_up_no_copy),
	CASE(clone_gives_a_copy),
	{ 0 },
};

int main(int argc, char **argv)
{
	return run_or_list(cases, argc > 1 ? argv[1] : NULL);
}
