/* Sends read, write and ioctl on our descriptors to their file's operations. */
#include "preload/descriptors.h"
#include "preload/network/ioctl.h"
#include "preload/next.h"

#include <stdarg.h>
#include <sys/ioctl.h>
#include <unistd.h>

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
ssize_t __read_chk(int fd, void *data, size_t length, size_t room);

INTERPOSE ssize_t write(int fd, const void *data, size_t length)
{
	struct file *file = descriptor_find(fd);

	if (!file || !file->ops->write)
		return NEXT(write)(fd, data, length);
	return AS_LIBC(file->ops->write(file, fd, data, length));
}

INTERPOSE ssize_t read(int fd, void *data, size_t length)
{
	struct file *file = descriptor_find(fd);

	if (!file || !file->ops->read)
		return NEXT(read)(fd, data, length);
	return AS_LIBC(file->ops->read(file, fd, data, length));
}

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
INTERPOSE ssize_t __read_chk(int fd, void *data, size_t length, size_t room)
{
	return descriptor_find(fd) && length <= room ? read(fd, data, length)
						     : NEXT(__read_chk)(fd, data, length, room);
}

INTERPOSE int ioctl(int fd, unsigned long request, ...)
{
	struct file *file = descriptor_find(fd);
	va_list args;

	va_start(args, request);

	void *argument = va_arg(args, void *);

	va_end(args);
	if (is_socket_ioctl(request))
		return AS_LIBC(network_ioctl(fd, request, argument));
	/* These belong to the descriptor, whatever its driver. */
	if (!file || !file->ops->ioctl || request == FIONBIO || request == FIOCLEX ||
	    request == FIONCLEX || request == FIOASYNC)
		return NEXT(ioctl)(fd, request, argument);
	return AS_LIBC(file->ops->ioctl(file, fd, request, argument));
}
