#include "cli/program/trial.h"

#include "base/clock.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static _Noreturn void become_trial(const struct trial *trial, const sigset_t *mask)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	/* A script's `kill 0` must not reach us. */
	setsid();
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0 });
	sigprocmask(SIG_SETMASK, mask, NULL);
	dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
	dup2(trial->output, STDOUT_FILENO);
	dup2(trial->output, STDERR_FILENO);
	execv("/proc/self/exe", trial->words);
	_exit(EXIT_FAILURE);
}

/* As their reaper we inherit the children of each that ends. Returns whether there were any. */
static bool end_children(pid_t spared)
{
	FILE *list = fopen("/proc/thread-self/children", "re");
	bool found = false;
	char word[16];

	while (list && fscanf(list, "%15s", word) == 1) {
		const pid_t child = (pid_t)strtol(word, NULL, 10);

		if (child != spared && child > 0 && kill(child, SIGKILL) == 0)
			found |= waitpid(child, NULL, 0) > 0;
	}
	if (list)
		(void)fclose(list);
	return found;
}

static int await(struct trial *trial, pid_t child, const sigset_t *signals, struct error *err)
{
	const uint64_t start_ns = clock_now_ns();

	while (waitpid(child, &trial->ending, WNOHANG) == 0) {
		const uint64_t spent_ns = clock_now_ns() - start_ns;

		trial->hung = spent_ns >= trial->timeout_ns;
		if (trial->hung)
			break;

		const uint64_t wait_ns = MIN(trial->timeout_ns - spent_ns, NS_PER_S - 1);
		const int number =
			sigtimedwait(signals, NULL, &(struct timespec){ 0, (long)wait_ns });

		if (number > 0 && number != SIGCHLD)
			return fail(err, EINTR, "interrupted by SIG%s", sigabbrev_np(number));
	}
	return 0;
}

/* Blocking such a signal would let it through, as under nohup. */
static bool is_ignored(int number)
{
	struct sigaction action;

	return sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

int trial_run(struct trial *trial, struct error *err)
{
	static const int heard[] = { SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT };
	sigset_t signals, mask;

	sigemptyset(&signals);
	(void)signal(SIGCHLD, SIG_DFL);
	for (size_t i = 0; i < ARRAY_SIZE(heard); i++)
		if (!is_ignored(heard[i]))
			sigaddset(&signals, heard[i]);
	sigprocmask(SIG_BLOCK, &signals, &mask);
	prctl(PR_SET_CHILD_SUBREAPER, 1);

	const pid_t child = fork();

	if (child == 0)
		become_trial(trial, &mask);

	const int status = child < 0 ? fail(err, errno, "cannot start a run: %s", strerror(errno))
				     : await(trial, child, &signals, err);

	if (child > 0)
		kill(-child, SIGKILL);
	while (end_children(trial->spared))
		;
	sigprocmask(SIG_SETMASK, &mask, NULL);
	return status;
}
