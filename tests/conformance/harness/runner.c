#include "harness/runner.h"

#include "harness/check.h"
#include "harness/peer.h"
#include "harness/wait.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static sigset_t child_signal;

void runner_init(void)
{
	reason_init();
	sigemptyset(&child_signal);
	sigaddset(&child_signal, SIGCHLD);
	sigprocmask(SIG_BLOCK, &child_signal, NULL);
	/* Adopt what a case leaves behind, to see it gone before the next one starts. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);
}

/* Says whether every child that `who` selects, as for waitpid, ended in time. */
static bool reap(pid_t who, int limit_ms, int *status)
{
	const struct timespec slice = { .tv_nsec = 100L * NS_PER_MS };
	int64_t deadline_ns = now_ns() + (int64_t)limit_ms * NS_PER_MS;

	while (now_ns() < deadline_ns) {
		pid_t ended = waitpid(who, status, WNOHANG);

		if (ended < 0)
			return true;
		if (ended == 0)
			sigtimedwait(&child_signal, NULL, &slice);
	}
	return false;
}

static _Noreturn void run_body(const struct test_case *test, const struct target *target)
{
	struct fixture fixture;

	setpgid(0, 0);
	sigprocmask(SIG_UNBLOCK, &child_signal, NULL);
	fixture_init(&fixture, target, test->qp_type, test->wr_api);
	test->body(&fixture);
	_exit(EXIT_SUCCESS);
}

static struct result judge(int status)
{
	if (WIFSIGNALED(status))
		return (struct result){ FAILED, strsignal(WTERMSIG(status)) };
	if (WEXITSTATUS(status) == EXIT_SKIPPED)
		return (struct result){ SKIPPED, reason_text() };
	/* A reason with a clean exit is the failure of one of the case's children. */
	bool passed = WEXITSTATUS(status) == EXIT_SUCCESS && !*reason_text();

	return (struct result){ passed ? PASSED : FAILED, reason_text() };
}

struct result runner_run(const struct test_case *test, const struct target *target, int limit_s)
{
	int status = 0;

	reason_clear();
	pid_t pid = child_fork();

	if (pid == 0)
		run_body(test, target);
	setpgid(pid, pid);
	bool ended = reap(pid, limit_s * 1000, &status);

	kill(-pid, SIGKILL);
	reap(-pid, PATIENCE_MS, NULL);
	return ended ? judge(status) : (struct result){ FAILED, "timed out; see --timeout" };
}
