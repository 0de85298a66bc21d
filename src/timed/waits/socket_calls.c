/* Gives SO_RCVTIMEO and SO_SNDTIMEO the fabric's clock, and notes the calls on sockets and pipes
 * that find nothing. The kernel keeps those options, so a call that it ends too soon is made again.
 */
#include "timed/waits/wait.h"
#include "timed/witness.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/uio.h>

struct transfer {
	int fd;
	int option;	      /* SO_RCVTIMEO or SO_SNDTIMEO */
	struct wait wait;     /* its limit is NULL without a time-out */
	uint64_t host_end_ns; /* from then on, the kernel may have ended the call */
};

static struct transfer transfer_begin(int fd, int option, int flags)
{
	const struct schedule_file *schedule = timed_schedule();
	struct transfer transfer = { fd, .option = option };
	struct timeval given = { 0 };
	socklen_t bytes = sizeof(given);

	if (!schedule || !schedule->has_socket_timeouts || flags & MSG_DONTWAIT)
		return transfer;
	unseen_trap(SYS_getsockopt, fd, SOL_SOCKET, option, (long)&given, (long)&bytes, 0);
	if (!timerisset(&given) || sys_trap(SYS_fcntl, fd, F_GETFL, 0, 0, 0, 0) & O_NONBLOCK)
		return transfer;

	const struct timespec delay = { given.tv_sec, given.tv_usec * (long)NS_PER_US };

	transfer.wait = wait_begin(deadline_after(&delay), false);
	transfer.host_end_ns = clock_trap_ns(CLOCK_MONOTONIC) + timespec_to_ns(delay) / 2;
	return transfer;
}

static bool is_timeout(int error)
{
	return error == EAGAIN || error == EINPROGRESS || error == EALREADY;
}

static bool transfer_goes_on(struct transfer *transfer, ssize_t result)
{
	if (!transfer->wait.limit || result >= 0)
		return false;
	return errno == EINTR ? wait_goes_on(&transfer->wait)
			      : is_timeout(errno) && !wait_is_over(&transfer->wait);
}

static ssize_t transfer_end(const struct transfer *transfer, ssize_t result)
{
	if (transfer->wait.limit) {
		if (wait_end(&transfer->wait, false) && result < 0 && errno == EINTR)
			errno = EAGAIN;
	} else if (result >= 0) {
		probe_end(true);
	} else if (errno == EAGAIN && timed_schedule()) {
		if (transfer->option == SO_RCVTIMEO)
			probe_note(transfer->fd);
		probe_end(false);
	}
	return result;
}

#define TRANSFER(option, flags, name, fd, ...)                                                     \
	({                                                                                         \
		struct transfer transfer = transfer_begin(fd, option, flags);                      \
		ssize_t result;                                                                    \
                                                                                                   \
		do                                                                                 \
			result = NEXT(name)(fd, __VA_ARGS__);                                      \
		while (transfer_goes_on(&transfer, result));                                       \
		transfer_end(&transfer, result);                                                   \
	})

/* For a call on one buffer, which goes on with the rest if `is_whole` and the kernel has cut it. */
#define TRANSFER_ALL(is_whole, option, flags, name, fd, data, bytes, ...)                          \
	({                                                                                         \
		struct transfer transfer = transfer_begin(fd, option, flags);                      \
		ssize_t result;                                                                    \
		size_t done = 0;                                                                   \
                                                                                                   \
		do {                                                                               \
			result = NEXT(name)(fd, (char *)(data) + done, (bytes)-done,               \
					    ##__VA_ARGS__);                                        \
			done += (size_t)MAX(result, 0);                                            \
		} while (result > 0 ? (is_whole) && done < (bytes) && was_cut_short(&transfer)     \
				    : transfer_goes_on(&transfer, result));                        \
		transfer_end(&transfer, done ? (ssize_t)done : result);                            \
	})

static bool was_cut_short(const struct transfer *transfer)
{
	int type = 0;
	socklen_t bytes = sizeof(type);

	if (!transfer->wait.limit || wait_is_over(&transfer->wait) ||
	    clock_trap_ns(CLOCK_MONOTONIC) < transfer->host_end_ns)
		return false;
	sys_trap(SYS_getsockopt, transfer->fd, SOL_SOCKET, SO_TYPE, (long)&type, (long)&bytes, 0);
	return type == SOCK_STREAM;
}

INTERPOSE ssize_t read(int fd, void *data, size_t bytes)
{
	return TRANSFER(SO_RCVTIMEO, 0, read, fd, data, bytes);
}

INTERPOSE ssize_t readv(int fd, const struct iovec *parts, int count)
{
	return TRANSFER(SO_RCVTIMEO, 0, readv, fd, parts, count);
}

static bool waits_for_all(int flags)
{
	return (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL;
}

INTERPOSE ssize_t recv(int fd, void *data, size_t bytes, int flags)
{
	return TRANSFER_ALL(waits_for_all(flags), SO_RCVTIMEO, flags, recv, fd, data, bytes, flags);
}

INTERPOSE ssize_t recvfrom(int fd, void *data, size_t bytes, int flags, __SOCKADDR_ARG from,
			   socklen_t *from_bytes)
{
	return TRANSFER_ALL(waits_for_all(flags), SO_RCVTIMEO, flags, recvfrom, fd, data, bytes,
			    flags, from, from_bytes);
}

INTERPOSE ssize_t recvmsg(int fd, struct msghdr *message, int flags)
{
	return TRANSFER(SO_RCVTIMEO, flags, recvmsg, fd, message, flags);
}

/* NOLINTBEGIN(bugprone-reserved-identifier): fortified programs call these. */
ssize_t __read_chk(int fd, void *data, size_t bytes, size_t room);
ssize_t __recv_chk(int fd, void *data, size_t bytes, size_t room, int flags);
ssize_t __recvfrom_chk(int fd, void *data, size_t bytes, size_t room, int flags,
		       __SOCKADDR_ARG from, socklen_t *from_bytes);

INTERPOSE ssize_t __read_chk(int fd, void *data, size_t bytes, size_t room)
{
	return bytes > room ? NEXT(__read_chk)(fd, data, bytes, room) : read(fd, data, bytes);
}

INTERPOSE ssize_t __recv_chk(int fd, void *data, size_t bytes, size_t room, int flags)
{
	return bytes > room ? NEXT(__recv_chk)(fd, data, bytes, room, flags)
			    : recv(fd, data, bytes, flags);
}

INTERPOSE ssize_t __recvfrom_chk(int fd, void *data, size_t bytes, size_t room, int flags,
				 __SOCKADDR_ARG from, socklen_t *from_bytes)
{
	return bytes > room ? NEXT(__recvfrom_chk)(fd, data, bytes, room, flags, from, from_bytes)
			    : recvfrom(fd, data, bytes, flags, from, from_bytes);
}
/* NOLINTEND(bugprone-reserved-identifier) */

INTERPOSE ssize_t write(int fd, const void *data, size_t bytes)
{
	return TRANSFER_ALL(true, SO_SNDTIMEO, 0, write, fd, data, bytes);
}

INTERPOSE ssize_t writev(int fd, const struct iovec *parts, int count)
{
	return TRANSFER(SO_SNDTIMEO, 0, writev, fd, parts, count);
}

INTERPOSE ssize_t send(int fd, const void *data, size_t bytes, int flags)
{
	return TRANSFER_ALL(true, SO_SNDTIMEO, flags, send, fd, data, bytes, flags);
}

INTERPOSE ssize_t sendto(int fd, const void *data, size_t bytes, int flags, __CONST_SOCKADDR_ARG to,
			 socklen_t to_bytes)
{
	return TRANSFER_ALL(true, SO_SNDTIMEO, flags, sendto, fd, data, bytes, flags, to, to_bytes);
}

INTERPOSE ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
	return TRANSFER(SO_SNDTIMEO, flags, sendmsg, fd, message, flags);
}

/* Nagle's algorithm would hold bytes back on the host's clock, while all threads sleep. */
static void send_at_once(int fd)
{
	if (timed_schedule())
		sys_trap(SYS_setsockopt, fd, IPPROTO_TCP, TCP_NODELAY, (long)&(int){ 1 },
			 sizeof(int), 0);
}

INTERPOSE int listen(int fd, int backlog)
{
	send_at_once(fd);
	return NEXT(listen)(fd, backlog);
}

INTERPOSE int accept(int fd, __SOCKADDR_ARG from, socklen_t *from_bytes)
{
	return (int)TRANSFER(SO_RCVTIMEO, 0, accept, fd, from, from_bytes);
}

INTERPOSE int accept4(int fd, __SOCKADDR_ARG from, socklen_t *from_bytes, int flags)
{
	return (int)TRANSFER(SO_RCVTIMEO, 0, accept4, fd, from, from_bytes, flags);
}

static void note_outcome(int error)
{
	if (timed_schedule() && !is_timeout(error) && error != EINTR)
		probe_note_connection(error);
}

INTERPOSE int connect(int fd, __CONST_SOCKADDR_ARG to, socklen_t to_bytes)
{
	send_at_once(fd);

	const int status = (int)TRANSFER(SO_SNDTIMEO, 0, connect, fd, to, to_bytes);

	if (status && errno == EAGAIN && to.__sockaddr__->sa_family != AF_UNIX)
		errno = EINPROGRESS;
	note_outcome(status ? errno : 0);
	return status;
}

INTERPOSE int getsockopt(int fd, int level, int option, void *value, socklen_t *bytes)
{
	const int status = NEXT(getsockopt)(fd, level, option, value, bytes);

	if (!status && level == SOL_SOCKET && option == SO_ERROR && *bytes == sizeof(int))
		note_outcome(*(const int *)value);
	return status;
}

INTERPOSE int setsockopt(int fd, int level, int option, const void *value, socklen_t bytes)
{
	if (level == SOL_SOCKET && (option == SO_RCVTIMEO || option == SO_SNDTIMEO) &&
	    timed_schedule())
		timed_schedule()->has_socket_timeouts = true;
	return NEXT(setsockopt)(fd, level, option, value, bytes);
}
