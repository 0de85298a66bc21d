#include "preload/rpc.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/sys.h"
#include "preload/fd/descriptors.h"
#include "preload/letterbox.h"
#include "preload/library.h"
#include "preload/side_stack.h"
#include "preload/slow_calls.h"
#include "proto/service/environment.h"

#include <errno.h>
#include <linux/futex.h>
#include <poll.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/un.h>

int shortage_noted(int status)
{
	static atomic_flag of_program = ATOMIC_FLAG_INIT, of_service = ATOMIC_FLAG_INIT;

	if (status == -EMFILE && !atomic_flag_test_and_set(&of_program))
		log_warning("this program has run out of descriptors; %s", shortage_remedy(EMFILE));
	else if (status == -ENFILE && !atomic_flag_test_and_set(&of_service))
		log_warning("the fabric's service has run out of descriptors; end some programs, "
			    "or raise `ulimit -Hn` and start the fabric again");
	return status;
}

/* Warns once in a process. */
static void shortage_of_service_memory(void)
{
	static atomic_flag has_warned = ATOMIC_FLAG_INIT;

	if (!atomic_flag_test_and_set(&has_warned))
		log_warning("the fabric's service has run out of memory; %s and start it again",
			    shortage_remedy(ENOMEM));
}

#define CONNECTIONS 4
#define ALL_CONNECTIONS ((1U << CONNECTIONS) - 1)
/* The last one is kept for queries, so that slow commands never hold up a post. */
#define COMMAND_CONNECTIONS (ALL_CONNECTIONS >> 1)
/* A wait looks again this often: its descriptor may have moved, or the thread that was woken for a
 * free connection may have been stopped. */
#define SLICES_PER_S 25
#define SLICE_NS (NS_PER_S / SLICES_PER_S)

/* A call has a connection to itself. */
static int connections[CONNECTIONS] = { [0 ... CONNECTIONS - 1] = -1 };
static struct letterbox_user letterbox_users[CONNECTIONS];
static _Atomic uint32_t in_use; /* a bit for each */
static _Atomic uint32_t waiters;
static int door = -1;
static int maps = -1; /* see own_proc_maps */
static _Atomic uint32_t fabric_identity;

void rpc_bind(uint32_t identity)
{
	fabric_identity = identity;
}

static RARE int time_out(enum command_class class)
{
	log_warning("a command got no answer in %d s; the fabric's service is stopped, or waits "
		    "for a stopped program",
		    (int)class);
	return -ETIMEDOUT;
}

/* Signals do not end the kernel's commands, so neither do they end this. Their handlers run under
 * `mask` once the first slice is over. */
static int await(int *home, short events, enum command_class class, const uint64_t *mask)
{
	for (uint32_t slice = 0; slice < class * SLICES_PER_S; slice++) {
		struct timespec left = { .tv_nsec = SLICE_NS };
		struct pollfd wanted = { .events = events };
		long ready;

		/* The system call leaves in `left` what remains. */
		do {
			wanted.fd = __atomic_load_n(home, __ATOMIC_RELAXED);
			ready = sys_wait(SYS_ppoll, &wanted, 1, &left, slice ? mask : NULL,
					 sizeof(*mask));
		} while (ready < 0 && errno == EINTR);
		if (ready || wanted.fd < 0)
			return ready > 0 ? 0 : -EIO;
	}
	return time_out(class);
}

/* Through the descriptor, the directory's path may be of any length. */
static void name_socket(char *path, int directory)
{
	char *end = stpcpy(path, "/proc/thread-self/fd/");
	int scale = 1;

	while (directory / scale >= 10)
		scale *= 10;
	for (; scale; scale /= 10)
		*end++ = (char)('0' + directory / scale % 10);
	(void)stpcpy(end, "/" PROGRAM_SOCKET);
}

static __attribute__((noinline)) int connect_within(int fd, int directory)
{
	static const struct timeval limit = { .tv_sec = COMMAND_QUERY };
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	long status;

	name_socket(address.sun_path, directory);
	syscall(SYS_setsockopt, fd, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof(limit));
	do
		status = syscall(SYS_connect, fd, &address, sizeof(address));
	while (status && errno == EINTR);
	if (status)
		return errno == EAGAIN ? -ETIMEDOUT : -errno;
	/* The service gets our memory, and another user may have taken an ended fabric's path. */
	return MIN(message_own_peer(fd), 0);
}

/* Each of these two returns a connection, or -errno. */
static int dial_by_path(void)
{
	const int directory =
		sys_open(settings_get()->fabric_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (directory < 0)
		return -errno;

	const int fd = (int)syscall(SYS_socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	const int status = fd < 0 ? -errno : connect_within(fd, directory);

	sys_close(directory);
	if (status && fd >= 0)
		sys_close(fd);
	return status ?: fd;
}

static int dial_by_door(void)
{
	static const struct iovec knock = { "", 1 };
	const int way = hidden_fd(&door);
	int ends[2], status;

	if (way < 0)
		return -ENOENT;
	if (syscall(SYS_socketpair, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends))
		return -errno;
	do
		status = message_send(way, &knock, 1, &(struct message_fds){ 1, { ends[1] } });
	while (status == -EAGAIN && !(status = await(&door, POLLOUT, COMMAND_QUERY, NULL)));
	sys_close(ends[1]);
	if (status)
		sys_close(ends[0]);
	return status ?: ends[0];
}

int rpc_dial(int *connection)
{
	hidden_enter();

	int fd = dial_by_door();

	if (fd < 0 && fd != -ETIMEDOUT)
		fd = dial_by_path();
	if (fd >= 0 && fd_hide(fd, connection) < 0)
		fd = -EMFILE;
	hidden_leave();
	return MIN(fd, 0);
}

/* A post may make a call, so what is deep in one is done on a side stack. The wait is not, since
 * signal handlers run in it. */
struct step {
	int *connection;
	struct letterbox_user *user;
	struct rpc *rpc;
	int result;
	bool is_unreachable;
};

/* -EBADF if there is no such connection. */
static int send_request(const struct step *step)
{
	hidden_enter();

	struct rpc *rpc = step->rpc;
	const int fd = hidden_fd(step->connection);
	const struct iovec parts[] = { { &rpc->request, sizeof(rpc->request) },
				       rpc->payload,
				       rpc->extra };
	int status = fd < 0 ? -EBADF : 0;

	rpc->request.fabric = fabric_identity;
	rpc->request.spins_on = 0;
	if (!status && rpc->request.kind != REQUEST_SERVICE)
		letterbox_begin_call(step->user, &rpc->request);
	QUIET_BEGIN();
	if (!status && (rpc->fds.count || !letterbox_send(step->user, parts, ARRAY_SIZE(parts))))
		status = message_send(fd, parts, ARRAY_SIZE(parts), &rpc->fds);
	QUIET_END();
	hidden_leave();
	return status;
}

/* One that cannot be hidden is missing, as when the kernel had no room for it. */
static void hide_received(struct rpc *rpc)
{
	const uint32_t count = rpc->fds.count;

	rpc->fds.count = 0;
	for (uint32_t i = 0; i < count; i++) {
		const int fd = fd_hide(rpc->fds.fd[i], rpc->home);

		if (fd >= 0)
			rpc->fds.fd[rpc->fds.count++] = fd;
	}
}

static ssize_t receive_reply(int *connection, struct rpc *rpc)
{
	const struct iovec parts[] = { { &rpc->reply, sizeof(rpc->reply) }, rpc->reply_payload };

	hidden_enter();

	const int fd = hidden_fd(connection);
	ssize_t bytes = message_receive(fd, parts, ARRAY_SIZE(parts), &rpc->fds);

	/* A service that has hung up may have left the reason. */
	if (bytes == -ECONNRESET)
		bytes = message_receive(fd, parts, ARRAY_SIZE(parts), &rpc->fds);
	if (rpc->hides)
		hide_received(rpc);
	hidden_leave();
	return bytes;
}

static void send_step(void *argument)
{
	struct step *step = argument;

	step->result = send_request(step);
	if (step->result != -EBADF)
		return;
	*step->user = (struct letterbox_user){ 0 };
	step->result = rpc_dial(step->connection);
	step->is_unreachable = step->result;
	if (!step->is_unreachable)
		step->result = send_request(step);
}

static void receive_step(void *argument)
{
	struct step *step = argument;

	step->result = (int)receive_reply(step->connection, step->rpc);
}

/* Gives -EAGAIN if the reply is yet to come, and then it comes by the socket. */
static void receive_early_step(void *argument)
{
	struct step *step = argument;
	struct rpc *rpc = step->rpc;
	const struct iovec parts[] = { { &rpc->reply, sizeof(rpc->reply) }, rpc->reply_payload };
	const bool has_come = rpc->request.spins_on && letterbox_spin(step->user, step->connection);
	const struct letterbox *letterbox = letterbox_end_call(step->user);

	rpc->fds.count = 0;
	if (letterbox)
		step->result = (int)letterbox_take(letterbox, parts, ARRAY_SIZE(parts));
	else
		step->result = has_come ? (int)receive_reply(step->connection, rpc) : -EAGAIN;
}

/* For a call that has got no reply. */
static int give_up(struct rpc *rpc, int status)
{
	rpc->fds.count = 0;
	rpc->reply_payload.iov_len = 0;
	return status;
}

/* `step` has send_request's result. Returns 0 once the request has a reply, whatever it says.
 * `mask` is NULL unless signals are deferred. */
static int finish(struct step *step, const uint64_t *mask)
{
	struct rpc *rpc = step->rpc;
	const int sent = step->result;

	if (sent == -EFAULT || sent == -ENOMEM)
		return give_up(rpc, sent);
	if (sent && sent != -EPIPE && sent != -ECONNRESET)
		return give_up(rpc, sent == -ETOOMANYREFS ? -EMFILE : -EIO);
	if (rpc->request.kind == REQUEST_SERVICE)
		return sent;
	step->result = -EAGAIN;
	if (step->user->awaited)
		side_stack_call_deferred(receive_early_step, step);
	while (step->result == -EAGAIN) {
		const int status = await(step->connection, POLLIN, rpc->class, mask);

		if (status)
			return give_up(rpc, status);
		if (mask)
			side_stack_call_deferred(receive_step, step);
		else
			receive_step(step);
	}
	if (step->result < (int)sizeof(rpc->reply))
		return give_up(rpc, -EIO);
	rpc->reply_payload.iov_len = (size_t)step->result - sizeof(rpc->reply);
	step->user->ticket = rpc->reply.letterbox;
	step->user->served_on = rpc->reply.served_on;
	if (rpc->reply.lacks_memory)
		shortage_of_service_memory();
	return rpc->reply.hangs_up ? rpc->reply.status : 0;
}

int rpc_exchange(int *connection, struct rpc *rpc)
{
	struct step step = { connection, &(struct letterbox_user){ 0 }, .rpc = rpc };

	step.result = send_request(&step);
	return finish(&step, NULL) ?: rpc->reply.status;
}

int rpc_fetch_door(int *connection)
{
	struct rpc rpc = { .request = { .kind = REQUEST_DOOR },
			   .class = COMMAND_QUERY,
			   .hides = true,
			   .home = &door };

	hidden_enter();

	const bool has_door = hidden_fd(&door) >= 0;

	hidden_leave();
	return has_door ? 0 : rpc_exchange(connection, &rpc) ?: rpc.fds.count ? 0 : -EMFILE;
}

/* A forked child must not use its parent's connections, or its parent's `maps`. */
static void forget_connections(void)
{
	for (size_t i = 0; i < CONNECTIONS; i++)
		hidden_close(&connections[i]);
	in_use = waiters = 0;
	hidden_close(&maps);
}

WATCHES_FORKS(FORK_CONNECTIONS) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_connections);
}

/* False after a slice in which none was returned. */
static bool await_connection(uint32_t used, uint32_t usable, uint64_t mask)
{
	const struct timespec end = timespec_from_ns(clock_now_ns() + SLICE_NS);

	signals_restore(mask);
	waiters++;

	const bool is_late =
		sys_wait(SYS_futex, &in_use, FUTEX_WAIT_BITSET_PRIVATE, used, &end, NULL, usable) &&
		errno == ETIMEDOUT;

	waiters--;
	signals_defer();
	return !is_late;
}

/* Returns the index of one of `usable`, or -errno. Handlers run under `mask` while it waits. */
static int take_connection(uint32_t usable, enum command_class class, uint64_t mask)
{
	for (uint32_t slice = 0; slice < class * SLICES_PER_S;) {
		uint32_t used = in_use;
		const int index = __builtin_ffs((int)(usable & ~used)) - 1;

		if (index < 0)
			slice += !await_connection(used, usable, mask);
		else if (atomic_compare_exchange_weak(&in_use, &used, used | 1U << index))
			return index;
	}
	return time_out(class);
}

static void return_connection(int index)
{
	atomic_fetch_and(&in_use, ~(1U << index));
	if (waiters)
		syscall(SYS_futex, &in_use, FUTEX_WAKE_BITSET_PRIVATE, 1, NULL, NULL, 1U << index);
}

static int call_on(int index, struct rpc *rpc, const uint64_t *mask)
{
	struct step step = { &connections[index], &letterbox_users[index], .rpc = rpc };

	side_stack_call_deferred(send_step, &step);

	const int sent = step.result;

	if (step.is_unreachable)
		return give_up(rpc, sent == -ENOENT || sent == -ECONNREFUSED || sent == -EACCES
					    ? -EIO
					    : sent);

	const int status = finish(&step, mask);

	/* Closing also calls off a command that timed out, and drops its late reply. */
	if (status)
		hidden_close(step.connection);
	return status ?: rpc->reply.status;
}

/* Signals wait while we have a connection, so that no handler can park a thread that holds one. */
int rpc_call(struct rpc *rpc)
{
	const uint64_t mask = signals_defer();
	const int index =
		take_connection(rpc->class == COMMAND_QUERY ? ALL_CONNECTIONS : COMMAND_CONNECTIONS,
				rpc->class, mask);
	const int status = index < 0 ? give_up(rpc, index) : call_on(index, rpc, &mask);

	if (index >= 0)
		return_connection(index);
	signals_restore(mask);
	return shortage_noted(status);
}

int rpc_call_under_rules(struct rpc *rpc)
{
	const struct iovec room = rpc->reply_payload;
	const int status = rpc_call(rpc);

	if (likely(!rpc->reply.delay_ns))
		return status;
	delay_call(rpc->reply.delay_ns);
	if (status)
		return status;
	rpc->request.was_delayed = true;
	rpc->reply_payload = room;
	return rpc_call(rpc);
}

static int open_within(int proc, const char *path, int flags)
{
	int fd = (int)sys_direct(SYS_openat, proc, path, flags | O_CLOEXEC);

	/* The files of a process that has turned core dumps off, or changed its user, are root's.
	 */
	if (fd < 0 && errno == EACCES && prctl(PR_GET_DUMPABLE) != 1 &&
	    !prctl(PR_SET_DUMPABLE, 1)) {
		fd = (int)sys_direct(SYS_openat, proc, path, flags | O_CLOEXEC);
		prctl(PR_SET_DUMPABLE, 0);
	}
	sys_close(proc);
	return fd;
}

int own_proc_open(const char *path, int flags)
{
	struct rpc rpc = { .request = { .kind = REQUEST_PROC }, .class = COMMAND_QUERY };
	const int proc = sys_open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	const int fd = proc < 0 ? proc : open_within(proc, path, flags);

	if (fd >= 0 || errno != ENOENT)
		return fd;

	const int status = rpc_call(&rpc);

	if (rpc.fds.count)
		return open_within(rpc.fds.fd[0], path, flags);
	errno = status ? -status : EMFILE;
	return -1;
}

int own_proc_maps(void)
{
	const int fd = hidden_fd(&maps);

	return fd >= 0 ? fd : fd_hide(own_proc_open("self/maps", O_RDONLY), &maps);
}
