/* Changes the mappings of registered memory, and checks that the region keeps its pages.
 * Usage: pinned_regions [HOOKS] CASE... With no argument, it lists the cases. */
#include "cases.h"
#include "rc_connect.h"
#include "stalled_move.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIZE ((size_t)256 << 10) /* four pages at least, on any machine */
#define QUARTER (SIZE / 4)
#define LARGE ((size_t)40 << 20) /* malloc always maps this much afresh */
#define READ_WRITE (PROT_READ | PROT_WRITE)
#define PRIVATE (MAP_PRIVATE | MAP_ANONYMOUS)
#define SHARED (MAP_SHARED | MAP_ANONYMOUS)
#define HOLDS(memory, length, byte) EQUAL(first_other(memory, length, byte), length)
#define TRUE(condition) EQUAL(!!(condition), 1)
#define KEEPS(mr, byte) expect_kept(mr, byte, __LINE__)

enum {
	ORIGINAL = 1,
	LATER,
	WRITTEN
};

static struct ibv_pd *pd;
static struct ibv_qp *qp;
static struct ibv_mr *scratch;

static size_t first_other(const char *memory, size_t length, char byte)
{
	size_t same = 0;

	while (same < length && memory[same] == byte)
		same++;
	return same;
}

static char *map(void *at, size_t length, int flags, int fd)
{
	char *memory = mmap(at, length, READ_WRITE, flags | (at ? MAP_FIXED : 0), fd, 0);

	TRUE(memory != MAP_FAILED);
	return memory;
}

static struct ibv_mr *enrol(void *memory, size_t length)
{
	struct ibv_mr *mr = ibv_reg_mr(pd, memset(memory, ORIGINAL, length), length,
				       ACCESS | IBV_ACCESS_MW_BIND);

	TRUE(mr);
	return mr;
}

static struct ibv_mr *fresh(int flags)
{
	return enrol(map(NULL, SIZE, flags, -1), SIZE);
}

static char *at(const struct ibv_mr *mr, size_t offset)
{
	return (char *)mr->addr + offset;
}

static struct ibv_pd *open_device(void)
{
	struct ibv_device **devices = ibv_get_device_list(NULL);
	struct ibv_context *context = devices && *devices ? ibv_open_device(*devices) : NULL;
	struct ibv_pd *opened = context ? ibv_alloc_pd(context) : NULL;

	TRUE(opened);
	ibv_free_device_list(devices);
	return opened;
}

static struct ibv_qp *connect_to_itself(uint8_t timeout)
{
	struct ibv_cq *cq = ibv_create_cq(pd->context, 64, NULL, NULL, 0);
	struct ibv_qp_init_attr shape = {
		.send_cq = cq, .recv_cq = cq, .cap = { 64, 1, 1, 1, 0 }, .qp_type = IBV_QPT_RC
	};
	struct ibv_qp *made = cq ? ibv_create_qp(pd, &shape) : NULL;

	TRUE(made);
	connect_to(made, made->qp_num, timeout, 7);
	return made;
}

static void set_up(void)
{
	pd = open_device();
	qp = connect_to_itself(18);
	scratch = fresh(PRIVATE);
}

static enum ibv_wc_status complete(struct ibv_send_wr *request)
{
	struct ibv_send_wr *bad;
	struct ibv_wc completion;

	request->send_flags = IBV_SEND_SIGNALED;
	OK(request->opcode == IBV_WR_BIND_MW ? 0 : ibv_post_send(qp, request, &bad));
	while (!ibv_poll_cq(qp->send_cq, 1, &completion))
		sched_yield();
	return completion.status;
}

static enum ibv_wc_status transfer(enum ibv_wr_opcode opcode, const struct ibv_mr *local,
				   const struct ibv_mr *remote, size_t length)
{
	return complete(&(struct ibv_send_wr){
		.sg_list =
			&(struct ibv_sge){ (uintptr_t)local->addr, (uint32_t)length, local->lkey },
		.num_sge = 1,
		.opcode = opcode,
		.wr.rdma = { (uintptr_t)remote->addr, remote->rkey } });
}

/* `own` makes the region the local buffer, and not the target. */
static bool reads_as(const struct ibv_mr *mr, char byte, bool own)
{
	memset(scratch->addr, ~byte, SIZE);
	return (own ? transfer(IBV_WR_RDMA_WRITE, mr, scratch, mr->length)
		    : transfer(IBV_WR_RDMA_READ, scratch, mr, mr->length)) == IBV_WC_SUCCESS &&
	       first_other(scratch->addr, mr->length, byte) == mr->length;
}

static bool fill(const struct ibv_mr *mr, char byte, bool own)
{
	memset(scratch->addr, byte, SIZE);
	return (own ? transfer(IBV_WR_RDMA_READ, mr, scratch, mr->length)
		    : transfer(IBV_WR_RDMA_WRITE, scratch, mr, mr->length)) == IBV_WC_SUCCESS;
}

/* The region has its contents, and works in each role. It ends up full of WRITTEN. */
static void expect_kept(const struct ibv_mr *mr, char byte, int line)
{
	check_equal(reads_as(mr, byte, false), 1, "the region's being read", line);
	check_equal(fill(mr, 'x', true), 1, "a read into the region", line);
	check_equal(reads_as(mr, 'x', false), 1, "the region's being read again", line);
	check_equal(fill(mr, WRITTEN, false), 1, "the region's being written", line);
	check_equal(reads_as(mr, WRITTEN, true), 1, "a write from the region", line);
}

/* New memory at an address that the region had is not the region's. */
static void expect_lost(struct ibv_mr *mr, void *start, size_t length)
{
	memset(start, LATER, length);
	KEEPS(mr, ORIGINAL);
	HOLDS(start, length, LATER);
	OK(ibv_dereg_mr(mr));
	HOLDS(start, length, LATER);
}

static void unmapped(void)
{
	for (int kind = 0; kind < 4; kind++) {
		struct ibv_mr *mr = fresh(kind % 2 ? SHARED : PRIVATE);

		OK(kind < 2 ? munmap(mr->addr, SIZE) : syscall(SYS_munmap, mr->addr, SIZE));
		expect_lost(mr, map(mr->addr, SIZE, PRIVATE, -1), SIZE);
	}
}

static void partly_mapped_over(void)
{
	struct ibv_mr *mr = enrol(map(NULL, SIZE, PRIVATE, -1) + 7, SIZE - 9);
	char *memory = at(mr, 0) - 7;

	expect_lost(mr, map(memory + QUARTER, QUARTER, PRIVATE, -1), QUARTER);
	HOLDS(memory + 7, QUARTER - 7, WRITTEN);
	HOLDS(memory + SIZE / 2, SIZE / 2 - 2, WRITTEN);
}

static void over_several_mappings(void)
{
	char *memory = map(NULL, SIZE, PRIVATE, -1);

	map(memory + QUARTER, QUARTER, SHARED, -1);

	struct ibv_mr *mr = enrol(memory, SIZE);

	/* Where the limit refuses the lock, the rest is still worth checking. */
	mlock(memory + 3 * QUARTER, QUARTER);
	OK(mprotect(memory, QUARTER, PROT_NONE));
	expect_lost(mr, map(memory, SIZE, PRIVATE, -1), SIZE);
}

static void failed_call_changes_nothing(void)
{
	struct ibv_mr *mr = fresh(PRIVATE);

	FAILS(mmap(mr->addr, SIZE, READ_WRITE, MAP_PRIVATE | MAP_FIXED, -1, 0) == MAP_FAILED,
	      EBADF);
	FAILS(munmap(at(mr, 1), SIZE), EINVAL);
	FAILS(madvise(mr->addr, SIZE, MADV_REMOVE), EINVAL);
	HOLDS(mr->addr, SIZE, ORIGINAL);
	KEEPS(mr, ORIGINAL);
	HOLDS(mr->addr, SIZE, WRITTEN);
}

/* UCX 1.13's hook for mremap drops the target. */
static void *move_to(void *memory, size_t length, void *target, int flags)
{
	return (void *)syscall(SYS_mremap, memory, length, length,
			       MREMAP_MAYMOVE | MREMAP_FIXED | flags, target);
}

static void remapped(void)
{
	struct ibv_mr *mr = fresh(PRIVATE), *victim = fresh(PRIVATE);

	TRUE(fill(victim, LATER, false));
	EQUAL(move_to(mr->addr, SIZE, victim->addr, 0), victim->addr);
	memset(map(mr->addr, SIZE, PRIVATE, -1), LATER, SIZE);
	KEEPS(victim, LATER);
	HOLDS(victim->addr, SIZE, ORIGINAL);
	KEEPS(mr, ORIGINAL);
	HOLDS(victim->addr, SIZE, WRITTEN);
	HOLDS(mr->addr, SIZE, LATER);
	OK(munmap(victim->addr, SIZE));
	KEEPS(mr, WRITTEN);
}

static void shrunk_and_grown(void)
{
	struct ibv_mr *mr = fresh(PRIVATE);

	EQUAL(mremap(mr->addr, SIZE, QUARTER, 0), mr->addr);
	memset(map(at(mr, QUARTER), SIZE - QUARTER, SHARED, -1), LATER, SIZE - QUARTER);

	char *grown = mremap(mr->addr, QUARTER, SIZE, MREMAP_MAYMOVE);

	TRUE(grown != MAP_FAILED && grown != mr->addr);
	KEEPS(mr, ORIGINAL);
	HOLDS(grown, QUARTER, WRITTEN);
	HOLDS(grown + QUARTER, SIZE - QUARTER, 0);
	HOLDS(at(mr, QUARTER), SIZE - QUARTER, LATER);
}

static void moved_but_not_unmapped(void)
{
	struct ibv_mr *mr = fresh(PRIVATE);
	char *target = map(NULL, SIZE, PRIVATE, -1);

	if (move_to(mr->addr, SIZE, target, MREMAP_DONTUNMAP) == MAP_FAILED) {
		EQUAL(errno, EINVAL);
		return;
	}
	expect_lost(mr, mr->addr, SIZE);
	HOLDS(target, SIZE, WRITTEN);
}

static void discarded(void)
{
	struct ibv_mr *mr = fresh(PRIVATE), *shared = fresh(SHARED), *lazy = fresh(PRIVATE);
	char *middle = at(mr, QUARTER);

	OK(madvise(middle, QUARTER, MADV_DONTNEED));
	HOLDS(middle, QUARTER, 0);
	expect_lost(mr, middle, QUARTER);
	/* These two lose nothing. */
	OK(madvise(shared->addr, SIZE, MADV_DONTNEED));
	KEEPS(shared, ORIGINAL);
	HOLDS(shared->addr, SIZE, WRITTEN);
	OK(madvise(lazy->addr, SIZE, MADV_FREE));
	madvise(lazy->addr, SIZE, MADV_PAGEOUT);
	KEEPS(lazy, ORIGINAL);
	HOLDS(lazy->addr, SIZE, WRITTEN);
}

static void protected(void)
{
	for (int kind = 0; kind < 2; kind++) {
		struct ibv_mr *mr = fresh(kind ? PRIVATE : SHARED);

		OK(mprotect(mr->addr, SIZE, PROT_READ));
		KEEPS(mr, ORIGINAL);
		HOLDS(mr->addr, SIZE, WRITTEN);
		OK(mprotect(at(mr, QUARTER), QUARTER, PROT_NONE));
		KEEPS(mr, WRITTEN);
		OK(mprotect(mr->addr, SIZE, READ_WRITE));
		memset(mr->addr, LATER, SIZE);
		KEEPS(mr, LATER);
	}
}

static void protected_and_then_moved(void)
{
	struct ibv_mr *mr = fresh(PRIVATE);
	char *target = map(NULL, SIZE, PRIVATE, -1);

	OK(mprotect(mr->addr, SIZE, PROT_READ));
	EQUAL(move_to(mr->addr, SIZE, target, 0), target);
	KEEPS(mr, ORIGINAL);
	HOLDS(target, SIZE, WRITTEN);
	OK(munmap(target, SIZE));
	KEEPS(mr, WRITTEN);
}

static void unmap_past_libc(void *start, size_t length)
{
#if defined(__x86_64__)
	long result = SYS_munmap;

	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"(start), "S"(length)
			 : "rcx", "r11", "memory");
#else
	register long result __asm__("x0") = (long)start;
	register size_t x1 __asm__("x1") = length;
	register long x8 __asm__("x8") = SYS_munmap;

	__asm__ volatile("svc 0" : "+r"(result) : "r"(x1), "r"(x8) : "memory");
#endif
	TRUE(!result);
}

/* The contents are lost, but what comes later is safe. */
static void unmapped_unseen(void)
{
	for (int way = 0; way < 4; way++) {
		char *before = map(NULL, 2 * SIZE, PRIVATE, -1), *memory = before + SIZE;
		struct ibv_mr *mr = enrol(memory, SIZE);

		unmap_past_libc(memory, SIZE);
		if (way < 2)
			EQUAL(mmap(memory, SIZE, READ_WRITE, way ? SHARED | MAP_FIXED : PRIVATE, -1,
				   0),
			      memory);
		else if (way == 2)
			EQUAL(mremap(before, SIZE, 2 * SIZE, 0), before);
		else
			EQUAL(move_to(before, SIZE, memory, 0), memory);
		memset(memory, LATER, SIZE);
		TRUE(fill(mr, ORIGINAL, false));
		HOLDS(memory, SIZE, LATER);
		expect_lost(mr, memory, SIZE);
	}
}

static void library_closed(void)
{
	void *library = dlopen(LIBANL_SO, RTLD_NOW);
	struct link_map *object = NULL;

	TRUE(library && !dlinfo(library, RTLD_DI_LINKMAP, (void *)&object));

	const size_t page = (size_t)getpagesize();
	char *start = (char *)((uintptr_t)object->l_ld / page * page), *original = malloc(page);
	struct ibv_mr *mr = ibv_reg_mr(pd, start, page, IBV_ACCESS_REMOTE_READ);

	TRUE(mr && original);
	memcpy(original, start, page);
	OK(dlclose(library));
	TRUE(msync(start, page, MS_ASYNC));
	EQUAL(transfer(IBV_WR_RDMA_READ, scratch, mr, page), IBV_WC_SUCCESS);
	EQUAL(memcmp(scratch->addr, original, page), 0);
	free(original);
}

static int make_file(void)
{
	const int fd = memfd_create("data", MFD_CLOEXEC);

	OK(ftruncate(fd, SIZE));
	return fd;
}

static void other_mappings_see_writes(void)
{
	const int fd = make_file();
	struct ibv_mr *mr = enrol(map(NULL, SIZE, MAP_SHARED, fd), SIZE);
	char *other = map(NULL, SIZE, MAP_SHARED, fd);

	OK(close(fd));
	expect_lost(mr, map(mr->addr, SIZE, PRIVATE, -1), SIZE);
	HOLDS(other, SIZE, WRITTEN);
}

static void private_pages_leave_their_file(void)
{
	const int fd = make_file();
	char *other = memset(map(NULL, SIZE, MAP_SHARED, fd), ORIGINAL, SIZE);
	struct ibv_mr *mr = ibv_reg_mr(pd, map(NULL, SIZE, MAP_PRIVATE, fd), SIZE, ACCESS);

	TRUE(mr);
	expect_lost(mr, other, SIZE);
}

static void file_pages_rearranged(void)
{
	const int fd = make_file();

	OK(ftruncate(fd, 2 * SIZE));

	struct ibv_mr *mr = enrol(map(NULL, SIZE, MAP_SHARED, fd), SIZE);

	OK(remap_file_pages(mr->addr, SIZE, 0, SIZE / (size_t)getpagesize(), 0));
	expect_lost(mr, mr->addr, SIZE);
}

static void file_loses_pages(void)
{
	for (int way = 0; way < 3; way++) {
		const int fd = make_file();
		char *other = map(NULL, SIZE, MAP_SHARED, fd);
		struct ibv_mr *mr = enrol(map(NULL, SIZE, MAP_SHARED, fd), SIZE);

		if (way == 0)
			OK(ftruncate(fd, QUARTER) || ftruncate(fd, SIZE));
		else if (way == 1)
			OK(fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, QUARTER,
				     SIZE));
		else
			OK(madvise(other + QUARTER, SIZE - QUARTER, MADV_REMOVE));
		expect_lost(mr, at(mr, QUARTER), SIZE - QUARTER);
		HOLDS(other, QUARTER, WRITTEN);
	}
}

static void segment_detached(void)
{
	const int id = shmget(IPC_PRIVATE, SIZE, 0600);
	char *other = shmat(id, NULL, 0);

	OK(shmctl(id, IPC_RMID, NULL));

	struct ibv_mr *mr = enrol(shmat(id, NULL, 0), SIZE), *covered = fresh(PRIVATE);

	OK(shmdt(mr->addr));
	expect_lost(mr, map(mr->addr, SIZE, PRIVATE, -1), SIZE);
	HOLDS(other, SIZE, WRITTEN);
	EQUAL(shmat(id, covered->addr, SHM_REMAP), covered->addr);
	expect_lost(covered, other, SIZE);
}

static void break_lowered(void)
{
	const intptr_t page = getpagesize();

	/* With room in the heap, registering does not move the break. */
	mallopt(M_TRIM_THRESHOLD, LARGE);

	void *volatile room = malloc(QUARTER + QUARTER / 2);

	free(room);
	sbrk(page - (intptr_t)sbrk(0) % page);

	char *memory = sbrk(SIZE);
	struct ibv_mr *mr = enrol(memory, SIZE);

	EQUAL(sbrk(-(intptr_t)SIZE), memory + SIZE);
	EQUAL(sbrk(SIZE), memory);
	expect_lost(mr, memory, SIZE);
}

static void freed(void)
{
	char *block = malloc(LARGE);
	struct ibv_mr *mr = enrol(block + SIZE, SIZE);

	free(block);
	block = malloc(LARGE);
	expect_lost(mr, block, 3 * SIZE);
	free(block);
}

/* An allocator may also copy the block, or leave it where it is. */
static void reallocated(void)
{
	char *block = malloc(LARGE);
	struct ibv_mr *mr = enrol(block + SIZE, SIZE);

	block = realloc(block, 4 * LARGE);
	TRUE(block);
	HOLDS(block + SIZE, SIZE, ORIGINAL);
	KEEPS(mr, ORIGINAL);
	free(block);
}

static void *free_and_trim(void *unused)
{
	char *block = malloc(8 * SIZE);
	struct ibv_mr *mr = enrol(block + 4 * SIZE, SIZE);

	free(block);
	malloc_trim(0);
	block = malloc(8 * SIZE);
	expect_lost(mr, block, 8 * SIZE);
	free(block);
	return unused;
}

static void *run_thread(void *(*body)(void *), size_t stack_bytes)
{
	pthread_attr_t attributes;
	pthread_t thread;
	void *result = NULL;

	OK(pthread_attr_init(&attributes) || pthread_attr_setstacksize(&attributes, stack_bytes));
	OK(pthread_create(&thread, &attributes, body, NULL) || pthread_join(thread, &result));
	return result;
}

static void heaps_trimmed(void)
{
	TRUE(mallopt(M_MMAP_THRESHOLD, 16 * SIZE));
	free_and_trim(NULL);
	run_thread(free_and_trim, 4 * SIZE);
}

static void *register_stack(void *unused)
{
	char memory[4 * SIZE];

	(void)unused;
	return enrol(memory, SIZE);
}

/* glibc keeps no stack of this size for later. */
static void thread_stack_freed(void)
{
	struct ibv_mr *mr = run_thread(register_stack, 2 * LARGE);

	KEEPS(mr, ORIGINAL);
}

static void overlapping(void)
{
	char *memory = map(NULL, SIZE, PRIVATE, -1);
	struct ibv_mr *low = enrol(memory, 3 * QUARTER), *inner = enrol(memory + QUARTER, QUARTER);
	struct ibv_mr *high = enrol(memory + QUARTER, 3 * QUARTER);

	map(memory, SIZE, PRIVATE, -1);

	struct ibv_mr *later = enrol(memory, SIZE);

	KEEPS(low, ORIGINAL);
	OK(ibv_dereg_mr(low));
	KEEPS(inner, WRITTEN);
	TRUE(fill(high, LATER, false));
	OK(ibv_dereg_mr(high));
	OK(munmap(memory, SIZE));
	KEEPS(inner, LATER);
	KEEPS(later, ORIGINAL);
}

static void through_a_window(void)
{
	struct ibv_mr *mr = fresh(PRIVATE), seen = *mr;
	struct ibv_mw *window = ibv_alloc_mw(pd, IBV_MW_TYPE_1);
	struct ibv_mw_bind bind = { .send_flags = IBV_SEND_SIGNALED,
				    .bind_info = { mr, (uintptr_t)mr->addr, SIZE,
						   ACCESS & ~IBV_ACCESS_LOCAL_WRITE } };

	TRUE(window);
	OK(ibv_bind_mw(qp, window, &bind));
	EQUAL(complete(&(struct ibv_send_wr){ .opcode = IBV_WR_BIND_MW }), IBV_WC_SUCCESS);
	seen.rkey = window->rkey;
	map(mr->addr, SIZE, PRIVATE, -1);
	KEEPS(&seen, ORIGINAL);
	HOLDS(mr->addr, SIZE, 0);
}

/* The rxe provider cannot register again. */
static void registered_again(void)
{
	struct ibv_mr *mr = fresh(PRIVATE);

	map(mr->addr, SIZE, PRIVATE, -1);
	if (ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_ACCESS, NULL, NULL, 0, ACCESS)) {
		EQUAL(errno, EOPNOTSUPP);
		return;
	}
	KEEPS(mr, ORIGINAL);
	memset(mr->addr, ORIGINAL, SIZE);
	OK(ibv_rereg_mr(mr, IBV_REREG_MR_CHANGE_TRANSLATION, NULL, mr->addr, SIZE, 0));
	expect_lost(mr, map(mr->addr, SIZE, PRIVATE, -1), SIZE);
}

static void on_demand_follows_addresses(void)
{
	char *memory = map(NULL, SIZE, PRIVATE, -1);
	struct ibv_mr *mr = ibv_reg_mr(pd, memory, SIZE, ACCESS | IBV_ACCESS_ON_DEMAND);

	if (!mr) {
		EQUAL(errno, EOPNOTSUPP);
		return;
	}
	enrol(memory, SIZE);
	memset(map(memory, SIZE, PRIVATE, -1), LATER, SIZE);
	KEEPS(mr, LATER);
	HOLDS(memory, SIZE, WRITTEN);
}

static void child_disturbs_nothing(void)
{
	struct ibv_mr *mr = fresh(PRIVATE), *gone = fresh(PRIVATE);
	int status;

	OK(munmap(gone->addr, SIZE));

	const pid_t child = fork();

	if (!child)
		_exit(munmap(mr->addr, SIZE) || close(pd->context->cmd_fd));
	EQUAL(waitpid(child, &status, 0), child);
	EQUAL(status, 0);
	KEEPS(gone, ORIGINAL);
	KEEPS(mr, ORIGINAL);
	HOLDS(mr->addr, SIZE, WRITTEN);
}

static size_t mapped_bytes(void)
{
	char text[64] = "";
	const int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);

	TRUE(read(fd, text, sizeof(text) - 1) > 0);
	OK(close(fd));
	return strtoul(text, NULL, 10) * (size_t)getpagesize();
}

static void pages_are_released(void)
{
	for (int closing = 0; closing < 2; closing++) {
		struct ibv_pd *other = open_device();
		/* With --share-memory, private pages would also have a parked mapping. */
		char *memory = map(NULL, LARGE, SHARED, -1);
		struct ibv_mr *mr = ibv_reg_mr(other, memory, LARGE, ACCESS);
		const size_t without = mapped_bytes() - LARGE / 2;

		TRUE(mr);
		OK(munmap(memory, LARGE));
		TRUE(mapped_bytes() > without);
		OK(closing ? ibv_close_device(other->context) : ibv_dereg_mr(mr));
		TRUE(mapped_bytes() < without);
	}
}

/* More regions than one message to the service names. */
static void many_regions(void)
{
	static struct ibv_mr *regions[1000];
	const size_t count = sizeof(regions) / sizeof(regions[0]), page = (size_t)getpagesize();
	char *memory = map(NULL, count * page, PRIVATE, -1);

	for (size_t i = 0; i < count; i++)
		regions[i] = enrol(memory + i * page / 2, 8);
	map(memory, count * page, PRIVATE, -1);
	for (size_t i = 0; i < count; i++)
		TRUE(reads_as(regions[i], ORIGINAL, false) && !ibv_dereg_mr(regions[i]));
}

#define MODEL_PAGES 12U
#define MODEL_REGIONS 5U
#define MODEL_STEPS 1500U

/* Pages have numbers, and every byte of one is alike. */
static struct {
	char *memory;
	size_t page;
	unsigned int seed, made;
	unsigned int mapped[MODEL_PAGES], held[MODEL_REGIONS][MODEL_PAGES];
	struct ibv_mr *regions[MODEL_REGIONS];
	char contents[MODEL_PAGES * (MODEL_STEPS + 1)];
} model = { .seed = 1 };

static unsigned int below(unsigned int end)
{
	return (unsigned int)rand_r(&model.seed) % end;
}

static void renew(unsigned int first, unsigned int count)
{
	while (count--)
		model.mapped[first++] = model.made++;
}

static void change_at_random(void)
{
	const unsigned int first = below(MODEL_PAGES), count = 1 + below(MODEL_PAGES - first);
	const unsigned int region = below(MODEL_REGIONS), other = below(MODEL_PAGES);
	char *start = model.memory + first * model.page;
	const unsigned int choice = below(5);

	if (choice < 2) {
		OK(model.regions[region] && ibv_dereg_mr(model.regions[region]));
		model.regions[region] = ibv_reg_mr(pd, start, count * model.page, ACCESS);
		TRUE(model.regions[region]);
		memcpy(model.held[region], &model.mapped[first], count * sizeof(model.mapped[0]));
	} else if (choice == 2) {
		map(start, count * model.page, PRIVATE, -1);
		renew(first, count);
	} else if (choice == 3) {
		OK(madvise(start, count * model.page, MADV_DONTNEED));
		renew(first, count);
	} else if (other != first) {
		OK(move_to(start, model.page, model.memory + other * model.page, 0) == MAP_FAILED);
		model.mapped[other] = model.mapped[first];
		map(start, model.page, PRIVATE, -1);
		renew(first, 1);
	}
}

static void use_at_random(void)
{
	const unsigned int region = below(MODEL_REGIONS);

	if (!model.regions[region])
		return;

	struct ibv_mr part = *model.regions[region];
	const unsigned int index = below((unsigned int)(part.length / model.page));
	char *byte = &model.contents[model.held[region][index]];

	part.addr = at(&part, index * model.page);
	part.length = model.page;
	TRUE(reads_as(&part, *byte, below(2)));
	*byte = (char)below(128);
	TRUE(fill(&part, *byte, below(2)));
}

static void agrees_with_a_model(void)
{
	model.page = (size_t)getpagesize();
	model.memory = map(NULL, MODEL_PAGES * model.page, PRIVATE, -1);
	renew(0, MODEL_PAGES);
	for (unsigned int step = 0; step < MODEL_STEPS; step++) {
		change_at_random();
		use_at_random();
		use_at_random();
		for (size_t i = 0; i < MODEL_PAGES; i++)
			HOLDS(model.memory + i * model.page, model.page,
			      model.contents[model.mapped[i]]);
	}
}

static atomic_bool moving_has_ended;

static void *keep_moving(void *start)
{
	char *memory = start;

	for (int round = 0; round < 300; round++) {
		char *target = map(NULL, SIZE, PRIVATE, -1);

		EQUAL(move_to(memory, SIZE, target, 0), target);
		memory = target;
	}
	OK(munmap(memory, SIZE));
	moving_has_ended = true;
	return NULL;
}

static void no_write_is_lost_in_a_move(void)
{
	struct ibv_mr *mr = fresh(PRIVATE);
	pthread_t thread;

	OK(pthread_create(&thread, NULL, keep_moving, mr->addr));
	for (unsigned int round = 0; round < 2 || !moving_has_ended; round++)
		TRUE(fill(mr, (char)round, round % 2) && reads_as(mr, (char)round, round % 3));
	OK(pthread_join(thread, NULL));
}

#define CROWD 3

static struct ibv_mr *moved_beside_forks[40];
static atomic_int threads_at_work;

/* Trimming gives the pages back under the allocator's lock. */
static void *keep_trimming(void *unused)
{
	for (int round = 0; round < 100; round++) {
		char *block = malloc(QUARTER + QUARTER / 2);
		struct ibv_mr *mr = enrol(block, QUARTER);

		free(block);
		malloc_trim(0);
		OK(ibv_dereg_mr(mr));
	}
	threads_at_work--;
	return unused;
}

static void *move_each(void *unused)
{
	for (size_t i = 0; i < sizeof(moved_beside_forks) / sizeof(struct ibv_mr *); i++) {
		char *target = map(NULL, SIZE, PRIVATE, -1);

		EQUAL(move_to(moved_beside_forks[i]->addr, SIZE, target, 0), target);
		KEEPS(moved_beside_forks[i], ORIGINAL);
	}
	threads_at_work--;
	return unused;
}

static void forks_beside_allocators_and_moves(void)
{
	pthread_t threads[CROWD];

	for (size_t i = 0; i < sizeof(moved_beside_forks) / sizeof(struct ibv_mr *); i++)
		moved_beside_forks[i] = fresh(PRIVATE);
	threads_at_work = CROWD;
	for (int i = 0; i < CROWD; i++)
		OK(pthread_create(&threads[i], NULL, i ? keep_trimming : move_each, NULL));
	while (threads_at_work) {
		const pid_t child = fork();

		if (!child)
			_exit(0);
		EQUAL(waitpid(child, NULL, 0), child);
	}
	for (int i = 0; i < CROWD; i++)
		OK(pthread_join(threads[i], NULL));
}

static void *end_stall_later(void *stall)
{
	usleep(300000);
	stall_end(stall);
	return NULL;
}

/* The stall outlasts all retries. */
static void stalled_move_fails_nobody(void)
{
	struct ibv_qp *patient = qp;

	qp = connect_to_itself(12);
	for (int role = 0; role < 4; role++) {
		struct ibv_mr *mr = fresh(PRIVATE);
		struct stall stall;
		pthread_t thread;

		stall_begin(&stall, mr->addr, SIZE);
		OK(pthread_create(&thread, NULL, end_stall_later, &stall));
		TRUE(role < 2 ? fill(mr, WRITTEN, role % 2) : reads_as(mr, ORIGINAL, role % 2));
		OK(pthread_join(thread, NULL));
		HOLDS(mr->addr, SIZE, role < 2 ? WRITTEN : ORIGINAL);
	}
	qp = patient;
}

static void *find(const char *library, const char *name)
{
	void *handle = dlopen(library, RTLD_NOW | RTLD_GLOBAL);
	void *function = handle ? dlsym(handle, name) : NULL;

	TRUE(function);
	return function;
}

static volatile int unmappings_seen;

static void count_unmapping(int type, void *event, void *argument)
{
	(void)type, (void)event, (void)argument;
	unmappings_seen++;
}

static void with_ucx(void)
{
	const int vm_unmapped = 1 << 17;

	find("libucs.so.0", "ucs_rcache_create");

	int8_t (*set_handler)(int, int, void (*)(int, void *, void *), void *) =
		find("libucm.so.0", "ucm_set_event_handler");

	EQUAL(set_handler(vm_unmapped, 0, count_unmapping, NULL), 0);
	unmappings_seen = 0;
	OK(munmap(map(NULL, SIZE, PRIVATE, -1), SIZE));
	TRUE(unmappings_seen);
}

static void with_libfabric(void)
{
	__typeof__(&fi_getinfo) get_info = find("libfabric.so.1", "fi_getinfo");
	__typeof__(&fi_fabric) open_fabric = find("libfabric.so.1", "fi_fabric");
	const uint64_t *code = find(LIBC_SO, "munmap"), before = *code;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fi_info *info;

	OK(setenv("FI_PROVIDER", "verbs", 1) || setenv("FI_MR_CACHE_MONITOR", "memhooks", 1));
	EQUAL(get_info(FI_VERSION(1, 9), NULL, NULL, 0, NULL, &info), 0);
	EQUAL(open_fabric(info->fabric_attr, &fabric, NULL), 0);
	EQUAL(fi_domain(fabric, info, &domain, NULL), 0);
	TRUE(*code != before);
}

int main(int argc, char **argv)
{
	static const struct test_case cases[] = {
		CASE(with_ucx),
		CASE(with_libfabric),
		CASE(unmapped),
		CASE(partly_mapped_over),
		CASE(over_several_mappings),
		CASE(failed_call_changes_nothing),
		CASE(remapped),
		CASE(shrunk_and_grown),
		CASE(moved_but_not_unmapped),
		CASE(discarded),
		CASE(protected),
		CASE(protected_and_then_moved),
		CASE(unmapped_unseen),
		CASE(library_closed),
		CASE(other_mappings_see_writes),
		CASE(private_pages_leave_their_file),
		CASE(file_pages_rearranged),
		CASE(file_loses_pages),
		CASE(segment_detached),
		CASE(freed),
		CASE(reallocated),
		CASE(overlapping),
		CASE(through_a_window),
		CASE(registered_again),
		CASE(on_demand_follows_addresses),
		CASE(child_disturbs_nothing),
		CASE(pages_are_released),
		CASE(many_regions),
		CASE(agrees_with_a_model),
		CASE(heaps_trimmed),
		CASE(break_lowered),
		CASE(thread_stack_freed),
		CASE(no_write_is_lost_in_a_move),
		CASE(stalled_move_fails_nobody),
		CASE(forks_beside_allocators_and_moves),
		{ 0 },
	};

	if (argc > 1) {
		set_up();
		return run_cases(cases, argv + 1);
	}
	for (const struct test_case *known = cases; known->name; known++)
		if (!strstr(known->name, "with_"))
			puts(known->name);
	return 0;
}
