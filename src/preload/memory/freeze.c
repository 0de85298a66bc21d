/* Makes other threads wait for pages that are on the move.
 *
 * Taking the pages' protection away would fail the system calls that use them. So their mapping is
 * emptied under a userfaultfd, where the kernel's accesses wait as the program's do. */
#include "preload/fd/descriptors.h"
#include "preload/library.h"
#include "preload/memory/internal.h"

#include <limits.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <sys/ioctl.h>

#ifndef USERFAULTFD_IOC_NEW
#define USERFAULTFD_IOC_NEW _IO(0xAA, 0)
#endif

/* These came with Linux 6.8. */
#ifndef UFFDIO_MOVE
struct uffdio_move {
	uint64_t dst, src, len, mode;
	int64_t move;
};
#define UFFDIO_MOVE _IOWR(UFFDIO, 5, struct uffdio_move)
#define UFFDIO_MOVE_MODE_ALLOW_SRC_HOLES 2
#define UFFD_FEATURE_MOVE (1 << 16)
#endif

#define CALLS_EXCLUDED UINT32_MAX
#define EXCLUSION_TRIES 64

/* How many calls are under way that must not meet frozen pages. */
static _Atomic uint32_t calls;
static bool are_calls_excluded; /* under share_lock */
static _Atomic bool is_forbidden;

/* These two also run as a thread ends, when ThreadSanitizer has forgotten it. */
__attribute__((no_sanitize("thread"))) void freeze_enter_call(void)
{
	for (uint32_t count = 0; !atomic_compare_exchange_weak(&calls, &count, count + 1);)
		if (count == CALLS_EXCLUDED) {
			sys_trap(SYS_futex, (long)&calls, FUTEX_WAIT_PRIVATE, CALLS_EXCLUDED, 0, 0,
				 0);
			count = 0;
		}
}

/* A child may have been forked by a handler that interrupted the call. */
__attribute__((no_sanitize("thread"))) void freeze_leave_call(void)
{
	for (uint32_t count = 1; count && !atomic_compare_exchange_weak(&calls, &count, count - 1);)
		continue;
}

/* It gives up, since a call may be waiting for a lock that the caller holds. */
bool memory_calls_exclude(void)
{
	for (int i = 0; !are_calls_excluded && i < EXCLUSION_TRIES; i++) {
		are_calls_excluded =
			atomic_compare_exchange_strong(&calls, &(uint32_t){ 0 }, CALLS_EXCLUDED);
		if (!are_calls_excluded)
			sys_trap(SYS_sched_yield, 0, 0, 0, 0, 0, 0);
	}
	return are_calls_excluded;
}

void memory_calls_admit(void)
{
	if (!are_calls_excluded)
		return;
	are_calls_excluded = false;
	calls = 0;
	sys_direct(SYS_futex, &calls, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void forget_calls(void)
{
	calls = 0;
}

WATCHES_FORKS(FORK_SHARED_MEMORY) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_calls);
}

bool freeze_would_fail_futex(long operation)
{
	const long command = operation & FUTEX_CMD_MASK;

	return command > FUTEX_CMP_REQUEUE && command != FUTEX_WAIT_BITSET &&
	       command != FUTEX_WAKE_BITSET;
}

/* Entering waits for pages that are frozen now. */
void freeze_forbid(void)
{
	is_forbidden = true;
	freeze_enter_call();
	freeze_leave_call();
}

/* libc makes those futex calls for such a mutex, where we cannot see them. */
INTERPOSE int pthread_mutexattr_setprotocol(pthread_mutexattr_t *attributes, int protocol)
{
	if (protocol == PTHREAD_PRIO_INHERIT)
		freeze_forbid();
	return NEXT(pthread_mutexattr_setprotocol)(attributes, protocol);
}

/* Without privilege, the system call gives only a kind that fails the kernel's accesses. */
static int open_userfaultfd(void)
{
	int fd = (int)sys_direct(SYS_userfaultfd, O_CLOEXEC);

	if (fd < 0 && errno == EPERM) {
		const int device = sys_open("/dev/userfaultfd", O_RDWR | O_CLOEXEC);

		fd = (int)sys_direct(SYS_ioctl, device, USERFAULTFD_IOC_NEW, O_CLOEXEC);
		sys_close(device);
	}
	return fd_hide(fd, NULL);
}

int freezer_open(void)
{
	struct uffdio_api api = { .api = UFFD_API, .features = UFFD_FEATURE_MOVE };

	hidden_enter();

	const int freezer = open_userfaultfd();

	if (freezer >= 0 && !sys_direct(SYS_ioctl, freezer, UFFDIO_API, &api) &&
	    !program_has_mem_file() && !program_has_debugger() && memory_calls_exclude() &&
	    !is_forbidden)
		return freezer;
	/* A thread that waits for its memory call could not be halted. */
	memory_calls_admit();
	freezer_close(freezer);
	return NO_FREEZER;
}

void freezer_close(int freezer)
{
	fd_close_hidden(freezer);
	hidden_leave();
}

bool freeze(int freezer, struct span pages)
{
	struct uffdio_register request = { .range = { pages.start, span_bytes(pages) },
					   .mode = UFFDIO_REGISTER_MODE_MISSING };

	return !sys_direct(SYS_ioctl, freezer, UFFDIO_REGISTER, &request);
}

/* Closing the descriptor would not do, since a child of vfork may have it too. */
void thaw(int freezer, struct span pages)
{
	struct uffdio_range range = { pages.start, span_bytes(pages) };

	sys_direct(SYS_ioctl, freezer, UFFDIO_UNREGISTER, &range);
	sys_direct(SYS_ioctl, freezer, UFFDIO_WAKE, &range);
}

/* Returns how many bytes have moved. */
static uint64_t move_pages_to(int freezer, struct span from, uint64_t to)
{
	struct uffdio_move request = { .dst = to,
				       .src = from.start,
				       .len = span_bytes(from),
				       .mode = UFFDIO_MOVE_MODE_ALLOW_SRC_HOLES };

	sys_direct(SYS_ioctl, freezer, UFFDIO_MOVE, &request);
	return (uint64_t)MAX(request.move, 0);
}

/* UFFDIO_MOVE refuses a page that the kernel has pinned, which nothing else tells. It also refuses
 * one that has not been written since a fork. */
bool freezer_take_unpinned(int freezer, struct span pages, uint64_t to)
{
	const struct span target = { to, to + span_bytes(pages) };

	if (!freeze(freezer, target))
		return false;

	const uint64_t moved = move_pages_to(freezer, pages, to);
	const struct span rest = { pages.start + moved, pages.end };
	const bool has_all =
		span_empty(rest) || (!span_advise(rest, MADV_POPULATE_WRITE) &&
				     move_pages_to(freezer, rest, to + moved) == span_bytes(rest));

	thaw(freezer, target);
	return has_all;
}

/* A move that is cut short may report too few bytes, so this trusts no count: a word is zero on
 * the side that lacks its page. A pinned page is never written. */
__attribute__((no_sanitize("address", "thread"))) void freezer_put_back(struct span pages,
									uint64_t from)
{
	const uint64_t *taken = (const uint64_t *)(uintptr_t)from;
	uint64_t *words = span_pointer(pages);

	for (uint64_t i = 0; i < span_bytes(pages) / sizeof(uint64_t); i++)
		if (taken[i])
			words[i] = taken[i];
}
