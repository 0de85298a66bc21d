/* Follows our descriptors as the program copies and closes them, and guards the hidden ones. */
#include "base/clock.h"
#include "preload/attachment.h"
#include "preload/devices/devices.h"
#include "preload/fd/descriptors.h"
#include "preload/library.h"
#include "preload/memory/pins.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <unistd.h>

#define PATIENCE_NS (2 * NS_PER_S)
#define PAUSE_NS (20 * NS_PER_US)

/* A child of vfork has its own descriptors, but shares our tables, and must not change them. */
static bool in_vfork_child(void)
{
	const pid_t owner = attachment.pid ?: descriptor_owner;

	return owner && owner != getpid();
}

static bool is_protected(int fd)
{
	return fd_is_hidden(fd) && !in_vfork_child();
}

static struct file *take(int fd)
{
	return descriptor_entry(fd) && !in_vfork_child() ? descriptor_take(fd) : NULL;
}

static void flush(int fd)
{
	const struct file *file = descriptor_peek(fd);

	if (file && file->ops->flush && !in_vfork_child())
		file->ops->flush();
}

INTERPOSE int close(int fd)
{
	if (is_protected(fd)) {
		errno = EBADF;
		return -1;
	}
	flush(fd);

	struct file *file = take(fd);
	const int result = NEXT(close)(fd);

	file_put(file);
	return result;
}

static void close_ours_in(unsigned int first, unsigned int last)
{
	for (int fd = descriptor_next((int)first); fd >= 0 && (unsigned int)fd <= last;
	     fd = descriptor_next(fd + 1))
		close(fd);
}

INTERPOSE int close_range(unsigned int first, unsigned int last, int flags)
{
	if ((unsigned int)flags & CLOSE_RANGE_CLOEXEC || first > last || first > INT_MAX ||
	    in_vfork_child())
		return NEXT(close_range)(first, last, flags);
	close_ours_in(first, last);
	for (int hidden = fd_next_hidden((int)first); hidden >= 0 && (unsigned int)hidden <= last;
	     hidden = fd_next_hidden(hidden + 1)) {
		if ((unsigned int)hidden > first &&
		    NEXT(close_range)(first, (unsigned int)hidden - 1, flags))
			return -1;
		first = (unsigned int)hidden + 1;
	}
	return first > last ? 0 : NEXT(close_range)(first, last, flags);
}

INTERPOSE void closefrom(int first)
{
	first = MAX(first, 0);
	if (!in_vfork_child()) {
		close_ours_in((unsigned int)first, UINT_MAX);
		for (int hidden; (hidden = fd_next_hidden(first)) >= 0; first++)
			for (; first < hidden; first++)
				close(first);
	}
	NEXT(closefrom)(first);
}

/* `copy` is what a call that duplicates `fd` has returned. */
static int follow_copy(int fd, int copy)
{
	struct file *file = descriptor_find(fd);

	if (copy < 0 || copy == fd)
		return copy;
	file_put(take(copy));

	const int status = file && !in_vfork_child() ? descriptor_share(copy, file) : 0;

	if (!status)
		return copy;
	NEXT(close)(copy);
	errno = -status;
	return -1;
}

/* Waits until the library is using no descriptor, and none of its own has this number. On success
 * it has the lock. A stopped thread, or the one whose signal handler we are in, may never let go.
 */
static bool lock_and_vacate(int target)
{
	const uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;

	do {
		if (fd_was_hidden(target) && attachment.view.root)
			peer_cache_give_up(&attachment.view, target);
		if (hidden_try_lock()) {
			if (hidden_vacate(target))
				return true;
			hidden_unlock();
		}
		sys_wait(SYS_nanosleep, &(struct timespec){ .tv_nsec = PAUSE_NS }, NULL);
	} while (clock_now_ns() < deadline_ns);
	return false;
}

/* Any number may be ours just now, since the kernel gives us new descriptors at the lowest. */
static int copy_onto(int fd, int target, int flags, int (*copy_call)(int, int, int))
{
	if (in_vfork_child())
		return copy_call(fd, target, flags);
	flush(target);

	const uint64_t mask = signals_defer();
	const int saved_errno = errno;
	const bool is_locked = lock_and_vacate(target);

	errno = saved_errno;

	const int copy = is_locked || !fd_was_hidden(target) ? copy_call(fd, target, flags)
							     : AS_LIBC(-EBUSY);

	if (is_locked)
		hidden_unlock();
	signals_restore(mask);
	return follow_copy(fd, copy);
}

INTERPOSE int dup(int fd)
{
	return follow_copy(fd, NEXT(dup)(fd));
}

static int plain_dup2(int fd, int target, int flags UNUSED)
{
	return NEXT(dup2)(fd, target);
}

INTERPOSE int dup2(int fd, int target)
{
	return fd == target ? NEXT(dup2)(fd, target) : copy_onto(fd, target, 0, plain_dup2);
}

INTERPOSE int dup3(int fd, int target, int flags)
{
	return copy_onto(fd, target, flags, NEXT(dup3));
}

static int control(int fd, int command, void *argument)
{
	if (command == F_SETFL && (uintptr_t)argument & O_DIRECT)
		share_stop();

	const int result = NEXT(fcntl)(fd, command, argument);
	dev_t number;

	/* Underneath, some devices are the reading end of a pipe. */
	if (command == F_GETFL && result >= 0 && device_number(fd, &number))
		return (result & ~O_ACCMODE) | O_RDWR;
	return command == F_DUPFD || command == F_DUPFD_CLOEXEC ? follow_copy(fd, result) : result;
}

INTERPOSE int fcntl(int fd, int command, ...)
{
	va_list args;

	va_start(args, command);

	void *argument = va_arg(args, void *);

	va_end(args);
	return control(fd, command, argument);
}

/* The same function on 64-bit machines. */
INTERPOSE int fcntl64(int fd, int command, ...) __attribute__((alias("fcntl")));
