/* Sends reads, writes and ioctls on our descriptors to their file's operations. */
#include "preload/devices/devices.h"
#include "preload/fd/descriptors.h"
#include "preload/library.h"
#include "preload/network/network.h"

#include <limits.h>
#include <linux/netlink.h>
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

/* Makes the sockets that are ours, and sends calls on them to their file's operations. */

/* With _GNU_SOURCE, libc declares addresses as transparent unions. */
#define ADDRESS(argument) ((argument).__sockaddr__)

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
ssize_t __recv_chk(int fd, void *data, size_t length, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *data, size_t length, size_t room, int flags,
		       __SOCKADDR_ARG from, socklen_t *from_length);
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

/* A device's descriptor may be a socket underneath, which the program must not reach. */
#define REFUSE_DEVICE(file)                                                                        \
	do {                                                                                       \
		if ((file) && (file)->number)                                                      \
			return AS_LIBC(-ENOTSOCK);                                                 \
	} while (0)

INTERPOSE int socket(int domain, int type, int protocol)
{
	if (domain == AF_NETLINK && protocol == NETLINK_RDMA && settings_get())
		return rdma_netlink_open(type);

	const int fd = NEXT(socket)(domain, type, protocol);

	if (fd >= 0 && domain == AF_NETLINK && protocol == NETLINK_ROUTE && settings_get())
		route_socket_adopt(fd);
	return fd;
}

INTERPOSE int bind(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
	struct file *file = descriptor_find(fd);

	REFUSE_DEVICE(file);
	if (unlikely(is_scoped_to_interface(ADDRESS(address), length))) {
		const struct sockaddr_in6 real = loopback_address(fd, ADDRESS(address));

		return NEXT(bind)(fd, (const struct sockaddr *)&real, sizeof(real));
	}
	if (!file || !file->ops->bind)
		return NEXT(bind)(fd, address, length);
	return AS_LIBC(file->ops->bind(file, fd, ADDRESS(address), length));
}

INTERPOSE int connect(int fd, __CONST_SOCKADDR_ARG address, socklen_t length)
{
	struct file *file = descriptor_find(fd);

	REFUSE_DEVICE(file);
	if (unlikely(is_scoped_to_interface(ADDRESS(address), length))) {
		const struct sockaddr_in6 real = loopback_address(fd, ADDRESS(address));

		return NEXT(connect)(fd, (const struct sockaddr *)&real, sizeof(real));
	}
	if (!file || !file->ops->connect)
		return NEXT(connect)(fd, address, length);
	return AS_LIBC(file->ops->connect(file, fd, ADDRESS(address), length));
}

INTERPOSE int accept4(int fd, __SOCKADDR_ARG address, socklen_t *length, int flags)
{
	const struct file *file = descriptor_find(fd);

	REFUSE_DEVICE(file);
	return NEXT(accept4)(fd, address, length, flags);
}

INTERPOSE int accept(int fd, __SOCKADDR_ARG address, socklen_t *length)
{
	const struct file *file = descriptor_find(fd);

	REFUSE_DEVICE(file);
	return NEXT(accept)(fd, address, length);
}

INTERPOSE int listen(int fd, int backlog)
{
	const struct file *file = descriptor_find(fd);

	REFUSE_DEVICE(file);
	return NEXT(listen)(fd, backlog);
}

INTERPOSE int shutdown(int fd, int how)
{
	const struct file *file = descriptor_find(fd);

	REFUSE_DEVICE(file);
	if (file && file->ops == &rdma_netlink_file_ops)
		return AS_LIBC(-EOPNOTSUPP);
	return NEXT(shutdown)(fd, how);
}

INTERPOSE int getsockname(int fd, __SOCKADDR_ARG address, socklen_t *length)
{
	struct file *file = descriptor_find(fd);

	REFUSE_DEVICE(file);
	if (!file || !file->ops->getsockname)
		return NEXT(getsockname)(fd, address, length);
	return AS_LIBC(file->ops->getsockname(file, fd, ADDRESS(address), length));
}

INTERPOSE int setsockopt(int fd, int level, int name, const void *value, socklen_t length)
{
	struct file *file = descriptor_find(fd);

	REFUSE_DEVICE(file);
	if (level == SOL_SOCKET && (name == SO_BINDTODEVICE || name == SO_BINDTOIFINDEX))
		return loopback_bind_device(fd, name, value, length);
	if (!file || !file->ops->setsockopt)
		return NEXT(setsockopt)(fd, level, name, value, length);
	return AS_LIBC(file->ops->setsockopt(file, fd, level, name, value, length));
}

INTERPOSE int getsockopt(int fd, int level, int name, void *value, socklen_t *length)
{
	struct file *file = descriptor_find(fd);

	REFUSE_DEVICE(file);
	if (!file || !file->ops->getsockopt)
		return NEXT(getsockopt)(fd, level, name, value, length);
	return AS_LIBC(file->ops->getsockopt(file, fd, level, name, value, length));
}

INTERPOSE ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	struct file *file = descriptor_find(fd);

	REFUSE_DEVICE(file);
	if (!file || !file->ops->sendmsg)
		return NEXT(sendmsg)(fd, message, flags);
	return AS_LIBC(file->ops->sendmsg(file, fd, message, flags));
}

static RARE ssize_t send_buffer(struct file *file, int fd, const void *data, size_t length,
				int flags, const struct sockaddr *to, socklen_t to_length)
{
	struct iovec part = { (void *)data, length };
	const struct msghdr message = { .msg_name = (void *)to,
					.msg_namelen = to ? to_length : 0,
					.msg_iov = &part,
					.msg_iovlen = 1 };

	return AS_LIBC(file->ops->sendmsg(file, fd, &message, flags));
}

INTERPOSE ssize_t sendto(int fd, const void *data, size_t length, int flags,
			 __CONST_SOCKADDR_ARG to, socklen_t to_length)
{
	struct file *file = descriptor_find(fd);

	REFUSE_DEVICE(file);
	if (!file || !file->ops->sendmsg)
		return NEXT(sendto)(fd, data, length, flags, to, to_length);
	return send_buffer(file, fd, data, length, flags, ADDRESS(to), to_length);
}

INTERPOSE ssize_t send(int fd, const void *data, size_t length, int flags)
{
	struct file *file = descriptor_find(fd);

	REFUSE_DEVICE(file);
	if (!file || !file->ops->sendmsg)
		return NEXT(send)(fd, data, length, flags);
	return send_buffer(file, fd, data, length, flags, NULL, 0);
}

INTERPOSE ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
	struct file *file = descriptor_find(fd);

	REFUSE_DEVICE(file);
	if (!file || !file->ops->recvmsg)
		return NEXT(recvmsg)(fd, message, flags);
	return AS_LIBC(file->ops->recvmsg(file, fd, message, flags));
}

static RARE ssize_t receive_buffer(struct file *file, int fd, void *data, size_t length, int flags,
				   struct sockaddr *from, socklen_t *from_length)
{
	struct iovec part = { data, length };
	struct msghdr message = { .msg_name = from_length ? from : NULL,
				  .msg_namelen = from && from_length ? *from_length : 0,
				  .msg_iov = &part,
				  .msg_iovlen = 1 };
	const ssize_t result = AS_LIBC(file->ops->recvmsg(file, fd, &message, flags));

	if (result >= 0 && from && from_length)
		*from_length = message.msg_namelen;
	return result;
}

INTERPOSE ssize_t recvfrom(int fd, void *data, size_t length, int flags, __SOCKADDR_ARG from,
			   socklen_t *from_length)
{
	struct file *file = descriptor_find(fd);

	REFUSE_DEVICE(file);
	if (!file || !file->ops->recvmsg)
		return NEXT(recvfrom)(fd, data, length, flags, from, from_length);
	return receive_buffer(file, fd, data, length, flags, ADDRESS(from), from_length);
}

INTERPOSE ssize_t recv(int fd, void *data, size_t length, int flags)
{
	struct file *file = descriptor_find(fd);

	REFUSE_DEVICE(file);
	if (!file || !file->ops->recvmsg)
		return NEXT(recv)(fd, data, length, flags);
	return receive_buffer(file, fd, data, length, flags, NULL, NULL);
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
INTERPOSE ssize_t __recv_chk(int fd, void *data, size_t length, size_t room, int flags)
{
	return descriptor_peek(fd) && length <= room
		       ? recv(fd, data, length, flags)
		       : NEXT(__recv_chk)(fd, data, length, room, flags);
}

INTERPOSE ssize_t __recvfrom_chk(int fd, void *data, size_t length, size_t room, int flags,
				 __SOCKADDR_ARG from, socklen_t *from_length)
{
	return descriptor_peek(fd) && length <= room
		       ? recvfrom(fd, data, length, flags, from, from_length)
		       : NEXT(__recvfrom_chk)(fd, data, length, room, flags, from, from_length);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
