#include "preload/rpc.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/sys.h"
#include "preload/forks.h"
#include "preload/hidden.h"
#include "preload/quiet.h"
#include "preload/settings.h"
#include "preload/shortage.h"
#include "service/environment.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

/* Connections that no call is using, each as its descriptor plus one. A call has one to itself,
 * so a slow command never holds up a doorbell that it may be waiting for. */
static _Atomic int idle[8];
static _Atomic uint32_t fabric_identity;

void rpc_bind(uint32_t identity)
{
	fabric_identity = identity;
}

static int connect_within(int fd, int directory)
{
	const struct timeval limit = { .tv_sec = COMMAND_QUERY };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	long status;

	/* Through the descriptor, the directory's path may be of any length. */
	(void)snprintf(address.sun_path, sizeof(address.sun_path), "/proc/thread-self/fd/%d/%s",
		       directory, PROGRAM_SOCKET);
	syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
	do
		status = syscall(SYS_connect, fd, &address, sizeof(address));
	while (status && errno == EINTR);
	if (status)
		return errno == EAGAIN ? -ETIMEDOUT : -errno;
	/* The service gets our memory, and another user may have taken an ended fabric's path. */
	return MIN(message_own_peer(fd), 0);
}

int rpc_dial(void)
{
	const int directory =
		sys_open(settings_get()->fabric_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (directory < 0)
		return -errno;

	const int fd = (int)syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	const int status = fd < 0 ? -errno : connect_within(fd, directory);

	sys_close(directory);
	if (!status)
		return fd_hide(fd);
	if (fd >= 0)
		sys_close(fd);
	return status;
}

/* The kernel's commands are not interrupted by signals, so neither are these. */
static int await_reply(int socket, enum command_class class)
{
	const uint64_t deadline_ns = clock_now_ns() + class * NS_PER_S;

	for (;;) {
		const uint64_t now_ns = clock_now_ns();
		struct timespec left = timespec_from_ns(deadline_ns - MIN(now_ns, deadline_ns));
		struct pollfd wanted = { .fd = socket, .events = POLLIN };
		const long ready = syscall(SYS_ppoll, &wanted, 1, &left, NULL, 0);

		if (ready > 0)
			return 0;
		if (ready == 0) {
			log_warning("a command got no answer in %d s; the fabric's service is "
				    "stopped, or waits for a stopped program",
				    (int)class);
			return -ETIMEDOUT;
		}
		if (errno != EINTR)
			return -EIO;
	}
}

/* Returns 0 once the request has a reply, whatever it says. */
static int converse(int socket, struct rpc *rpc)
{
	const struct iovec question[] = { { &rpc->request, sizeof(rpc->request) },
					  rpc->payload,
					  rpc->extra };
	const struct iovec answer[] = { { &rpc->reply, sizeof(rpc->reply) }, rpc->reply_payload };

	rpc->request.fabric = fabric_identity;
	QUIET_BEGIN();
	int status = message_send(socket, question, ARRAY_SIZE(question), &rpc->fds);
	QUIET_END();

	rpc->fds.count = 0;
	rpc->reply_payload.iov_len = 0;
	/* A service that has hung up may have left the reason. */
	if (status && status != -EPIPE && status != -ECONNRESET)
		return status == -EFAULT || status == -ENOMEM ? status
		       : status == -ETOOMANYREFS	      ? -EMFILE
							      : -EIO;
	status = await_reply(socket, rpc->class);
	if (status)
		return status;

	ssize_t bytes = message_receive(socket, answer, ARRAY_SIZE(answer), &rpc->fds);

	if (bytes == -ECONNRESET)
		bytes = message_receive(socket, answer, ARRAY_SIZE(answer), &rpc->fds);
	if (bytes < (ssize_t)sizeof(rpc->reply))
		return -EIO;
	rpc->reply_payload.iov_len = (size_t)bytes - sizeof(rpc->reply);
	if (rpc->reply.lacks_memory)
		shortage_of_service_memory();
	return rpc->reply.hangs_up ? rpc->reply.status : 0;
}

int rpc_exchange(int socket, struct rpc *rpc)
{
	return converse(socket, rpc) ?: rpc->reply.status;
}

/* A forked child must not use its parent's connections. */
static void forget_connections(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(idle); i++) {
		const int taken = atomic_exchange(&idle[i], 0);

		if (taken)
			fd_close_hidden(taken - 1);
	}
}

WATCHES_FORKS(FORK_CONNECTIONS) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_connections);
}

static int take_connection(void)
{
	for (size_t i = 0; i < ARRAY_SIZE(idle); i++) {
		const int taken = atomic_exchange(&idle[i], 0);

		if (taken)
			return taken - 1;
	}

	const int socket = rpc_dial();

	return socket == -ENOENT || socket == -ECONNREFUSED ? -EIO : socket;
}

static bool keep_connection(int socket)
{
	for (size_t i = 0; i < ARRAY_SIZE(idle); i++)
		if (atomic_compare_exchange_strong(&idle[i], &(int){ 0 }, socket + 1))
			return true;
	return false;
}

int rpc_call(struct rpc *rpc)
{
	const int socket = take_connection();

	if (socket < 0) {
		rpc->reply_payload.iov_len = 0;
		return shortage_noted(socket);
	}

	const int status = converse(socket, rpc);

	/* Closing also calls off a command that timed out, and drops its late reply. */
	if (status || !keep_connection(socket))
		fd_close_hidden(socket);
	return shortage_noted(status ?: rpc->reply.status);
}
