/* Keeps process_vm_readv and process_vm_writev apart from moves of their target's pages, where they
 * would fail, read zeros or lose their stores.
 *
 * Both sides lock the target's directory in /proc. That needs nothing of the fabric, and the kernel
 * ends a dead process's lock. A move gives up, so that no program holds another's commands up. */
#include "preload/attachment.h"
#include "preload/fd/descriptors.h"
#include "preload/library.h"
#include "preload/memory/internal.h"

#include <stdio.h>
#include <sys/file.h>
#include <sys/uio.h>

#define PAUSE_NS 100000

static int own_lock = -1;

/* Returns a descriptor, which is in a section until `unlock`, or -1. */
static int open_lock(const char *directory)
{
	hidden_enter();

	const int lock = sys_open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (lock < 0)
		hidden_leave();
	return lock;
}

/* A child that has been forked meanwhile has the descriptor too, so closing it would not do. */
static void unlock(int lock)
{
	if (lock < 0)
		return;
	sys_trap(SYS_flock, lock, LOCK_UN, 0, 0, 0, 0);
	sys_trap(SYS_close, lock, 0, 0, 0, 0, 0);
	hidden_leave();
}

bool copies_exclude(uint32_t tries)
{
	if (own_lock >= 0)
		return true;
	own_lock = open_lock("/proc/self");
	while (own_lock >= 0 &&
	       sys_trap(SYS_flock, own_lock, LOCK_EX | LOCK_NB, 0, 0, 0, 0) == -EWOULDBLOCK)
		if (--tries)
			sys_wait(SYS_nanosleep, &(struct timespec){ .tv_nsec = PAUSE_NS }, NULL);
		else
			copies_admit();
	return own_lock >= 0;
}

void copies_admit(void)
{
	unlock(own_lock);
	own_lock = -1;
}

/* A process that has opened no device does not know whether its fabric moves pages. */
static int await_moves(pid_t target)
{
	const int saved_errno = errno;
	char directory[sizeof("/proc/-2147483648")];

	if (!settings_get() || (attachment.pid && !attachment.shares_memory))
		return -1;
	(void)snprintf(directory, sizeof(directory), "/proc/%d", target);

	const int lock = open_lock(directory);

	while (lock >= 0 && sys_trap(SYS_flock, lock, LOCK_SH, 0, 0, 0, 0) == -EINTR)
		continue;
	errno = saved_errno;
	return lock;
}

#define BETWEEN_MOVES(target, call)                                                                \
	({                                                                                         \
		const int lock = await_moves(target);                                              \
		const ssize_t copied = (call);                                                     \
		unlock(lock);                                                                      \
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
