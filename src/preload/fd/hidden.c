/* Keeps the library's own descriptors out of the program's way. */
#include "preload/fd/descriptors.h"
#include "preload/library.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sys/resource.h>

/* Clear of select's numbers, yet low enough to keep small the table that each fork copies. */
#define PREFERRED_FLOOR 3072
/* More than are ever open, since one that a raw call has closed stays until its owner looks. */
#define ENTRIES 32
#define LOCKED (UINT32_C(1) << 31)

static struct entry {
	_Atomic bool is_taken;
	_Atomic int fd; /* 0 until the rest is valid */
	int *home;
	struct identity identity;
} entries[ENTRIES];
static _Atomic uint32_t entry_end; /* never falls */
static _Atomic uint32_t sections;  /* how many are under way, or LOCKED */

void hidden_enter(void)
{
	const int saved_errno = errno;

	for (uint32_t count = 0; !atomic_compare_exchange_weak(&sections, &count, count + 1);)
		if (count == LOCKED) {
			syscall(SYS_futex, &sections, FUTEX_WAIT_PRIVATE, LOCKED, NULL);
			count = 0;
		}
	errno = saved_errno;
}

void hidden_leave(void)
{
	atomic_fetch_sub(&sections, 1);
}

bool hidden_try_lock(void)
{
	return atomic_compare_exchange_strong(&sections, &(uint32_t){ 0 }, LOCKED);
}

void hidden_unlock(void)
{
	atomic_store(&sections, 0);
	syscall(SYS_futex, &sections, FUTEX_WAKE_PRIVATE, INT_MAX);
}

static void forget_sections(void)
{
	sections = 0;
}

WATCHES_FORKS(FORK_HIDDEN) static void keep_forks_in_a_section(void)
{
	pthread_atfork(hidden_enter, hidden_leave, forget_sections);
}

static struct entry *find(int fd)
{
	for (uint32_t i = 0; fd > 0 && i < entry_end; i++)
		if (entries[i].fd == fd)
			return &entries[i];
	return NULL;
}

static struct entry *claim(void)
{
	for (uint32_t i = 0; i < ENTRIES; i++) {
		if (atomic_exchange(&entries[i].is_taken, true))
			continue;
		for (uint32_t end = entry_end; end <= i;)
			if (atomic_compare_exchange_weak(&entry_end, &end, i + 1))
				break;
		return &entries[i];
	}
	return NULL;
}

/* False if another thread was first. */
static bool forget(struct entry *entry, int fd)
{
	if (!atomic_compare_exchange_strong(&entry->fd, &fd, 0))
		return false;
	if (entry->home)
		__atomic_compare_exchange_n(entry->home, &fd, -1, false, __ATOMIC_SEQ_CST,
					    __ATOMIC_SEQ_CST);
	atomic_store(&entry->is_taken, false);
	return true;
}

static int first_floor(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return PREFERRED_FLOOR;
	return (int)MIN(limit.rlim_cur / 4 * 3, PREFERRED_FLOOR);
}

/* A number that an owner of ours still believes in is passed over, although it is free. */
static int copy_from(int fd, int floor)
{
	int copy;

	for (; find(copy = sys_fcntl(fd, F_DUPFD_CLOEXEC, floor)); floor = copy + 1)
		sys_close(copy);
	return copy;
}

/* Returns the new number, or -1 if it has to stay. */
static int move_above(int fd, int least)
{
	for (int floor = first_floor(); floor > least; floor = floor * 3 / 4) {
		const int moved = copy_from(fd, floor);

		if (moved >= 0) {
			sys_close(fd);
			return moved;
		}
	}
	return -1;
}

int fd_hide(int fd, int *home)
{
	if (fd < 0)
		return fd;

	const int saved_errno = errno;
	const int moved = move_above(fd, fd);
	struct entry *entry = moved >= 0 || (fd > STDERR_FILENO && !find(fd)) ? claim() : NULL;
	int earlier = -1;

	if (moved >= 0)
		fd = moved;
	if (!entry) {
		sys_close(fd);
		errno = EMFILE;
		return -1;
	}
	entry->home = home;
	entry->identity = identity_of(fd);
	atomic_store(&entry->fd, fd);
	if (home && !__atomic_compare_exchange_n(home, &earlier, fd, false, __ATOMIC_SEQ_CST,
						 __ATOMIC_SEQ_CST)) {
		fd_close_hidden(fd);
		fd = earlier;
	}
	errno = saved_errno;
	return fd;
}

int hidden_fd(int *home)
{
	const int fd = __atomic_load_n(home, __ATOMIC_SEQ_CST);
	struct entry *entry = find(fd);

	if (entry && identity_holds(&entry->identity, fd))
		return fd;
	if (entry)
		forget(entry, fd);
	return -1;
}

void fd_close_hidden(int fd)
{
	hidden_enter();

	struct entry *entry = find(fd);
	const bool is_ours = entry && identity_holds(&entry->identity, fd);

	if (entry && forget(entry, fd) && is_ours)
		sys_close(fd);
	hidden_leave();
}

void hidden_close(int *home)
{
	hidden_enter();
	fd_close_hidden(hidden_fd(home));
	hidden_leave();
}

bool fd_was_hidden(int fd)
{
	return find(fd);
}

bool fd_is_hidden(int fd)
{
	const struct entry *entry = find(fd);

	return entry && identity_holds(&entry->identity, fd);
}

int fd_next_hidden(int from)
{
	int lowest = -1;

	for (uint32_t i = 0; i < entry_end; i++) {
		const int fd = entries[i].fd;

		if (fd >= from && (lowest < 0 || fd < lowest) && fd_is_hidden(fd))
			lowest = fd;
	}
	return lowest;
}

bool hidden_vacate(int fd)
{
	struct entry *entry = find(fd);

	if (!entry || !entry->home)
		return !entry;
	if (hidden_fd(entry->home) < 0)
		return true;

	const int moved = move_above(fd, STDERR_FILENO);

	if (moved < 0)
		return false;
	atomic_store(&entry->fd, moved);
	__atomic_store_n(entry->home, moved, __ATOMIC_SEQ_CST);
	return true;
}
