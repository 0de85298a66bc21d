/* raw/supervisor.c: answers a filter for as long as any process is behind it. It waits for no
 * service and no worker, so a call that is not ours always goes on at once. */
#include "base/message.h"
#include "preload/library.h"
#include "preload/raw_filter.h"
#include "proto/service/environment.h"
#include "raw/raw.h"

#include <poll.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/utsname.h>
#include <sys/wait.h>

/* Linux 6.6 can switch between a caller and us without the scheduler. */
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP 1UL
#endif

struct worker {
	struct worker *next;
	pid_t pid, served;
	int queue[2]; /* our end, and the worker's */
};

struct supervisor {
	int listener;
	struct worker *workers;
	bool has_warned;
};

/* A nested run has given the process another node. One without the variables stays on ours. */
static char *const *environment_of(const struct caller *caller, char *found[3])
{
	static const char *const names[] = { ENV_FABRIC_DIR "=", ENV_NODE_INDEX "=" };
	FILE *stream = fdopen(caller_open(caller, "environ", O_RDONLY), "r");
	char *entry = NULL;
	size_t size = 0;

	while (stream && getdelim(&entry, &size, '\0', stream) > 0)
		for (size_t i = 0; i < ARRAY_SIZE(names); i++)
			if (!found[i] && has_prefix(entry, names[i]))
				found[i] = strdup(entry);
	free(entry);
	return found[0] ? found : environ;
}

static _Noreturn void become_worker(const struct worker *worker, const struct caller *caller)
{
	const int process = (int)syscall(SYS_pidfd_open, worker->served, 0);
	/* An idle eventfd stands in for a pidfd that is refused. */
	const int fds[] = { [WORKER_QUEUE] = worker->queue[1],
			    [WORKER_LISTENER] = caller->listener,
			    [WORKER_PROCESS] = process < 0 ? eventfd(0, 0) : process };

	prctl(PR_SET_PDEATHSIG, SIGKILL);
	raw_helper_become("/proc/self/exe", RAW_MODE_WORK, fds,
			  environment_of(caller, (char *[3]){ 0 }));
}

/* The kernel makes the calls that the worker has left. */
static void worker_destroy(struct worker *worker, int listener)
{
	struct caller caller = { .listener = listener, .memory = -1 };

	while (recv(worker->queue[1], &caller.call, sizeof(caller.call), MSG_DONTWAIT) > 0)
		caller_respond(&caller, CALL_CONTINUE);
	close(worker->queue[0]);
	close(worker->queue[1]);
	free(worker);
}

static struct worker *worker_start(struct supervisor *supervisor, const struct caller *caller,
				   pid_t served)
{
	struct worker *worker = malloc(sizeof(*worker));

	if (!worker || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, worker->queue)) {
		free(worker);
		return NULL;
	}
	/* Each of the process's threads may be waiting. */
	setsockopt(worker->queue[0], SOL_SOCKET, SO_SNDBUF, &(int){ INT_MAX }, sizeof(int));
	worker->served = served;
	worker->pid = fork();
	if (worker->pid == 0)
		become_worker(worker, caller);
	if (worker->pid < 0) {
		worker_destroy(worker, supervisor->listener);
		return NULL;
	}
	worker->next = supervisor->workers;
	supervisor->workers = worker;
	return worker;
}

static void reap_workers(struct supervisor *supervisor, int options)
{
	for (struct worker **link = &supervisor->workers, *worker; (worker = *link);) {
		if (waitpid(worker->pid, NULL, options) == 0) {
			link = &worker->next;
			continue;
		}
		*link = worker->next;
		worker_destroy(worker, supervisor->listener);
	}
}

static bool pass_to_worker(struct supervisor *supervisor, struct caller *caller, bool may_start)
{
	const pid_t served = caller_process(caller);
	struct worker *worker = supervisor->workers;

	while (worker && worker->served != served)
		worker = worker->next;
	if (!worker && served && may_start)
		worker = worker_start(supervisor, caller, served);
	return worker && send(worker->queue[0], &caller->call, sizeof(caller->call),
			      MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

/* Yama lets us open the stderr of a process whose memory it denies us. */
static void warn_of_unreachable(struct supervisor *supervisor, const struct caller *caller)
{
	if (supervisor->has_warned)
		return;

	const int fd = caller_open(caller, "fd/2", O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY);

	if (fd < 0)
		return;
	dprintf(fd,
		"verbfab: warning: process %d makes raw system calls, and will not see verbfab's "
		"devices: its memory may not be read; give it a `verbfab run` of its own, or set "
		"kernel.yama.ptrace_scope to 0\n",
		caller_process(caller));
	close(fd);
	supervisor->has_warned = true;
}

static bool may_be_ours(struct supervisor *supervisor, struct caller *caller,
			const struct raw_call *call)
{
	struct raw_request request = { .caller = caller, .call = call };

	if (call->when != CATCH_PATH && call->when != CATCH_PATH_AT)
		return true;
	if (!caller_is_reachable(caller)) {
		if (errno == EACCES)
			warn_of_unreachable(supervisor, caller);
		return false;
	}
	return path_fetch(&request) && path_may_be_ours(&request);
}

static void take_call(struct supervisor *supervisor)
{
	struct caller caller = { .listener = supervisor->listener, .memory = -1 };

	if (ioctl(supervisor->listener, SECCOMP_IOCTL_NOTIF_RECV, &caller.call))
		return;

	const struct raw_call *call = raw_call_find(caller.call.data.nr);

	if (!call) /* It is RAW_PROBE. */
		caller_respond(&caller, getpid());
	else if (may_be_ours(supervisor, &caller, call) &&
		 pass_to_worker(supervisor, &caller, call->when != CATCH_SERVED))
		caller_release(&caller);
	else
		caller_respond(&caller, CALL_CONTINUE);
}

/* Linux 5.9 can give a caller a descriptor, and tell when a filter's last process has gone. */
static bool kernel_is_new_enough(void)
{
	struct utsname system;

	return uname(&system) == 0 && strverscmp(system.release, "5.9") >= 0;
}

static int fetch_listener(void)
{
	struct raw_offer offer = { .pid = getpid() };
	struct message_fds fds = { 0 };
	char byte;

	if (kernel_is_new_enough())
		raw_call_build_filter(&offer);
	if (message_send(STDIN_FILENO, &(struct iovec){ &offer, sizeof(offer) }, 1, NULL))
		return -1;
	TEMP_FAILURE_RETRY(poll(&(struct pollfd){ STDIN_FILENO, POLLIN, 0 }, 1, -1));
	message_receive(STDIN_FILENO, &(struct iovec){ &byte, 1 }, 1, &fds);
	return fds.count ? fds.fd[0] : -1;
}

/* Every signal is blocked already. An inherited SIG_IGN would hide the end of a worker. */
static int watch_children(void)
{
	sigset_t signals;

	(void)signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGCHLD);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

int supervisor_run(void)
{
	const int children = watch_children();
	struct supervisor supervisor = { .listener = children < 0 ? -1 : fetch_listener() };
	struct pollfd watched[] = { { supervisor.listener, POLLIN, 0 }, { children, POLLIN, 0 } };
	struct signalfd_siginfo ended;

	if (supervisor.listener < 0)
		return EXIT_FAILURE;
	ioctl(supervisor.listener, SECCOMP_IOCTL_NOTIF_SET_FLAGS,
	      SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP);
	while (!(watched[0].revents & POLLHUP)) {
		if (poll(watched, ARRAY_SIZE(watched), -1) <= 0)
			continue;
		if (watched[1].revents && read(children, &ended, sizeof(ended)) > 0)
			reap_workers(&supervisor, WNOHANG);
		if (watched[0].revents & POLLIN)
			take_call(&supervisor);
	}
	for (const struct worker *worker = supervisor.workers; worker; worker = worker->next)
		kill(worker->pid, SIGKILL);
	reap_workers(&supervisor, 0);
	return EXIT_SUCCESS;
}
