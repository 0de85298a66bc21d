/* Registers memory, treats it as programs do, and checks that --share-memory does it no harm.
 * Usage: shared_pages CASE. With no argument, it lists the cases. */
#include <errno.h>
#include <fcntl.h>
#include <infiniband/verbs.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE ((size_t)256 << 10) /* four pages at least, on any machine */
#define QUARTER (SIZE / 4)
#define CAP ((size_t)1 << 30)
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define ANONYMOUS (MAP_PRIVATE | MAP_ANONYMOUS)
#define WRITABLE (IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE)

#define CHECK(condition) check(condition, #condition, __LINE__)

static struct ibv_pd *pd;

static void check(bool holds, const char *text, int line)
{
	if (holds)
		return;
	(void)fprintf(stderr, "line %d: %s (errno: %s)\n", line, text, strerror(errno));
	_exit(1);
}

static void open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);

	CHECK(devices && devices[0]);

	struct ibv_context *context = ibv_open_device(devices[0]);

	CHECK(context && (pd = ibv_alloc_pd(context)));
	ibv_free_device_list(devices);
}

static char *map(void *at, size_t length, int flags, int fd)
{
	char *memory = mmap(at, length, READ_WRITE, flags, fd, 0);

	CHECK(memory != MAP_FAILED);
	return memory;
}

static char *filled(char byte)
{
	return memset(map(NULL, SIZE, ANONYMOUS, -1), byte, SIZE);
}

static bool holds(const char *memory, size_t length, char byte)
{
	return memory[0] == byte && !memcmp(memory, memory + 1, length - 1);
}

static struct ibv_mr *enrol(void *memory, size_t length)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, memory, length, WRITABLE);

	CHECK(mr);
	return mr;
}

static void release(struct ibv_mr *mr)
{
	CHECK(!ibv_dereg_mr(mr));
}

/* Whether a page file is mapped shared at `address`, or for NULL anywhere. */
static bool shared(const void *address)
{
	FILE *maps = fopen("/proc/self/maps", "re");
	bool found = false;
	char line[512];

	CHECK(maps);
	while (!found && fgets(line, sizeof(line), maps)) {
		char *rest;
		const uintptr_t start = strtoul(line, &rest, 16);
		const uintptr_t end = strtoul(rest + 1, &rest, 16);

		found = rest[4] == 's' && strstr(rest, "verbfab-pages") &&
			(!address || (start <= (uintptr_t)address && (uintptr_t)address < end));
	}
	CHECK(!fclose(maps));
	return found;
}

static int exit_status_of(pid_t child)
{
	int status;

	CHECK(child > 0 && waitpid(child, &status, 0) == child && WIFEXITED(status));
	return WEXITSTATUS(status);
}

static void meet(int line)
{
	char token = 0;

	CHECK(write(line, &token, 1) == 1 && read(line, &token, 1) == 1);
}

/* Connects to the process at the other end of `line`, which uses the same port. */
static struct ibv_qp *connect_over(int line)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, 1, NULL, NULL, 0);
	struct ibv_qp_init_attr shape = {
		.send_cq = cq, .recv_cq = cq, .cap = { 1, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *qp = cq ? ibv_create_qp(pd, &shape) : NULL;
	struct ibv_qp_attr attr = {
		.qp_state = IBV_QPS_INIT,
		.path_mtu = IBV_MTU_1024,
		.qp_access_flags = WRITABLE,
		.port_num = 1,
		.ah_attr = { .grh.hop_limit = 1, .is_global = 1, .port_num = 1 },
	};
	struct ibv_port_attr port;

	CHECK(qp && !ibv_query_port(pd->context, 1, &port));
	CHECK(!ibv_query_gid(pd->context, 1, 0, &attr.ah_attr.grh.dgid));
	attr.ah_attr.dlid = port.lid;
	CHECK(write(line, &qp->qp_num, 4) == 4 && read(line, &attr.dest_qp_num, 4) == 4);
	CHECK(!ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
	attr.qp_state = IBV_QPS_RTR;
	CHECK(!ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN |
				     IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC |
				     IBV_QP_MIN_RNR_TIMER));
	attr.qp_state = IBV_QPS_RTS;
	CHECK(!ibv_modify_qp(qp, &attr,
			     IBV_QP_STATE | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
				     IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC));
	meet(line);
	return qp;
}

/* The source is shared memory, which never moves, so any page file here is the target's. */
static bool write_as_peer(int line, struct ibv_mr target, char byte)
{
	open_device();

	char *source = map(NULL, target.length, MAP_SHARED | MAP_ANONYMOUS, -1);
	struct ibv_sge sge = { (uintptr_t)memset(source, byte, target.length),
			       (uint32_t)target.length, enrol(source, target.length)->lkey };
	struct ibv_send_wr request = { .sg_list = &sge,
				       .num_sge = 1,
				       .opcode = IBV_WR_RDMA_WRITE,
				       .send_flags = IBV_SEND_SIGNALED,
				       .wr.rdma = { (uintptr_t)target.addr, target.rkey } };
	struct ibv_qp *qp = connect_over(line);
	struct ibv_send_wr *bad;
	struct ibv_wc completion;
	int count;

	CHECK(!ibv_post_send(qp, &request, &bad));
	while (!(count = ibv_poll_cq(qp->send_cq, 1, &completion)))
		sched_yield();
	CHECK(count == 1 && completion.status == IBV_WC_SUCCESS);
	return shared(NULL);
}

enum way {
	DEFAULT_WAY = 10, /* as an exit status */
	MAPPED_WAY
};

/* Another process fills the region with an RDMA write. */
static enum way peer_writes(const struct ibv_mr *mr, char byte)
{
	int line[2];

	CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, line));

	const pid_t child = fork();

	if (!child)
		_exit(write_as_peer(line[1], *mr, byte) ? MAPPED_WAY : DEFAULT_WAY);
	close(line[1]);
	connect_over(line[0]);

	const int way = exit_status_of(child);

	close(line[0]);
	CHECK(way >= DEFAULT_WAY);
	return (enum way)way;
}

static void expect_reached(const struct ibv_mr *mr, enum way way)
{
	static char byte = 'A';

	CHECK(peer_writes(mr, ++byte) == way);
	CHECK(holds(mr->addr, mr->length, byte));
}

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
		CHECK(!shared(memory));
		release(mr);
		stop_counting();
	}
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

static void expect_fork_copies(char *memory)
{
	int line[2];

	CHECK(!socketpair(AF_UNIX, SOCK_STREAM, 0, line));

	const pid_t child = fork();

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

static void fork_gives_a_copy(void)
{
	expect_fork_copies(released_among_threads(SIZE));

	struct ibv_mr *mr = enrol(filled(1), SIZE);

	expect_fork_copies(mr->addr);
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

#define CASE(name)                                                                                 \
	{                                                                                          \
#name, name                                                                        \
	}

static const struct {
	const char *name;
	void (*run)(void);
} cases[] = {
	CASE(pages_move_and_return),
	CASE(partial_pages_stay),
	CASE(thread_stores_survive),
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
};

int main(int argc, char **argv)
{
	for (size_t i = 0; i < sizeof(cases) / sizeof(cases[0]); i++) {
		if (argc < 2) {
			puts(cases[i].name);
		} else if (!strcmp(argv[1], cases[i].name)) {
			open_device();
			cases[i].run();
			return 0;
		}
	}
	return argc < 2 ? 0 : 2;
}
