#include "service/guardian.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/schedule.h"
#include "client/directory.h"
#include "core/abandon.h"
#include "core/event_pipe.h"
#include "core/takeover.h"
#include "datapath/view.h"
#include "net/wire/wire.h"
#include "proto/service/control.h"
#include "providers/adapters.h"
#include "service/programs/requests.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

/* What the guardian does for programs, with the descriptors and the shared memory that the service
 * has left. */
struct aftermath {
	struct view view;
	bool is_flushed;
};

/* The guardian takes the service's place among the exports, in its next generation. */
#define GUARDIAN_EXPORT_ID (ROOT_MAX_EXPORTS + SERVICE_EXPORT_ID)
#define PAUSE_US 20000
#define PATIENCE_NS NS_PER_S

static int fetch(struct view *view, uint32_t id, struct message_fds *fds)
{
	*fds = (struct message_fds){ 1, { view->root->exports[export_index(id)].service_fd } };
	return 0;
}

static void keep_open(int fd UNUSED)
{
}

static void ignore(struct view *view UNUSED, const struct service_request *service_request UNUSED)
{
}

static void wait_for(struct view *view UNUSED, uint32_t slot UNUSED)
{
}

static const struct view_ops guardian_ops = { .fetch = fetch,
					      .close = keep_open,
					      .notify = ignore,
					      .suspect = wait_for,
					      .owns_descriptors = true };

/* Withdraws every export but those of running programs, and returns how many those are. */
static uint32_t review_programs(struct root *root)
{
	uint32_t count = 0;

	for (uint32_t index = SERVICE_EXPORT_ID + 1; index < root->export_end; index++) {
		struct export_entry *entry = &root->exports[index];

		if (entry->id && process_is_running(entry))
			count++;
		else if (entry->id)
			atomic_store(&entry->id, 0);
	}
	return count;
}

static void end_event_pipes(void)
{
	/* The table of descriptors may be full, and opendir needs one. */
	close(STDIN_FILENO);

	DIR *listing = opendir("/proc/self/fd");

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));)
		if (entry->d_name[0] != '.')
			event_pipe_end((int)strtol(entry->d_name, NULL, 10));
	closedir(listing);
}

/* Fails the queue pairs and ends the waits for events. False if there is no fabric's memory. */
static bool aftermath_begin(struct aftermath *aftermath, int memory_fd)
{
	struct view *view = &aftermath->view;

	*aftermath = (struct aftermath){ .view = { .self = GUARDIAN_EXPORT_ID,
						   .steps = &service_steps } };
	if (memory_fd < 0 || view_open(view, memory_fd, &guardian_ops, adapters))
		return false;
	atomic_store(&view->root->is_abandoned, true);
	atomic_store(&view->root->intercepted_calls, 0);
	atomic_store(&view->root->log.listener_end, 0);
	atomic_store(&view->root->exports[SERVICE_EXPORT_ID].id, GUARDIAN_EXPORT_ID);
	takeover_service(view);
	wire_retire_listeners(view);
	aftermath->is_flushed = abandon_queues(view);
	end_event_pipes();
	return true;
}

/* Keeps the fabric's memory and that of its programs. */
static void close_the_rest(const struct view *view)
{
	const struct root *root = view->root;
	int last = view->arena.fd;

	for (uint32_t index = SERVICE_EXPORT_ID + 1; index < root->export_end; index++)
		if (root->exports[index].id)
			last = MAX(last, root->exports[index].service_fd);

	bool *is_kept = calloc((size_t)last + 1, sizeof(*is_kept));

	if (!is_kept)
		_exit(EXIT_FAILURE);
	is_kept[view->arena.fd] = true;
	for (uint32_t index = SERVICE_EXPORT_ID + 1; index < root->export_end; index++)
		if (root->exports[index].id)
			is_kept[root->exports[index].service_fd] = true;
	for (int fd = STDERR_FILENO + 1; fd < last; fd++)
		if (!is_kept[fd])
			close(fd);
	closefrom(last + 1);
	free(is_kept);
}

/* Hangs up on everyone, and flushes what a busy poster has kept back. If it `stays`, it also
 * flushes later receives, until the last program has ended. */
static void aftermath_finish(struct aftermath *aftermath, bool stays)
{
	const uint64_t deadline_ns = clock_now_ns() + PATIENCE_NS;
	struct view *view = &aftermath->view;

	if (!review_programs(view->root) || (!stays && aftermath->is_flushed))
		return;
	close_the_rest(view);
	do {
		usleep(PAUSE_US);
		aftermath->is_flushed = abandon_queues(view);
	} while (review_programs(view->root) &&
		 (stays || (!aftermath->is_flushed && clock_now_ns() < deadline_ns)));
}

#define GUARDIAN_NAME "verbfab-guard"
#define SERVICE_GONE SIGUSR1
#define EARLY_DESCRIPTORS 8192

/* The service writes, and the guardian reads once the service has gone. */
struct testament {
	pid_t service;
	int memory_fd;
	bool is_orderly, stays;
};

/* Whoever kills the service by its name or its process group does not mean us. */
static void stand_apart(void)
{
	setpgid(0, 0);
	prctl(PR_SET_NAME, GUARDIAN_NAME);
	(void)strncpy(program_invocation_name, GUARDIAN_NAME, strlen(program_invocation_name));
}

static void await_end_of(pid_t service)
{
	sigset_t signals;

	sigfillset(&signals);
	sigprocmask(SIG_SETMASK, &signals, NULL);
	prctl(PR_SET_PDEATHSIG, SERVICE_GONE);
	while (getppid() == service)
		sigwaitinfo(&signals, NULL);
}

/* Signals are accepted only once the queues are flushed: a signal for every process of ours may
 * just have come. */
static void accept_signals(void)
{
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
}

static _Noreturn void guard(const struct guardian *guardian)
{
	const struct testament *notes = guardian->notes;
	struct aftermath aftermath;

	stand_apart();
	await_end_of(notes->service);
	if (!notes->is_orderly)
		log_warning("the fabric's service (pid %d) was killed or has crashed, so its "
			    "devices have had a fatal error; start the programs again",
			    notes->service);

	const bool has_programs = aftermath_begin(&aftermath, notes->memory_fd);
	struct schedule_file *schedule = schedule_map(guardian->directory, false);

	if (schedule)
		schedule_end(schedule);
	directory_remove(SERVICE_FD_DIRECTORY, guardian->directory);
	accept_signals();
	if (has_programs)
		aftermath_finish(&aftermath, notes->stays);
	_exit(EXIT_SUCCESS);
}

/* This is a fork, except that the table of descriptors stays shared. libc's clone wants a new
 * stack, which upsets sanitizers. */
static void spawn(struct guardian *guardian)
{
	const pid_t pid = (pid_t)syscall(SYS_clone, CLONE_FILES | SIGCHLD, NULL, NULL, NULL, NULL);

	if (pid == 0)
		guard(guardian);
	guardian->pid = MAX(pid, 0);
}

/* Each time a shared table grows, the kernel makes its caller wait for milliseconds. */
static void grow_descriptor_table(void)
{
	const int last = (int)MIN(sysconf(_SC_OPEN_MAX), EARLY_DESCRIPTORS) - 1;
	const int fd = fcntl(SERVICE_FD_DIRECTORY, F_DUPFD_CLOEXEC, last);

	if (fd >= 0)
		close(fd);
}

void guardian_start(struct guardian *guardian, const char *directory)
{
	struct testament *notes = mmap(NULL, sizeof(*notes), PROT_READ | PROT_WRITE,
				       MAP_SHARED | MAP_ANONYMOUS, -1, 0);

	*guardian = (struct guardian){ .directory = directory };
	if (notes == MAP_FAILED)
		return;
	*notes = (struct testament){ .service = getpid(), .memory_fd = -1, .stays = true };
	guardian->notes = notes;
	grow_descriptor_table();
	spawn(guardian);
}

void guardian_set_memory(struct guardian *guardian, int memory_fd)
{
	if (guardian->notes)
		guardian->notes->memory_fd = memory_fd;
}

void guardian_review(struct guardian *guardian)
{
	int ending;

	if (!guardian->pid || waitpid(guardian->pid, &ending, WNOHANG) <= 0)
		return;
	guardian->pid = 0;
	/* A guardian that failed by itself would only do so again. */
	if (WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL)
		spawn(guardian);
}

void guardian_expect_end(struct guardian *guardian)
{
	if (guardian->notes)
		guardian->notes->is_orderly = true;
}

void guardian_take_over(struct guardian *guardian, bool stays)
{
	guardian->notes->stays = stays;
	kill(guardian->pid, SIGCONT);
	_exit(EXIT_SUCCESS);
}

void guardian_dismiss(struct guardian *guardian)
{
	if (!guardian->pid)
		return;
	kill(guardian->pid, SIGKILL);
	waitpid(guardian->pid, NULL, 0);
	guardian->pid = 0;
}
