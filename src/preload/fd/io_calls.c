/* Sends reads, writes and ioctls on our descriptors to their file's operations. */
#include "preload/devices/devices.h"
#include "preload/fd/descriptors.h"
#include "preload/library.h"
#include "preload/network/network.h"

#include <limits.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>
#include <sys/uio.h>
#include <unistd.h>

/* NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
ssize_t __read_chk(int fd, void *data, size_t length, size_t room);

INTERPOSE ssize_t write(int fd, const void *data, size_t length)
{
	struct file *file = descriptor_peek(fd);

	if (!file || !file->ops->write)
		return NEXT(write)(fd, data, length);

	const int saved_errno = errno;
	const ssize_t result = file->ops->write_at_once
				       ? file->ops->write_at_once(file, data, length)
				       : NOT_RECOGNIZED;

	errno = saved_errno;
	if (likely(result != NOT_RECOGNIZED))
		return AS_LIBC(result);
	if (!descriptor_confirm(fd, file))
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
	return descriptor_peek(fd) && length <= room ? read(fd, data, length)
						     : NEXT(__read_chk)(fd, data, length, room);
}

/* As the kernel does for a driver: one call for each segment, up to the first short one. */
static ssize_t each_segment(struct file *file, int fd, const struct iovec *parts, int count,
			    bool writes)
{
	ssize_t total = 0;

	while (count && !parts[count - 1].iov_len)
		count--;
	for (int i = 0; i < count; i++) {
		const struct iovec part = parts[i];

		if (i && !part.iov_len)
			continue;

		const ssize_t done =
			writes ? file->ops->write(file, fd, part.iov_base, part.iov_len)
			       : file->ops->read(file, fd, part.iov_base, part.iov_len);

		if (done < 0)
			return total ?: done;
		total += done;
		if ((size_t)done != part.iov_len)
			break;
	}
	return total;
}

static ssize_t transfer(struct file *file, int fd, const struct iovec *parts, int count,
			bool writes)
{
	struct msghdr message = { .msg_iov = (struct iovec *)parts, .msg_iovlen = (size_t)count };

	if (count < 0 || count > IOV_MAX)
		return -EINVAL;
	if (count && !parts)
		return -EFAULT;
	if (writes && file->ops->sendmsg)
		return file->ops->sendmsg(file, fd, &message, 0);
	if (!writes && file->ops->recvmsg)
		return file->ops->recvmsg(file, fd, &message, 0);
	return each_segment(file, fd, parts, count, writes);
}

/* `call` is libc's way. Our descriptors cannot seek, so it also refuses any offset but -1. */
#define VECTORED(operation, writes, offset, flags, call)                                           \
	({                                                                                         \
		struct file *file = (offset) == -1 ? descriptor_find(fd) : NULL;                   \
		!file || !file->ops->operation                                                     \
			? (call)                                                                   \
			: AS_LIBC(file->number && (flags) & ~RWF_HIPRI                             \
					  ? -EOPNOTSUPP                                            \
					  : transfer(file, fd, parts, count, writes));             \
	})

INTERPOSE ssize_t writev(int fd, const struct iovec *parts, int count)
{
	return VECTORED(write, true, -1, 0, NEXT(writev)(fd, parts, count));
}

INTERPOSE ssize_t readv(int fd, const struct iovec *parts, int count)
{
	return VECTORED(read, false, -1, 0, NEXT(readv)(fd, parts, count));
}

INTERPOSE ssize_t pwritev2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
	return VECTORED(write, true, offset, flags,
			NEXT(pwritev2)(fd, parts, count, offset, flags));
}

INTERPOSE ssize_t preadv2(int fd, const struct iovec *parts, int count, off_t offset, int flags)
{
	return VECTORED(read, false, offset, flags, NEXT(preadv2)(fd, parts, count, offset, flags));
}

/* The drivers cannot splice. */
static bool refuses_splice(int from, int to)
{
	dev_t number;

	if (!device_number(from, &number) && !device_number(to, &number))
		return false;
	errno = EINVAL;
	return true;
}

INTERPOSE ssize_t sendfile(int to, int from, off_t *offset, size_t length)
{
	return refuses_splice(from, to) ? -1 : NEXT(sendfile)(to, from, offset, length);
}

INTERPOSE ssize_t splice(int from, off64_t *from_offset, int to, off64_t *to_offset, size_t length,
			 unsigned int flags)
{
	return refuses_splice(from, to)
		       ? -1
		       : NEXT(splice)(from, from_offset, to, to_offset, length, flags);
}

/* The same functions on 64-bit machines. */
INTERPOSE __typeof__(pwritev64v2) pwritev64v2 __attribute__((alias("pwritev2")));
INTERPOSE __typeof__(preadv64v2) preadv64v2 __attribute__((alias("preadv2")));
INTERPOSE __typeof__(sendfile64) sendfile64 __attribute__((alias("sendfile")));

INTERPOSE int ioctl(int fd, unsigned long request, ...)
{
	struct file *file = descriptor_peek(fd);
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

	const int saved_errno = errno;
	const int result = file->ops->ioctl_at_once
				   ? file->ops->ioctl_at_once(file, request, argument)
				   : NOT_RECOGNIZED;

	errno = saved_errno;
	if (likely(result != NOT_RECOGNIZED))
		return AS_LIBC(result);
	if (!descriptor_confirm(fd, file))
		return NEXT(ioctl)(fd, request, argument);
	return AS_LIBC(file->ops->ioctl(file, fd, request, argument));
}
