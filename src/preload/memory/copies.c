/* Keeps process_vm_readv and process_vm_writev apart from moves of their target's pages, where they
 * would fail, read zeros or lose their stores.
 *
 * Both sides lock the target's directory in /proc. That needs nothing of the fabric, and the kernel
 * ends a dead process's lock. Either side gives up, so that no program holds up another. */
#include "preload/attachment.h"
#include "preload/fd/descriptors.h"
#include "preload/library.h"
#include "preload/memory/internal.h"
#include "proto/service/environment.h"

#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/uio.h>

#define PAUSE_NS 100000
#define COPY_TRIES 100000 /* they take far longer than the largest move */
#define STATUS_HEAD_BYTES 512

static int own_lock = -1;

/* Returns a descriptor, which is in a section until close_and_leave, or -1. */
static int open_in_section(const char *directory)
{
	hidden_enter();

	const int fd = sys_open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		hidden_leave();
	return fd;
}

static void close_and_leave(int fd)
{
	if (fd < 0)
		return;
	sys_trap(SYS_close, fd, 0, 0, 0, 0, 0);
	hidden_leave();
}

/* Takes the lock, unless the other side has it. */
static bool is_contended(int lock, int kind)
{
	return lock >= 0 && sys_trap(SYS_flock, lock, kind | LOCK_NB, 0, 0, 0, 0) == -EWOULDBLOCK;
}

/* A child that has been forked meanwhile has the descriptor too, so closing it would not do. */
static void unlock(int lock)
{
	if (lock >= 0)
		sys_trap(SYS_flock, lock, LOCK_UN, 0, 0, 0, 0);
	close_and_leave(lock);
}

static void pause_briefly(void)
{
	sys_wait(SYS_nanosleep, &(struct timespec){ .tv_nsec = PAUSE_NS }, NULL);
}

bool copies_exclude(uint32_t tries)
{
	if (own_lock >= 0)
		return true;
	own_lock = open_in_section("/proc/self");
	while (is_contended(own_lock, LOCK_EX))
		if (--tries)
			pause_briefly();
		else
			copies_admit();
	return own_lock >= 0;
}

void copies_admit(void)
{
	unlock(own_lock);
	own_lock = -1;
}

static bool fabric_has_sharing_mark(void)
{
	const int directory = open_in_section(settings_get()->fabric_dir);
	const bool has_mark =
		directory >= 0 && !sys_direct(SYS_faccessat, directory, SHARING_MARK, F_OK);

	close_and_leave(directory);
	return has_mark;
}

/* Only a process that has opened a device has heard this from the service. Keeps errno. */
static bool fabric_moves_pages(void)
{
	static _Atomic bool has_looked, has_mark;

	if (attachment.pid)
		return attachment.shares_memory;
	if (!has_looked && settings_get()) {
		const int saved_errno = errno;

		has_mark = fabric_has_sharing_mark();
		has_looked = true;
		errno = saved_errno;
	}
	return has_mark;
}

/* A stopped process may be waiting for the very one that copies, as under strace or a profiler. */
static bool runs_freely(pid_t target)
{
	char path[sizeof("/proc/-2147483648/status")], status[STATUS_HEAD_BYTES];

	(void)snprintf(path, sizeof(path), "/proc/%d/status", target);
	return read_text(path, status, sizeof(status)) && !strstr(status, "\nState:\tT") &&
	       strstr(status, "\nTracerPid:\t0\n");
}

/* Returns what `unlock` takes. Keeps errno. */
static int await_moves(pid_t target)
{
	const int saved_errno = errno;
	char directory[sizeof("/proc/-2147483648")];

	(void)snprintf(directory, sizeof(directory), "/proc/%d", target);

	const int lock = open_in_section(directory);

	for (uint32_t left = COPY_TRIES; left && is_contended(lock, LOCK_SH) && runs_freely(target);
	     left--)
		pause_briefly();
	errno = saved_errno;
	return lock;
}

/* A handler could jump away with the lock, or wait in dup2 for our section. */
#define BETWEEN_MOVES(target, call)                                                                \
	({                                                                                         \
		const bool locks = fabric_moves_pages();                                           \
		const uint64_t mask = locks ? signals_defer() : 0;                                 \
		const int lock = locks ? await_moves(target) : -1;                                 \
		const ssize_t copied = (call);                                                     \
		unlock(lock);                                                                      \
		if (locks)                                                                         \
			signals_restore(mask);                                                     \
		copied;                                                                            \
	})

long copy_call(long number, const long in[6])
{
	return BETWEEN_MOVES((pid_t)in[0],
			     sys_trap(number, in[0], in[1], in[2], in[3], in[4], in[5]));
}

#define DEFINE_COPY(name)                                                                          \
	INTERPOSE ssize_t name(pid_t target, const struct iovec *local, unsigned long local_count, \
			       const struct iovec *remote, unsigned long remote_count,             \
			       unsigned long flags)                                                \
	{                                                                                          \
		return BETWEEN_MOVES(target, NEXT(name)(target, local, local_count, remote,        \
							remote_count, flags));                     \
	}

DEFINE_COPY(process_vm_readv)
DEFINE_COPY(process_vm_writev)
