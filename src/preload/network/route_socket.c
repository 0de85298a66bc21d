#include "preload/network/network.h"

#include "preload/fd/descriptors.h"
#include "preload/library.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#define QUESTIONS_MAX 32
/* What the kernel expects any reader's buffer to hold. Requests that only ask are far shorter. */
#define DATAGRAM_BYTES 4096

struct route_socket {
	pthread_mutex_t mutex; /* never held while waiting */
	uint32_t question_count;
	struct route_question questions[QUESTIONS_MAX]; /* oldest first */
	/* What stands for the first datagram in the kernel's queue, and how much has been read. */
	struct route_messages rewritten;
	size_t delivered;
};

static ssize_t or_errno(ssize_t result)
{
	return result < 0 ? -errno : result;
}

/* The program may have closed it by a way that we cannot see, and reused the number. */
static bool is_still_netlink(int fd)
{
	int domain = 0;
	socklen_t size = sizeof(domain);

	return NEXT(getsockopt)(fd, SOL_SOCKET, SO_DOMAIN, &domain, &size) == 0 &&
	       domain == AF_NETLINK;
}

/* NULL unless a whole message starts at `offset`. */
static const struct nlmsghdr *message_at(const char *data, size_t length, size_t offset)
{
	if (offset + sizeof(struct nlmsghdr) > length)
		return NULL;

	const struct nlmsghdr *message = (const void *)(data + offset);

	return message->nlmsg_len >= sizeof(*message) && message->nlmsg_len <= length - offset
		       ? message
		       : NULL;
}

static void forget_question(struct route_socket *socket, uint32_t index)
{
	const uint32_t count = --socket->question_count;

	memmove(&socket->questions[index], &socket->questions[index + 1],
		(count - index) * sizeof(*socket->questions));
}

static void note_questions(struct route_socket *socket, const struct iovec *parts, size_t count)
{
	_Alignas(struct nlmsghdr) char data[DATAGRAM_BYTES];
	const struct nlmsghdr *request;
	struct route_question question;
	size_t length = 0;

	for (size_t i = 0; i < count; i++) {
		const size_t taken = MIN(parts[i].iov_len, sizeof(data) - length);

		if (taken)
			memcpy(data + length, parts[i].iov_base, taken);
		length += taken;
	}
	pthread_mutex_lock(&socket->mutex);
	for (size_t at = 0; (request = message_at(data, length, at));
	     at += NLMSG_ALIGN(request->nlmsg_len)) {
		if (!route_question_parse(request, &question))
			continue;
		if (socket->question_count == QUESTIONS_MAX)
			forget_question(socket, 0);
		socket->questions[socket->question_count++] = question;
	}
	pthread_mutex_unlock(&socket->mutex);
}

static ssize_t route_sendmsg(struct file *file, int fd, const struct msghdr *message, int flags)
{
	const ssize_t sent = or_errno(NEXT(sendmsg)(fd, message, flags));

	if (sent > 0 && is_still_netlink(fd))
		note_questions(file->state, message->msg_iov, message->msg_iovlen);
	return sent;
}

static ssize_t route_write(struct file *file, int fd, const void *data, size_t length)
{
	const ssize_t sent = or_errno(NEXT(write)(fd, data, length));

	if (sent > 0 && is_still_netlink(fd))
		note_questions(file->state, &(struct iovec){ (void *)data, length }, 1);
	return sent;
}

/* Returns whether something of ours now stands for `message`. */
static bool replace_if_last(struct route_socket *socket, const struct nlmsghdr *message)
{
	if (message->nlmsg_flags & NLM_F_MULTI && message->nlmsg_type != NLMSG_DONE)
		return false;
	for (uint32_t i = 0; i < socket->question_count; i++) {
		const struct route_question question = socket->questions[i];

		if (question.header.nlmsg_seq != message->nlmsg_seq)
			continue;
		forget_question(socket, i);
		return route_answer(&question, message, &socket->rewritten);
	}
	return false;
}

static void drop_rewritten(struct route_socket *socket)
{
	free(socket->rewritten.data);
	socket->rewritten = (struct route_messages){ 0 };
	socket->delivered = 0;
}

/* Leaves `rewritten` empty if the first datagram, of `size` bytes, is right as it is. */
static void rewrite_first(struct route_socket *socket, int fd, size_t size)
{
	struct sockaddr_nl sender = { 0 };
	struct iovec part = { malloc(size), size };
	struct msghdr peek = { &sender, sizeof(sender), &part, 1, NULL, 0, 0 };
	const struct nlmsghdr *message;
	bool changed = false;

	if (part.iov_base &&
	    syscall(SYS_recvmsg, fd, &peek, MSG_PEEK | MSG_TRUNC | MSG_DONTWAIT) == (ssize_t)size &&
	    !sender.nl_pid && !sender.nl_groups)
		for (size_t at = 0; (message = message_at(part.iov_base, size, at));
		     at += NLMSG_ALIGN(message->nlmsg_len)) {
			if (replace_if_last(socket, message))
				changed = true;
			else
				route_messages_append(&socket->rewritten, message,
						      message->nlmsg_len);
		}
	if (!changed || socket->rewritten.out_of_memory)
		drop_rewritten(socket);
	free(part.iov_base);
}

/* An end or an acknowledgement comes alone, because some programs look for it only at the front. */
static size_t next_datagram_size(const struct route_socket *socket)
{
	const char *data = socket->rewritten.data + socket->delivered;
	const size_t left = socket->rewritten.length - socket->delivered;
	const struct nlmsghdr *message;
	size_t size = 0;

	while ((message = message_at(data, left, size)) &&
	       (!size || (message->nlmsg_type >= NLMSG_MIN_TYPE &&
			  size + message->nlmsg_len <= DATAGRAM_BYTES)))
		size += NLMSG_ALIGN(message->nlmsg_len);
	return size;
}

static size_t scatter(const struct msghdr *message, const char *data, size_t size)
{
	size_t copied = 0;

	for (size_t i = 0; i < message->msg_iovlen; i++) {
		const size_t taken = MIN(message->msg_iov[i].iov_len, size - copied);

		if (taken)
			memcpy(message->msg_iov[i].iov_base, data + copied, taken);
		copied += taken;
	}
	return copied;
}

static ssize_t deliver(struct route_socket *socket, int fd, struct msghdr *message, int flags)
{
	const size_t size = next_datagram_size(socket);
	const bool finishes =
		!(flags & MSG_PEEK) && socket->delivered + size == socket->rewritten.length;
	struct msghdr envelope = *message;

	/* The kernel fills in the sender and the control messages. */
	envelope.msg_iovlen = 0;
	if (syscall(SYS_recvmsg, fd, &envelope, MSG_DONTWAIT | (finishes ? 0 : MSG_PEEK)) < 0)
		return -errno;

	const size_t copied = scatter(message, socket->rewritten.data + socket->delivered, size);

	message->msg_namelen = envelope.msg_namelen;
	message->msg_controllen = envelope.msg_controllen;
	message->msg_flags = (envelope.msg_flags & ~MSG_TRUNC) | (copied < size ? MSG_TRUNC : 0);
	if (finishes)
		drop_rewritten(socket);
	else if (!(flags & MSG_PEEK))
		socket->delivered += size;
	return (ssize_t)(flags & MSG_TRUNC ? size : copied);
}

static ssize_t receive_answer(struct route_socket *socket, int fd, struct msghdr *message,
			      int flags)
{
	const ssize_t size = NEXT(recv)(fd, NULL, 0, flags | MSG_PEEK | MSG_TRUNC);

	if (size < 0)
		return -errno;
	pthread_mutex_lock(&socket->mutex);
	if (!socket->rewritten.length && size)
		rewrite_first(socket, fd, (size_t)size);

	const bool is_ours = socket->rewritten.length;
	const ssize_t result = is_ours ? deliver(socket, fd, message, flags) : 0;

	pthread_mutex_unlock(&socket->mutex);
	return is_ours ? result : or_errno(NEXT(recvmsg)(fd, message, flags));
}

static bool awaits_answer(struct route_socket *socket, int fd)
{
	pthread_mutex_lock(&socket->mutex);

	const bool awaits = socket->question_count || socket->rewritten.length;

	pthread_mutex_unlock(&socket->mutex);
	return awaits && is_still_netlink(fd);
}

static ssize_t route_recvmsg(struct file *file, int fd, struct msghdr *message, int flags)
{
	ssize_t result;

	if (!awaits_answer(file->state, fd))
		return or_errno(NEXT(recvmsg)(fd, message, flags));
	/* Another thread may close the socket while this one waits. */
	atomic_fetch_add(&file->references, 1);
	pthread_cleanup_push(file_put_on_cancel, file);
	result = receive_answer(file->state, fd, message, flags);
	pthread_cleanup_pop(true);
	return result;
}

static ssize_t route_read(struct file *file, int fd, void *data, size_t length)
{
	struct iovec part = { data, length };

	if (!length || !awaits_answer(file->state, fd))
		return or_errno(NEXT(read)(fd, data, length));
	return route_recvmsg(file, fd, &(struct msghdr){ .msg_iov = &part, .msg_iovlen = 1 }, 0);
}

static void route_release(struct file *file)
{
	drop_rewritten(file->state);
	free(file->state);
}

void route_socket_adopt(int fd)
{
	static const struct file_ops ops = { .read = route_read,
					     .write = route_write,
					     .sendmsg = route_sendmsg,
					     .recvmsg = route_recvmsg,
					     .release = route_release };
	struct route_socket *socket = malloc(sizeof(*socket));

	if (!socket)
		return;
	*socket = (struct route_socket){ .mutex = PTHREAD_MUTEX_INITIALIZER };
	if (descriptor_install(fd, &(struct file){ .ops = &ops, .state = socket }))
		free(socket);
}
