/* Registers memory, treats it as programs do, and checks that --share-memory does it no harm.
 * Usage: shared_pages CASE. With no argument, it lists the cases. */
#include "shared_pages.h"

#include <linux/sched.h>
#include <linux/userfaultfd.h>
#include <malloc.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/time.h>

static void pages_move_and_return(void)
{
	char *memory = filled(1);
	struct ibv_mr *mr = enrol(memory, SIZE);

	CHECK(shared(memory) && shared(memory + SIZE - 1) && holds(memory, SIZE, 1));
	CHECK(peer_writes(mr, 2) == MAPPED_WAY);
	release(mr);
	CHECK(!shared(NULL) && holds(memory, SIZE, 2));
}

static void partial_pages_stay(void)
{
	char *memory = filled(1);
	struct ibv_mr *mr = enrol(memory + 1, SIZE - 2);

	CHECK(!shared(memory) && shared(memory + QUARTER) && !shared(memory + SIZE - 1));
	expect_reached(mr, MAPPED_WAY);
	CHECK(memory[0] == 1 && memory[SIZE - 1] == 1);
}

static struct {
	volatile uint64_t *words;
	uint64_t rounds;
	atomic_bool stop;
	pthread_t thread;
} counter;

#define COUNTER_STRIDE 512
#define COUNTER_WORDS (SIZE / sizeof(uint64_t))

/* A lost store leaves one word behind the others for good. */
static void count_once(int signal_number)
{
	(void)signal_number;
	for (size_t i = 0; i < COUNTER_WORDS; i += COUNTER_STRIDE)
		counter.words[i]++;
	counter.rounds++;
}

static void *keep_counting(void *unused)
{
	do
		count_once(0);
	while (!counter.stop);
	return unused;
}

static void start_counting(void)
{
	counter.stop = false;
	CHECK(!pthread_create(&counter.thread, NULL, keep_counting, NULL));
}

static void expect_no_store_lost(void)
{
	for (size_t i = 0; i < COUNTER_WORDS; i += COUNTER_STRIDE)
		CHECK(counter.words[i] == counter.rounds);
}

/* The kernel counts a thread for a moment after it has been joined. */
static void stop_counting(void)
{
	counter.stop = true;
	CHECK(!pthread_join(counter.thread, NULL));
	while (unshare(CLONE_THREAD) && errno == EINVAL)
		sched_yield();
	expect_no_store_lost();
}

/* Whether this process gets a userfaultfd that holds the kernel up, with UFFD_FEATURE_MOVE. */
static bool can_freeze(void)
{
	struct uffdio_api api = { .api = UFFD_API, .features = 1 << 16 };
	int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
	const int device = fd < 0 && errno == EPERM ? open("/dev/userfaultfd", O_RDWR) : -1;

	if (device >= 0)
		fd = ioctl(device, _IO(0xAA, 0), O_CLOEXEC);
	return fd >= 0 && !ioctl(fd, UFFDIO_API, &api);
}

static void thread_stores_survive(void)
{
	void *memory = filled(0);

	counter.words = memory;
	for (int round = 0; round < 20; round++) {
		struct ibv_mr *mr = enrol(memory, SIZE);

		CHECK(shared(memory));
		start_counting();
		release(mr);
		mr = enrol(memory, SIZE);
		release(mr);
		stop_counting();
	}
}

/* Each round also has the kernel write to the pages, and read them. */
static void *count_and_call(void *unused)
{
	uint64_t *word = (uint64_t *)counter.words + 1;
	int line[2];

	CHECK(!pipe(line));
	for (uint64_t sent = 1, back; !counter.stop; sent++) {
		count_once(0);
		CHECK(write(line[1], &sent, 8) == 8 && read(line[0], word, 8) == 8);
		CHECK(write(line[1], word, 8) == 8 && read(line[0], &back, 8) == 8 && back == sent);
	}
	return unused;
}

static void pages_move_among_threads(void)
{
	const bool moves = can_freeze();

	for (int round = 0; round < 30; round++) {
		void *memory = map(NULL, SIZE, ANONYMOUS, -1);

		counter.words = memory;
		counter.rounds = 0;
		counter.stop = false;
		CHECK(!pthread_create(&counter.thread, NULL, count_and_call, NULL));
		while (!counter.words[0])
			sched_yield();
		/* A fork leaves pages that the kernel will not move as they are. */
		CHECK(round % 10 || !exit_status_of(fork() ?: (_exit(0), 0)));

		struct ibv_mr *mr = enrol(memory, SIZE);

		CHECK(shared(memory) == moves);
		release(mr);
		CHECK(!shared(memory));
		stop_counting();
	}
}

static void *count_between_waits(void *unused)
{
	while (!counter.stop) {
		count_once(0);
		poll(NULL, 0, 1);
	}
	return unused;
}

static atomic_uint signals_handled;

static void count_signal(int signal_number)
{
	(void)signal_number;
	counter.words[1]++;
	signals_handled++;
}

/* This needs no privilege. A round may find the thread at work, but not every round. */
static void pages_move_beside_waiting_threads(void)
{
	const struct itimerval often = { { 0, 700 }, { 0, 700 } };
	struct sigaction action;
	sigset_t alarms;
	int moves = 0;

	counter.words = (void *)filled(0);
	CHECK(signal(SIGALRM, count_signal) != SIG_ERR);
	CHECK(!pthread_create(&counter.thread, NULL, count_between_waits, NULL));
	CHECK(!sigemptyset(&alarms) && !sigaddset(&alarms, SIGALRM));
	CHECK(!pthread_sigmask(SIG_BLOCK, &alarms, NULL) && !setitimer(ITIMER_REAL, &often, NULL));
	for (int round = 0; round < 100 || (!moves && round < 5000); round++) {
		struct ibv_mr *mr = enrol((void *)counter.words, SIZE);

		moves += shared(mr->addr);
		release(mr);
	}
	stop_counting();
	CHECK(moves && counter.words[1] == signals_handled);
	CHECK(!sigaction(SIGALRM, NULL, &action) && action.sa_handler == count_signal);
}

static void expect_no_move_among_threads(void)
{
	counter.words = (void *)filled(0);
	start_counting();
	CHECK(!shared(enrol(filled(1), SIZE)->addr));
	stop_counting();
}

static void mem_file_keeps_pages_in_place(void)
{
	CHECK(open("/proc/self/mem", O_RDWR | O_CLOEXEC) >= 0);
	expect_no_move_among_threads();
}

static void inheriting_mutex_keeps_pages_in_place(void)
{
	pthread_mutexattr_t attributes;

	CHECK(!pthread_mutexattr_init(&attributes));
	CHECK(!pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT));
	expect_no_move_among_threads();
}

static void *fork_often(void *unused)
{
	while (!counter.stop) {
		CHECK(!exit_status_of(fork() ?: (_exit(0), 0)));
		poll(NULL, 0, 1);
	}
	return unused;
}

/* A fork takes the pages back while the command that names them is under way. */
static void fork_during_registration(void)
{
	struct ibv_mr *regions[24];

	CHECK(!pthread_create(&counter.thread, NULL, fork_often, NULL));
	for (size_t i = 0; i < 24; i++)
		regions[i] = enrol(filled(1), SIZE);
	counter.stop = true;
	CHECK(!pthread_join(counter.thread, NULL));
	for (size_t i = 0; i < 24; i++) {
		peer_writes(regions[i], 2);
		CHECK(holds(regions[i]->addr, SIZE, 2));
	}
}

/* The child's count of rounds lies in private memory, and its words must agree with that. */
static void fork_among_threads_copies_one_instant(void)
{
	struct ibv_mr *mr = enrol(filled(0), SIZE);

	counter.words = mr->addr;
	start_counting();
	for (int round = 0; round < 5; round++) {
		const pid_t child = fork();

		if (!child)
			_exit(counter.words[0] - counter.rounds > 1);
		CHECK(!exit_status_of(child));
	}
	stop_counting();
	expect_reached(mr, DEFAULT_WAY);
}

static void signal_handler_stores_survive(void)
{
	const struct itimerval often = { { 0, 500 }, { 0, 500 } };
	void *memory = filled(0);

	counter.words = memory;
	CHECK(signal(SIGALRM, count_once) != SIG_ERR && !setitimer(ITIMER_REAL, &often, NULL));
	for (int round = 0; round < 50; round++)
		release(enrol(memory, SIZE));
	CHECK(signal(SIGALRM, SIG_IGN) != SIG_ERR);
	expect_no_store_lost();
}

/* Returns pages of ones that were deregistered while another thread ran. */
static char *released_among_threads(size_t length)
{
	char *memory = memset(map(NULL, length, ANONYMOUS, -1), 1, SIZE);
	struct ibv_mr *mr = enrol(memory, length);

	CHECK(shared(memory));
	counter.words = (void *)filled(0);
	counter.rounds = 0;
	start_counting();
	release(mr);
	stop_counting();
	return memory;
}

static void expect_fork_copies(char *memory, pid_t (*make_child)(void))
{
	int line[2];

	CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, line));

	const pid_t child = make_child();

	if (!child) {
		meet(line[1]);
		CHECK(!shared(NULL) && holds(memory, SIZE, 1));
		memset(memory, 3, SIZE);
		_exit(0);
	}
	memset(memory, 2, SIZE);
	meet(line[0]);
	CHECK(!exit_status_of(child) && holds(memory, SIZE, 2));
}

static pid_t raw_fork(void)
{
	return (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
}

static pid_t fork_by_clone3(void)
{
	struct clone_args asked = { .exit_signal = SIGCHLD };
	const long child = syscall(SYS_clone3, &asked, CLONE_ARGS_SIZE_VER0);

	return child < 0 && errno == ENOSYS ? raw_fork() : (pid_t)child;
}

static void fork_gives_a_copy(void)
{
	expect_fork_copies(released_among_threads(SIZE), fork);

	struct ibv_mr *mr = enrol(filled(1), SIZE);

	expect_fork_copies(mr->addr, fork);
	expect_fork_copies(memset(mr->addr, 1, SIZE), raw_fork);
	expect_fork_copies(memset(mr->addr, 1, SIZE), fork_by_clone3);
#if __GLIBC_PREREQ(2, 34)
	expect_fork_copies(memset(mr->addr, 1, SIZE), _Fork);
#endif
	expect_reached(mr, MAPPED_WAY);
}

static void fork_advice_is_kept(void)
{
	char *absent = filled(1);
	char *wiped = filled(1);

	CHECK(!madvise(absent, SIZE, MADV_DONTFORK));
	enrol(absent, SIZE);
	enrol(wiped, SIZE);
	CHECK(shared(absent) && shared(wiped) && !madvise(wiped, SIZE, MADV_WIPEONFORK));

	const pid_t child = fork();

	if (!child)
		_exit(!(msync(absent, SIZE, MS_ASYNC) && holds(wiped, SIZE, 0)));
	CHECK(!exit_status_of(child) && holds(absent, SIZE, 1) && holds(wiped, SIZE, 1));
}

static void expect_discard_zeroes(char *memory)
{
	CHECK(!madvise(memory + QUARTER, QUARTER, MADV_DONTNEED));
	CHECK(holds(memory, QUARTER, 1) && holds(memory + QUARTER, QUARTER, 0));
	CHECK(holds(memory + SIZE / 2, SIZE / 2, 1) && !madvise(memory, SIZE, MADV_FREE));
}

static void discarded_pages_are_zero(void)
{
	expect_discard_zeroes(enrol(filled(1), SIZE)->addr);
	expect_discard_zeroes(released_among_threads(SIZE));
}

static void protection_is_kept(void)
{
	char *memory = filled(1);
	struct ibv_mr *mr = enrol(memory, SIZE);
	const int zeros = open("/dev/zero", O_RDONLY | O_CLOEXEC);

	CHECK(zeros >= 0 && !mprotect(memory, QUARTER, PROT_READ));
	release(mr);
	CHECK(!shared(NULL) && holds(memory, SIZE, 1));
	CHECK(read(zeros, memory, 1) < 0 && read(zeros, memory + QUARTER, 1) == 1);
}

static void mremap_moves_the_data(void)
{
	struct ibv_mr *mr = enrol(filled(1), SIZE);
	char *target = map(NULL, 2 * SIZE, ANONYMOUS, -1);

	CHECK(mremap(mr->addr, SIZE, 2 * SIZE, MREMAP_MAYMOVE | MREMAP_FIXED, target) == target);
	release(mr);
	CHECK(!shared(NULL) && holds(target, SIZE, 1) && holds(target + SIZE, SIZE, 0));
}

static void mremap_grows_in_place(void)
{
	char *memory = memset(map(NULL, 2 * SIZE, ANONYMOUS, -1), 1, SIZE);
	struct ibv_mr *mr = enrol(memory, SIZE);

	CHECK(!munmap(memory + SIZE, SIZE) && mremap(memory, SIZE, 2 * SIZE, 0) == memory);
	CHECK(holds(memory, SIZE, 1) && holds(memory + SIZE, SIZE, 0));
	expect_reached(mr, MAPPED_WAY);
	release(mr);
	CHECK(mremap(memory, 2 * SIZE, 64 * SIZE, MREMAP_MAYMOVE) != MAP_FAILED);
}

static void realloc_keeps_the_data(void)
{
	mallopt(M_MMAP_THRESHOLD, QUARTER);

	char *block = malloc(SIZE);

	CHECK(block);

	/* Registration caches round outwards, and so take in the allocator's header. */
	const size_t lead = (uintptr_t)memset(block, 1, SIZE) % (size_t)getpagesize();
	struct ibv_mr *mr = enrol(block - lead, SIZE + lead);

	CHECK(shared(block + SIZE / 2) && (block = realloc(block, 8 * SIZE)));
	memset(block + SIZE, 1, 7 * SIZE);
	release(mr);
	CHECK(holds(block, 8 * SIZE, 1));
	free(block);
}

static void reused_address_is_left_alone(void)
{
	char *memory = filled(1);
	struct ibv_mr *old = enrol(memory, SIZE);

	memset(map(memory, SIZE, ANONYMOUS | MAP_FIXED, -1), 2, SIZE);
	CHECK(peer_writes(old, 3) == MAPPED_WAY && holds(memory, SIZE, 2));

	struct ibv_mr *fresh = enrol(memory, SIZE);

	CHECK(peer_writes(fresh, 4) == DEFAULT_WAY);
	release(old);
	release(fresh);
	CHECK(holds(memory, SIZE, 4));
	expect_reached(enrol(memory, SIZE), MAPPED_WAY);
}

static void hole_stays_a_hole(void)
{
	char *memory = filled(1);
	struct ibv_mr *mr = enrol(memory, SIZE);

	CHECK(!munmap(memory + QUARTER, QUARTER));
	release(mr);
	CHECK(!shared(NULL) && msync(memory + QUARTER, QUARTER, MS_ASYNC));
	CHECK(holds(memory, QUARTER, 1) && holds(memory + SIZE / 2, SIZE / 2, 1));
}

static void regions_overlap(void)
{
	char *memory = filled(1);
	struct ibv_mr *low = enrol(memory, 3 * QUARTER);
	struct ibv_mr *high = enrol(memory + QUARTER, 3 * QUARTER);

	expect_reached(low, MAPPED_WAY);
	release(low);
	CHECK(!shared(memory) && shared(memory + QUARTER));
	expect_reached(high, MAPPED_WAY);
	release(high);
	CHECK(!shared(NULL));
}

static void stack_stays(void)
{
	char memory[SIZE] = { 0 };
	struct ibv_mr *mr = enrol(memory, SIZE);

	expect_reached(mr, DEFAULT_WAY);
	release(mr);
}

static void file_pages_stay(void)
{
	const int fd = memfd_create("data", MFD_CLOEXEC);
	char byte;

	CHECK(fd >= 0 && !ftruncate(fd, SIZE));
	expect_reached(enrol(map(NULL, SIZE, MAP_PRIVATE, fd), SIZE), DEFAULT_WAY);
	CHECK(pread(fd, &byte, 1, QUARTER) == 1 && !byte);
	CHECK(peer_writes(enrol(map(NULL, SIZE, MAP_SHARED, fd), SIZE), 5) == DEFAULT_WAY);
	CHECK(pread(fd, &byte, 1, QUARTER) == 1 && byte == 5);
}

static void read_only_pages_stay(void)
{
	char *memory = filled(1);

	CHECK(!mprotect(memory, SIZE, PROT_READ));
	CHECK(!ibv_reg_mr(pd, memory, SIZE, WRITABLE) && errno == EFAULT);
	CHECK(ibv_reg_mr(pd, memory, SIZE, IBV_ACCESS_REMOTE_READ) && !shared(NULL));
}

static void huge_region_stays(void)
{
	char *memory = map(NULL, CAP + SIZE, ANONYMOUS | MAP_NORESERVE, -1);
	struct ibv_mr tail = *enrol(memory, CAP + SIZE);

	tail.addr = memory + CAP;
	tail.length = SIZE;
	expect_reached(&tail, DEFAULT_WAY);
}

/* Also: pages that were deregistered among threads do not use up the cap for good. */
static void cap_counts_all_regions(void)
{
	char *earlier = released_among_threads(SIZE);
	char *memory = map(NULL, CAP, ANONYMOUS | MAP_NORESERVE, -1);

	enrol(memory, CAP);
	CHECK(shared(memory) && shared(memory + CAP - 1) && holds(earlier, SIZE, 1));
	CHECK(!shared(enrol(filled(1), SIZE)->addr));
}

static char *checked_at_exit;

static void check_at_exit(void)
{
	CHECK(shared(checked_at_exit) && holds(checked_at_exit, SIZE, 1));
}

static void exit_needs_no_deregistration(void)
{
	checked_at_exit = enrol(filled(1), SIZE)->addr;
	CHECK(!atexit(check_at_exit));
}

static void closing_the_device_returns_pages(void)
{
	char *memory = enrol(filled(1), SIZE)->addr;

	CHECK(shared(memory) && !ibv_close_device(pd->context));
	CHECK(!shared(NULL) && holds(memory, SIZE, 1));
}

/* UCX hooks these calls, and takes each for the end of the memory that it has registered. */
static volatile int hooked_calls;

__attribute__((visibility("default"))) void *mmap(void *address, size_t length, int protection,
						  int flags, int fd, off_t offset)
{
	hooked_calls += !!(flags & MAP_FIXED);
	return (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
}

__attribute__((visibility("default"))) int munmap(void *address, size_t length)
{
	hooked_calls++;
	return (int)syscall(SYS_munmap, address, length);
}

static void hooks_see_no_move(void)
{
	char *memory = filled(1);

	release(enrol(memory, SIZE));
	hooked_calls = 0;

	struct ibv_mr *mr = enrol(memory, SIZE);

	CHECK(shared(memory));
	release(mr);
	CHECK(!hooked_calls && holds(memory, SIZE, 1));
}

static const struct test_case cases[] = {
	CASE(pages_move_and_return),
	CASE(partial_pages_stay),
	CASE(thread_stores_survive),
	CASE(pages_move_among_threads),
	CASE(pages_move_beside_waiting_threads),
	CASE(mem_file_keeps_pages_in_place),
	CASE(inheriting_mutex_keeps_pages_in_place),
	CASE(fork_during_registration),
	CASE(fork_among_threads_copies_one_instant),
	CASE(signal_handler_stores_survive),
	CASE(fork_gives_a_copy),
	CASE(fork_advice_is_kept),
	CASE(discarded_pages_are_zero),
	CASE(protection_is_kept),
	CASE(mremap_moves_the_data),
	CASE(mremap_grows_in_place),
	CASE(realloc_keeps_the_data),
	CASE(reused_address_is_left_alone),
	CASE(hole_stays_a_hole),
	CASE(regions_overlap),
	CASE(stack_stays),
	CASE(file_pages_stay),
	CASE(read_only_pages_stay),
	CASE(huge_region_stays),
	CASE(cap_counts_all_regions),
	CASE(exit_needs_no_deregistration),
	CASE(closing_the_device_returns_pages),
	CASE(hooks_see_no_move),
	{ 0 },
};

int main(int argc, char **argv)
{
	return run_or_list(cases, argc > 1 ? argv[1] : NULL);
}
