#include "preload/attachment.h"

#include "base/error.h"
#include "base/sys.h"
#include "preload/fd/descriptors.h"
#include "preload/letterbox.h"
#include "preload/library.h"
#include "preload/memory/pins.h"
#include "preload/rpc.h"
#include "preload/side_stack.h"
#include "preload/timed.h"
#include "preload/unwind.h"
#include "proto/service/environment.h"
#include "providers/adapters.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

/* Guard pages go at random into a range that the kernel and the sanitizers leave empty. */
#define GUARD_RANGE_START (UINT64_C(0x7e8) << 36)
#define GUARD_RANGE_BYTES (UINT64_C(1) << 40)

struct attachment attachment;

static pthread_mutex_t attach_mutex = PTHREAD_MUTEX_INITIALIZER;
static int lifeline = -1; /* the connection that lasts as long as the process */

static int fetch(struct view *view UNUSED, uint32_t id, struct message_fds *fds)
{
	struct rpc rpc = { .request = { .kind = REQUEST_FETCH, .target = id },
			   .class = COMMAND_QUERY,
			   .hides = true };
	const int status = rpc_call(&rpc);

	if (!status && rpc.fds.count == rpc.reply.value) {
		*fds = rpc.fds;
		return 0;
	}
	while (rpc.fds.count)
		fd_close_hidden(rpc.fds.fd[--rpc.fds.count]);
	return status ?: -EMFILE;
}

/* Any connection will do once a raw call has closed the lifeline. */
static RARE int send_service_request_otherwise(const struct service_request *service_request)
{
	struct rpc rpc = { .request = { .kind = REQUEST_SERVICE },
			   .class = COMMAND_QUERY,
			   .payload = { (void *)service_request, sizeof(*service_request) } };

	return rpc_call(&rpc);
}

static __attribute__((noinline)) int send_on_lifeline(const struct service_request *service_request)
{
	static const struct request request = { .kind = REQUEST_SERVICE };
	const struct iovec parts[] = { { (void *)&request, sizeof(request) },
				       { (void *)service_request, sizeof(*service_request) } };

	hidden_enter();

	const int status = message_send(hidden_fd(&lifeline), parts, ARRAY_SIZE(parts), NULL);

	hidden_leave();
	return status;
}

static int send_service_request(const struct service_request *service_request)
{
	const int status = send_on_lifeline(service_request);

	return likely(status != -EBADF) ? status : send_service_request_otherwise(service_request);
}

static void notify(struct view *view, const struct service_request *service_request)
{
	const int status = send_service_request(service_request);

	if (!status)
		return;
	/* The guardian was killed with the service, so nothing will be flushed: let posts fail. */
	if ((status == -EPIPE || status == -ECONNRESET) && !view->root->is_abandoned)
		atomic_store(&view->root->intercepted_calls,
			     VERB_BIT(VERB_post_send) | VERB_BIT(VERB_req_notify_cq));
	/* Either this second one gets through, or the service has yet to read an earlier one. */
	atomic_store(&view->root->requests_lost, true);
	send_service_request(service_request);
}

struct probe {
	int fd;
	bool is_intact;
};

static void probe_descriptor(void *argument)
{
	struct probe *probe = argument;

	probe->is_intact = fd_is_hidden(probe->fd);
}

/* A post asks this where its stack is deepest, but only once in a tick. */
static bool is_intact(int fd)
{
	struct probe probe = { .fd = fd };

	side_stack_call(probe_descriptor, &probe);
	return probe.is_intact;
}

static uint64_t now_ns(const struct view *view UNUSED)
{
	const struct timed_calls *timed = timed_calls();

	return timed ? timed->monotonic_ns() : clock_now_ns();
}

static const struct view_ops program_ops = { .fetch = fetch,
					     .now_ns = now_ns,
					     .close = fd_close_hidden,
					     .is_intact = is_intact,
					     .call_deeply = side_stack_call,
					     .notify = notify,
					     .capture_stack = unwind_capture,
					     .stderr_patience_ms = 1000 };

static void before_fork(void)
{
	pthread_mutex_lock(&attach_mutex);
	pthread_mutex_lock(&attachment.view.peer_cache.mutex);
}

static void after_fork(void)
{
	pthread_mutex_unlock(&attachment.view.peer_cache.mutex);
	pthread_mutex_unlock(&attach_mutex);
}

/* The child keeps its parent's devices, as it does under the kernel, but not its identity. */
static void after_fork_in_child(void)
{
	attachment.attached = false;
	attachment.listener = NULL;
	if (attachment.pid)
		attachment.pid = getpid();
	hidden_close(&lifeline);
	peer_cache_reset(&attachment.view);
	after_fork();
}

WATCHES_FORKS(FORK_ATTACHMENT) static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork, after_fork_in_child);
}

static struct rpc hello(void)
{
	return (struct rpc){ .request = { .kind = REQUEST_HELLO,
					  .target = settings_get()->node_index,
					  .argument = PROTOCOL_VERSION },
			     .class = COMMAND_QUERY,
			     .hides = true,
			     .home = &attachment.view.arena.fd };
}

/* The service sends it again if a raw call has closed it. */
static void hold_arena_fd(void)
{
	hidden_enter();
	if (hidden_fd(&attachment.view.arena.fd) >= 0)
		return;

	struct rpc rpc = hello();

	rpc_call(&rpc);
}

static int map_fabric(void)
{
	struct arena *arena = &attachment.view.arena;
	struct rpc rpc = hello();

	arena->fd = -1;

	int status = rpc_exchange(&lifeline, &rpc);

	if (status || !rpc.fds.count)
		return status ?: -EMFILE;
	status = view_open(&attachment.view, arena->fd, &program_ops, adapters);
	if (status) {
		hidden_close(&arena->fd);
		return status;
	}
	arena->hold_fd = hold_arena_fd;
	arena->release_fd = hidden_leave;
	rpc_bind((uint32_t)rpc.reply.argument);
	letterboxes_bind(attachment.view.root->letterboxes);
	attachment.shares_memory = rpc.reply.value & SHARES_REGIONS;
	attachment.shares_rings = rpc.reply.value & SHARES_RINGS && !settings_get()->hooks_are_off;
	attachment.pid = getpid();
	return 0;
}

/* See copy_by_vm_call. Where the hint cannot be followed, the kernel's own choice has to do. */
static void *map_guard_page(size_t bytes)
{
	uint64_t random = 0;

	syscall(SYS_getrandom, &random, sizeof(random), GRND_NONBLOCK);

	void *page = sys_mmap(
		(void *)(GUARD_RANGE_START + align_down(random % GUARD_RANGE_BYTES, bytes)), bytes,
		PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (page != MAP_FAILED)
		sys_madvise(page, bytes, MADV_DONTFORK);
	return page;
}

static int introduce(void)
{
	const size_t page_bytes = (size_t)getpagesize();
	const int page_file =
		attachment.shares_memory || attachment.shares_rings ? share_start() : -ENOENT;

	/* Rings work without a page file. */
	if (page_file < 0 && attachment.shares_memory)
		return page_file;

	const int memory = own_proc_open("thread-self/mem", O_RDWR);

	if (memory < 0)
		return -errno;

	void *guard = map_guard_page(page_bytes);
	struct rpc rpc = {
		.request = { .kind = REQUEST_ATTACH,
			     .target = settings_get()->node_index,
			     .argument = (uintptr_t)guard },
		.class = COMMAND_QUERY,
		.payload = { (void *)&settings_get()->chaos_seed,
			     settings_get()->chaos ? sizeof(uint64_t) : 0 },
		.fds = { 1U + (page_file >= 0),
			 { [EXPORT_MEMORY] = memory, [EXPORT_PAGE_FILE] = page_file } },
	};
	const int status = guard == MAP_FAILED ? -ENOMEM : rpc_exchange(&lifeline, &rpc);

	sys_close(memory);
	if (status && guard != MAP_FAILED)
		sys_munmap(guard, page_bytes);
	attachment.view.self = rpc.reply.value;
	return status;
}

static void warn_of_failure(int status)
{
	errno = -status;
	if (status == -ENOENT || status == -ECONNREFUSED || status == -EIO)
		log_warning("the fabric has ended; start the program with `verbfab run` again, "
			    "after `verbfab up` if it goes into the background");
	else if (status == -EPROTO)
		log_warning(
			"the fabric was started by another version; end it with `verbfab down`");
	else if (status == -ENOMEM)
		log_warning("out of memory to join the fabric; it reserves 4 GiB of addresses, so "
			    "raise `ulimit -v`, or free some memory");
	else if (status == -EMFILE || status == -ENFILE)
		shortage_noted(status);
	else if (status == -EFBIG)
		log_warning("--share-memory needs a large sparse file; set `ulimit -f unlimited`");
	else
		log_warning(
			"cannot join the fabric: %m; it needs a writable /proc/self/mem and the "
			"user who started it; `verbfab doctor` checks this machine");
}

static int open_reporter(const char *tally)
{
	char *path;

	if (asprintf(&path, "%s" REPORTER_SUFFIX, tally) < 0)
		return -1;

	const int fd = sys_open(path, O_PATH | O_CLOEXEC);

	free(path);
	return fd;
}

/* Lends the service the descriptors of enum listener_fd. */
static void ask_for_explanations(const char *check)
{
	const bool stderr_was_open = sys_fcntl(STDERR_FILENO, F_GETFD, 0) >= 0;
	const int tally = check[0] == '/' ? sys_open(check, O_RDWR | O_APPEND | O_CLOEXEC) : -1;
	const int reporter = tally >= 0 ? open_reporter(check) : -1;
	/* With stderr closed, findings must still count. */
	const int nowhere = stderr_was_open ? -1 : sys_open("/dev/null", O_WRONLY | O_CLOEXEC);
	const int opened[] = { tally, reporter, nowhere };
	const uint32_t count = 1U + (tally >= 0) + (reporter >= 0);
	struct rpc rpc = { .request = { .kind = REQUEST_LISTEN, .argument = count },
			   .class = COMMAND_QUERY,
			   .fds = { count,
				    { nowhere < 0 ? STDERR_FILENO : nowhere, tally, reporter } } };

	if (shortage_noted(rpc_exchange(&lifeline, &rpc)))
		log_warning("--check cannot reach this process; read `verbfab log` instead");
	attachment.listener = announce_listener(
		&attachment.view,
		attachment.view.root->exports[export_index(attachment.view.self)].pid);
	for (size_t i = 0; i < ARRAY_SIZE(opened); i++)
		if (opened[i] >= 0)
			sys_close(opened[i]);
}

static int attach_locked(void)
{
	int status = rpc_dial(&lifeline);

	if (!status && !attachment.view.root)
		status = map_fabric();
	if (!status)
		status = rpc_fetch_door(&lifeline) ?: introduce();
	if (status) {
		hidden_close(&lifeline);
		warn_of_failure(status);
		return status;
	}
	if (settings_get()->check)
		ask_for_explanations(settings_get()->check);
	pins_start();
	atomic_store(&attachment.attached, true);
	return 0;
}

int attach_slowly(void)
{
	if (settings_get()->check)
		unwind_start();
	pthread_mutex_lock(&attach_mutex);
	hidden_enter();

	const int status = attachment.attached ? 0 : attach_locked();

	hidden_leave();
	pthread_mutex_unlock(&attach_mutex);
	return status;
}

/* Only a program that exits by itself answers for the resources that it leaves. */
static __attribute__((destructor)) void note_exit(void)
{
	if (attachment.attached && getpid() == attachment.pid)
		attachment.view.root->exports[export_index(attachment.view.self)].has_exited = true;
}
