#include "preload/fd/descriptors.h"
#include "base/util.h"
#include "preload/library.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

_Atomic(_Atomic uintptr_t *) descriptor_leaves[DESCRIPTOR_LEAVES];

_Atomic pid_t descriptor_owner;

static void after_fork_in_child(void)
{
	if (descriptor_owner)
		descriptor_owner = getpid();
}

WATCHES_FORKS(FORK_DESCRIPTORS) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, after_fork_in_child);
}

static _Atomic uintptr_t *slot_of(int fd)
{
	return &descriptor_leaves[fd / DESCRIPTOR_LEAF][fd % DESCRIPTOR_LEAF];
}

static struct file *replace(int fd, const struct file *file)
{
	return (struct file *)(atomic_exchange(slot_of(fd), (uintptr_t)file) & ~DESCRIPTOR_STALE);
}

/* All zero if `fd` is closed. Keeps errno. */
static inline struct identity identity_of(int fd)
{
	const int saved_errno = errno;
	struct stat status;

	if (!sys_direct(SYS_newfstatat, fd, "", &status, AT_EMPTY_PATH))
		return (struct identity){ status.st_dev, status.st_ino };
	errno = saved_errno;
	return (struct identity){ 0 };
}

static inline bool identity_holds(const struct identity *identity, int fd)
{
	const struct identity now = identity_of(fd);

	return now.inode == identity->inode && now.device == identity->device;
}

bool descriptor_confirm(int fd, const struct file *file)
{
	uintptr_t entry = (uintptr_t)file;

	if (identity_holds(&file->identity, fd))
		return true;
	/* A child of vfork shares the table, but not the descriptors. */
	if (descriptor_owner == getpid())
		atomic_compare_exchange_strong(slot_of(fd), &entry, entry | DESCRIPTOR_STALE);
	return false;
}

int descriptor_share(int fd, struct file *file)
{
	if (fd >= DESCRIPTOR_LEAVES * DESCRIPTOR_LEAF)
		return -EMFILE;

	_Atomic(_Atomic uintptr_t *) *slot = &descriptor_leaves[fd / DESCRIPTOR_LEAF];

	if (!atomic_load(slot)) {
		_Atomic uintptr_t *leaf = calloc(DESCRIPTOR_LEAF, sizeof(*leaf));
		_Atomic uintptr_t *none = NULL;

		if (!leaf)
			return -ENOMEM;
		if (!atomic_compare_exchange_strong(slot, &none, leaf))
			free(leaf);
	}
	atomic_fetch_add(&file->references, 1);
	/* An entry is left over if the program closed it by a way that we cannot see. */
	file_put(replace(fd, file));
	return 0;
}

int descriptor_install(int fd, const struct file *model)
{
	struct file *file = malloc(sizeof(*file));

	if (!file)
		return -ENOMEM;
	if (!descriptor_owner)
		descriptor_owner = getpid();
	*file = *model;
	file->identity = identity_of(fd);

	const int status = descriptor_share(fd, file);

	if (status)
		free(file);
	return status;
}

struct file *descriptor_take(int fd)
{
	return descriptor_entry(fd) ? replace(fd, NULL) : NULL;
}

void file_put(struct file *file)
{
	if (!file || atomic_fetch_sub(&file->references, 1) != 1)
		return;

	const int saved_errno = errno;

	if (file->ops->release)
		file->ops->release(file);
	free(file);
	errno = saved_errno;
}

int descriptor_next(int from)
{
	for (int fd = MAX(from, 0); fd < DESCRIPTOR_LEAVES * DESCRIPTOR_LEAF; fd++) {
		if (!atomic_load(&descriptor_leaves[fd / DESCRIPTOR_LEAF]))
			fd |= DESCRIPTOR_LEAF - 1;
		else if (descriptor_entry(fd))
			return fd;
	}
	return -1;
}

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
