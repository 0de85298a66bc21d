/* raw/file_calls.c: serves the calls on directories, devices and netlink sockets. The worker and
 * its caller each have a descriptor of the one open file, so poll and lseek need no serving. */
#include "base/util.h"
#include "preload/network/network.h"
#include "preload/paths/paths.h"
#include "raw/raw.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

#define TRANSFER_MAX 65536
#define CONTROL_MAX 256
#define PARTS_MAX 64
/* Each family of rtnetlink messages is new, delete, get and set. */
#define RTM_KINDS 4

struct served_file {
	struct served_file *next;
	int number; /* the caller's */
	int fd;
};

static struct served_file *files;
static _Alignas(struct dirent) char transfer[TRANSFER_MAX];

static void forget(int number)
{
	struct served_file **link = &files;

	while (*link && (*link)->number != number)
		link = &(*link)->next;

	struct served_file *file = *link;

	if (!file)
		return;
	*link = file->next;
	close(file->fd);
	free(file);
}

/* Where no served number is to be had, the kernel alone answers for the descriptor. */
long served_file_add(const struct caller *caller, int fd, bool closes_on_exec)
{
	struct served_file *file = malloc(sizeof(*file));
	long number = file ? caller_give_served(caller, fd, closes_on_exec) : -ENOMEM;

	if (number < 0) {
		number = caller_give(caller, fd, closes_on_exec);
		close(fd);
		free(file);
		return number;
	}
	forget((int)number);
	*file = (struct served_file){ .next = files, .number = (int)number, .fd = fd };
	files = file;
	return number;
}

/* An exec or a dup2 closes a number unseen. */
struct served_file *served_file_find(const struct caller *caller, int number)
{
	for (struct served_file *file = files; file; file = file->next)
		if (file->number == number && caller_has(caller, number, file->fd))
			return file;
	forget(number);
	return NULL;
}

long serve_close(struct raw_request *request)
{
	forget(request->file->number);
	return CALL_CONTINUE;
}

long serve_status(struct raw_request *request)
{
	return call_again(request, (long[6]){ request->file->fd });
}

long serve_getdents(struct raw_request *request)
{
	const size_t room = MIN((uint32_t)request->arguments[1], sizeof(transfer));
	const long length = AS_KERNEL(listing_fill(request->file->fd, transfer, room));

	return caller_write(request->caller, length, request->arguments[0], transfer,
			    (size_t)length);
}

long serve_socket(struct raw_request *request)
{
	const int type = (int)request->arguments[1], protocol = (int)request->arguments[2];

	if ((protocol != NETLINK_ROUTE && protocol != NETLINK_RDMA) ||
	    !caller_shares(request->caller, "ns/net"))
		return CALL_CONTINUE;

	const int fd = socket(AF_NETLINK, type, protocol);

	return fd < 0 ? -errno : served_file_add(request->caller, fd, type & SOCK_CLOEXEC);
}

long serve_bind(struct raw_request *request)
{
	struct sockaddr_nl address;

	if ((socklen_t)request->arguments[1] < sizeof(address) ||
	    !caller_read(request->caller, request->arguments[0], &address, sizeof(address)))
		return CALL_CONTINUE;
	return AS_KERNEL(bind(request->file->fd, (struct sockaddr *)&address, sizeof(address)));
}

/* Stores an address, and its length, as the kernel does. */
static long put_address(struct caller *caller, long result, const struct sockaddr_nl *address,
			uint64_t to, uint64_t length_at)
{
	const socklen_t length = sizeof(*address);
	socklen_t room;

	if (!caller_read(caller, length_at, &room, sizeof(room)))
		return -EFAULT;
	result = caller_write(caller, result, to, address, MIN(room, length));
	return caller_write(caller, result, length_at, &length, sizeof(length));
}

long serve_getsockname(struct raw_request *request)
{
	struct sockaddr_nl address;
	const long result = AS_KERNEL(getsockname(request->file->fd, (struct sockaddr *)&address,
						  &(socklen_t){ sizeof(address) }));

	return put_address(request->caller, result, &address, request->arguments[0],
			   request->arguments[1]);
}

long serve_setsockopt(struct raw_request *request)
{
	int value;

	if ((int)request->arguments[0] != SOL_NETLINK ||
	    (socklen_t)request->arguments[3] < sizeof(value) ||
	    !caller_read(request->caller, request->arguments[2], &value, sizeof(value)))
		return CALL_CONTINUE;
	return AS_KERNEL(setsockopt(request->file->fd, SOL_NETLINK, (int)request->arguments[1],
				    &value, sizeof(value)));
}

/* Afterwards only the list of parts is in our memory. */
static bool fetch_message(struct raw_request *request, struct msghdr *message,
			  struct iovec parts[PARTS_MAX])
{
	if (!caller_read(request->caller, request->arguments[0], message, sizeof(*message)) ||
	    message->msg_iovlen > PARTS_MAX ||
	    !caller_read(request->caller, (uintptr_t)message->msg_iov, parts,
			 message->msg_iovlen * sizeof(*parts)))
		return false;
	message->msg_iov = parts;
	return true;
}

/* Netlink judges a change by the privileges of its sender, which would be ours. */
static bool only_asks(const void *data, size_t length)
{
	const struct nlmsghdr *message = data;

	return length >= sizeof(*message) && message->nlmsg_len == length &&
	       message->nlmsg_type % RTM_KINDS == RTM_GETLINK % RTM_KINDS;
}

/* The kernel sends whatever is no plain request, and the library would not have changed that. */
static long send_message(struct raw_request *request, const struct msghdr *theirs, int flags)
{
	struct sockaddr_nl to;
	struct iovec all = { transfer, 0 };
	struct msghdr ours = { .msg_iov = &all, .msg_iovlen = 1 };

	if (theirs->msg_controllen)
		return CALL_CONTINUE;
	if (theirs->msg_name && theirs->msg_namelen) {
		if (theirs->msg_namelen < sizeof(to) ||
		    !caller_read(request->caller, (uintptr_t)theirs->msg_name, &to, sizeof(to)))
			return CALL_CONTINUE;
		ours.msg_name = &to;
		ours.msg_namelen = sizeof(to);
	}
	for (size_t i = 0; i < theirs->msg_iovlen; i++) {
		const struct iovec part = theirs->msg_iov[i];

		if (part.iov_len > sizeof(transfer) - all.iov_len ||
		    !caller_read(request->caller, (uintptr_t)part.iov_base, transfer + all.iov_len,
				 part.iov_len))
			return CALL_CONTINUE;
		all.iov_len += part.iov_len;
	}
	if (!only_asks(transfer, all.iov_len) && !caller_is_peer(request->caller))
		return CALL_CONTINUE;

	const long sent = AS_KERNEL(sendmsg(request->file->fd, &ours, flags | MSG_DONTWAIT));

	return sent == -EAGAIN ? CALL_CONTINUE : sent;
}

long serve_sendto(struct raw_request *request)
{
	const __u64 *arguments = request->arguments;
	struct iovec part = { (void *)(uintptr_t)arguments[0], arguments[1] };
	const struct msghdr message = { .msg_name = (void *)(uintptr_t)arguments[3],
					.msg_namelen = (socklen_t)arguments[4],
					.msg_iov = &part,
					.msg_iovlen = 1 };

	return send_message(request, &message, (int)arguments[2]);
}

long serve_sendmsg(struct raw_request *request)
{
	struct iovec parts[PARTS_MAX];
	struct msghdr message;

	return fetch_message(request, &message, parts)
		       ? send_message(request, &message, (int)request->arguments[1])
		       : CALL_CONTINUE;
}

/* An answer is queued before its request's send returns. So only a wait for a notification finds
 * nothing, and that waits in the kernel. */
static long receive_message(struct raw_request *request, struct msghdr *theirs, int flags,
			    struct sockaddr_nl *from)
{
	_Alignas(struct cmsghdr) char control[CONTROL_MAX];
	struct iovec all = { transfer, 0 };
	struct msghdr ours = { .msg_name = from,
			       .msg_namelen = sizeof(*from),
			       .msg_iov = &all,
			       .msg_iovlen = 1,
			       .msg_control = control,
			       .msg_controllen = MIN(theirs->msg_controllen, sizeof(control)) };

	for (size_t i = 0; i < theirs->msg_iovlen; i++)
		all.iov_len += MIN(theirs->msg_iov[i].iov_len, sizeof(transfer) - all.iov_len);

	long result = AS_KERNEL(recvmsg(request->file->fd, &ours, flags | MSG_DONTWAIT));

	if (result < 0)
		return result == -EAGAIN ? CALL_CONTINUE : result;

	const size_t length = MIN((size_t)result, all.iov_len);

	for (size_t i = 0, done = 0; done < length; i++) {
		const size_t size = MIN(theirs->msg_iov[i].iov_len, length - done);

		result =
			caller_write(request->caller, result,
				     (uintptr_t)theirs->msg_iov[i].iov_base, transfer + done, size);
		done += size;
	}
	theirs->msg_flags = ours.msg_flags;
	theirs->msg_controllen = ours.msg_controllen;
	return caller_write(request->caller, result, (uintptr_t)theirs->msg_control, control,
			    ours.msg_controllen);
}

long serve_recvfrom(struct raw_request *request)
{
	const __u64 *arguments = request->arguments;
	struct iovec part = { (void *)(uintptr_t)arguments[0], arguments[1] };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	struct sockaddr_nl from;
	const long result = receive_message(request, &message, (int)arguments[2], &from);

	if (result < 0 || !arguments[3])
		return result;
	return put_address(request->caller, result, &from, arguments[3], arguments[4]);
}

long serve_recvmsg(struct raw_request *request)
{
	const uint64_t at = request->arguments[0];
	const size_t tail = offsetof(struct msghdr, msg_controllen);
	struct iovec parts[PARTS_MAX];
	struct msghdr message;
	struct sockaddr_nl from;

	if (!fetch_message(request, &message, parts))
		return CALL_CONTINUE;

	long result = receive_message(request, &message, (int)request->arguments[1], &from);

	if (result >= 0 && message.msg_name)
		result = put_address(request->caller, result, &from, (uintptr_t)message.msg_name,
				     at + offsetof(struct msghdr, msg_namelen));
	return caller_write(request->caller, result, at + tail, (char *)&message + tail,
			    sizeof(message) - tail);
}

/* Any socket can ask about an interface. */
long serve_ioctl(struct raw_request *request)
{
	const unsigned int operation = (unsigned int)request->arguments[1];
	struct ifreq question;
	uint16_t link;

	if (!caller_read(request->caller, request->arguments[2], &question, sizeof(question)) ||
	    !interface_is_named(question.ifr_name, &link) || operation < SIOCGIFFLAGS ||
	    operation > SIOCSMIIREG || !caller_shares(request->caller, "ns/net"))
		return CALL_CONTINUE;

	const int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	const long result = network_ioctl(fd, operation, &question);

	close(fd);
	return caller_write(request->caller, result, request->arguments[2], &question,
			    sizeof(question));
}
