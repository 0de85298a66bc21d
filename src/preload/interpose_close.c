/* Follows our descriptors as the program copies and closes them, and guards the hidden ones. */
#include "preload/attachment.h"
#include "preload/descriptors.h"
#include "preload/hidden.h"
#include "preload/next.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <unistd.h>

/* A child of vfork has its own descriptors, but shares our tables, and must not change them. */
static bool in_vfork_child(void)
{
	const pid_t owner = attachment.pid ?: descriptor_owner();

	return owner && owner != getpid();
}

static bool is_protected(int fd)
{
	return fd_is_hidden(fd) && !in_vfork_child();
}

static struct file *take(int fd)
{
	return descriptor_find(fd) && !in_vfork_child() ? descriptor_take(fd) : NULL;
}

INTERPOSE int close(int fd)
{
	if (is_protected(fd)) {
		errno = EBADF;
		return -1;
	}

	struct file *file = take(fd);
	const int result = NEXT(close)(fd);

	file_put(file);
	return result;
}

static void forget_range(unsigned int first, unsigned int last)
{
	for (int fd = descriptor_next((int)first); fd >= 0 && (unsigned int)fd <= last;
	     fd = descriptor_next(fd + 1))
		file_put(descriptor_take(fd));
}

INTERPOSE int close_range(unsigned int first, unsigned int last, int flags)
{
	if ((unsigned int)flags & CLOSE_RANGE_CLOEXEC || first > last || first > INT_MAX ||
	    in_vfork_child())
		return NEXT(close_range)(first, last, flags);
	forget_range(first, last);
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
		forget_range((unsigned int)first, UINT_MAX);
		for (; fd_next_hidden(first) >= 0; first++)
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

static int refuse_target(void)
{
	errno = EBUSY;
	return -1;
}

INTERPOSE int dup(int fd)
{
	return follow_copy(fd, NEXT(dup)(fd));
}

INTERPOSE int dup2(int fd, int target)
{
	return is_protected(target) ? refuse_target() : follow_copy(fd, NEXT(dup2)(fd, target));
}

INTERPOSE int dup3(int fd, int target, int flags)
{
	return is_protected(target) ? refuse_target()
				    : follow_copy(fd, NEXT(dup3)(fd, target, flags));
}

static int control(int fd, int command, void *argument)
{
	const int result = NEXT(fcntl)(fd, command, argument);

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
