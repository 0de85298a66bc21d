#include "preload/devices/devices.h"

#include "preload/library.h"
#include "proto/service/call.h"

#include <fcntl.h>
#include <linux/netlink.h>
#include <stdlib.h>
#include <unistd.h>

int rdma_netlink_open(int type)
{
	const int kind = type & ~(SOCK_CLOEXEC | SOCK_NONBLOCK);

	if (kind != SOCK_RAW && kind != SOCK_DGRAM) {
		errno = ESOCKTNOSUPPORT;
		return -1;
	}
	return device_open("netlink", 0,
			   (type & SOCK_CLOEXEC ? O_CLOEXEC : 0) |
				   (type & SOCK_NONBLOCK ? O_NONBLOCK : 0));
}

/* The port id is kept in `part`. Nobody sends to it but the service, so it need not be unique. */
static void bind_port(struct file *file, uint32_t port_id)
{
	if (!file->part)
		file->part = port_id ?: (uint32_t)getpid();
}

static int read_address(const void *address, socklen_t length, struct sockaddr_nl *out)
{
	if (length < sizeof(*out))
		return -EINVAL;
	if (!address)
		return -EFAULT;
	memcpy(out, address, sizeof(*out));
	return out->nl_family == AF_NETLINK ? 0 : -EINVAL;
}

static void write_address(uint32_t port_id, void *address, socklen_t *length)
{
	const struct sockaddr_nl name = { .nl_family = AF_NETLINK, .nl_pid = port_id };

	memcpy(address, &name, MIN(*length, sizeof(name)));
	*length = sizeof(name);
}

/* Without privilege, only the kernel can be addressed. */
static int check_destination(const void *address, socklen_t length)
{
	struct sockaddr_nl to;
	const int status = read_address(address, length, &to);

	return status ?: to.nl_pid || to.nl_groups ? -EPERM : 0;
}

static int netlink_bind(struct file *file, UNUSED int fd, const struct sockaddr *address,
			socklen_t length)
{
	struct sockaddr_nl own;
	const int status = read_address(address, length, &own);

	if (status)
		return status;
	if (own.nl_groups)
		return -EPERM;
	if (file->part && own.nl_pid != file->part)
		return -EINVAL;
	bind_port(file, own.nl_pid);
	return 0;
}

static int netlink_connect(struct file *file, UNUSED int fd, const struct sockaddr *address,
			   socklen_t length)
{
	const int status = check_destination(address, length);

	if (!status)
		bind_port(file, 0);
	return status;
}

static int netlink_getsockname(struct file *file, UNUSED int fd, struct sockaddr *address,
			       socklen_t *length)
{
	if (!address || !length)
		return -EFAULT;
	write_address(file->part, address, length);
	return 0;
}

static ssize_t netlink_write(struct file *file, UNUSED int fd, const void *data, size_t length)
{
	if (length > CALL_MAX_BYTES - sizeof(file->part))
		return -EMSGSIZE;
	bind_port(file, 0);

	const int status =
		device_write(file, (struct iovec){ (void *)data, length },
			     (struct iovec){ &file->part, sizeof(file->part) }, COMMAND_QUERY);

	return status ?: (ssize_t)length;
}

static ssize_t netlink_sendmsg(struct file *file, int fd, const struct msghdr *message,
			       UNUSED int flags)
{
	const int status = message->msg_name && message->msg_namelen
				   ? check_destination(message->msg_name, message->msg_namelen)
				   : 0;
	size_t length = 0;

	if (status)
		return status;
	for (size_t i = 0; i < message->msg_iovlen; i++)
		length += MIN(message->msg_iov[i].iov_len, (size_t)CALL_MAX_BYTES);
	if (!length || length >= CALL_MAX_BYTES)
		return length ? -EMSGSIZE : -ENODATA;

	uint8_t *joined = malloc(length);
	uint8_t *end = joined;

	if (!joined)
		return -ENOBUFS;
	for (size_t i = 0; i < message->msg_iovlen; i++)
		end = mempcpy(end, message->msg_iov[i].iov_base, message->msg_iov[i].iov_len);

	const ssize_t result = netlink_write(file, fd, joined, length);

	free(joined);
	return result;
}

static ssize_t netlink_recvmsg(UNUSED struct file *file, int fd, struct msghdr *message, int flags)
{
	struct msghdr plain = { .msg_iov = message->msg_iov, .msg_iovlen = message->msg_iovlen };
	const ssize_t length = NEXT(recvmsg)(fd, &plain, flags);

	if (length < 0)
		return -errno;
	/* A netlink socket has no end, so its readers would spin once the service has gone. */
	if (!length && !(plain.msg_flags & MSG_TRUNC))
		return -EIO;
	message->msg_flags = plain.msg_flags;
	message->msg_controllen = 0;
	if (message->msg_name)
		write_address(0, message->msg_name, &message->msg_namelen);
	return length;
}

static ssize_t netlink_read(struct file *file, int fd, void *data, size_t length)
{
	struct iovec part = { data, length };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };

	return length ? netlink_recvmsg(file, fd, &message, 0) : 0;
}

static int netlink_setsockopt(UNUSED struct file *file, int fd, int level, int name,
			      const void *value, socklen_t length)
{
	if (level != SOL_NETLINK)
		return NEXT(setsockopt)(fd, level, name, value, length) ? -errno : 0;
	switch (name) {
	case NETLINK_ADD_MEMBERSHIP:
	case NETLINK_DROP_MEMBERSHIP:
	case NETLINK_LISTEN_ALL_NSID:
		return -EPERM;
	/* None of these would change an answer of ours. */
	case NETLINK_BROADCAST_ERROR:
	case NETLINK_NO_ENOBUFS:
	case NETLINK_CAP_ACK:
	case NETLINK_EXT_ACK:
	case NETLINK_GET_STRICT_CHK:
		return 0;
	default:
		return -ENOPROTOOPT;
	}
}

static int netlink_getsockopt(UNUSED struct file *file, int fd, int level, int name, void *value,
			      socklen_t *length)
{
	if (NEXT(getsockopt)(fd, level, name, value, length))
		return level == SOL_NETLINK ? -ENOPROTOOPT : -errno;
	if (name == SO_DOMAIN || name == SO_TYPE || name == SO_PROTOCOL) {
		const int answer = name == SO_DOMAIN ? AF_NETLINK
				   : name == SO_TYPE ? SOCK_RAW
						     : NETLINK_RDMA;

		memcpy(value, &answer, MIN(*length, sizeof(answer)));
	}
	return 0;
}

const struct file_ops rdma_netlink_file_ops = {
	.read = netlink_read,
	.write = netlink_write,
	.sendmsg = netlink_sendmsg,
	.recvmsg = netlink_recvmsg,
	.bind = netlink_bind,
	.connect = netlink_connect,
	.getsockname = netlink_getsockname,
	.setsockopt = netlink_setsockopt,
	.getsockopt = netlink_getsockopt,
	.release = device_release,
};
