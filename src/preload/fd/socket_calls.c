/* Makes the sockets that are ours, and sends calls on them to their file's operations. */
#include "preload/devices/devices.h"
#include "preload/fd/descriptors.h"
#include "preload/library.h"
#include "preload/network/network.h"

#include <linux/netlink.h>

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
