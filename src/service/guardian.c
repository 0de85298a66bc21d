#include "service/guardian.h"

#include "base/error.h"
#include "proto/service/control.h"
#include "service/aftermath.h"
#include "service/directory.h"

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

/* Only once the queues are flushed: a signal for every process of ours may just have come. */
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

	directory_remove(SERVICE_FD_DIRECTORY, guardian->directory);
	accept_signals();
	if (has_programs)
		aftermath_finish(&aftermath, notes->stays);
	_exit(EXIT_SUCCESS);
}

/* A fork, but for the shared table. libc's clone wants a new stack, which upsets sanitizers. */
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
	/* One that failed by itself would only do so again. */
	if (WIFSIGNALED(ending) && WTERMSIG(ending) == SIGKILL)
		spawn(guardian);
}

void guardian_take_over(struct guardian *guardian, bool stays)
{
	guardian->notes->is_orderly = true;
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
