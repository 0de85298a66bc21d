/* cli/commands/run/child.c: warns if our library cannot get into a program, runs it as
 * a child, and stands in for it towards our own parent. */
#include "base/crashes.h"
#include "base/error.h"
#include "base/executable.h"
#include "base/printable.h"
#include "cli/command.h"
#include "cli/commands/run/run.h"
#include "client/launch.h"
#include "proto/service/environment.h"
#include "proto/service/raw_helper.h"

#include <dirent.h>
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static bool inspect_is_elf(const char *path)
{
	char magic[SELFMAG];
	const int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0)
		return false;

	const bool is_elf =
		read(fd, magic, SELFMAG) == SELFMAG && memcmp(magic, ELFMAG, SELFMAG) == 0;

	close(fd);
	return is_elf;
}

/* In a nested run, the library's own exec looks at the program. */
static bool has_library(void)
{
	Dl_info owner;

	return dladdr(dlsym(RTLD_DEFAULT, "execv"), &owner) &&
	       strcmp(basename(owner.dli_fname), PRELOAD_FILE) == 0;
}

/* A static Go program loads no library, so its filter must be in place before it starts. */
static void exec_through_helper(const char *path, char **words)
{
	char helper[PATH_MAX];
	struct error err;

	if (installation_find(RAW_HELPER_FILE, helper, &err)) {
		log_warning("warning: %s makes raw system calls" NO_DEVICES "%s", path, err.text);
		return;
	}
	execv(helper, RAW_EXEC_WORDS(path, words));
}

/* What we change for ourselves, and the child must get as it was. */
struct inheritance {
	sigset_t mask;
	struct sigaction on_child;
	pid_t parent;
};

static int report_exec_failure(const char *name, bool exists, int code)
{
	/* A folder of PATH that cannot be searched turns "not found" into EACCES. */
	if (!exists && (code == ENOENT || code == ENOTDIR || !strchr(name, '/'))) {
		log_warning("%s: command not found; check its spelling and PATH", name);
		return EXIT_NOT_FOUND;
	}
	if (code == ENOENT)
		log_warning("cannot run %s: its interpreter is missing; install that", name);
	else
		log_warning("cannot run %s: %s; it must be an executable file", name,
			    strerror(code));
	return EXIT_NOT_EXECUTABLE;
}

static _Noreturn void become_program(char **words, const char *path,
				     const struct inheritance *inherited)
{
	/* SIGKILL is the one ending that cannot be passed on. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	if (getppid() != inherited->parent)
		_exit(EXIT_FAILURE);
	sigaction(SIGCHLD, &inherited->on_child, NULL);
	sigprocmask(SIG_SETMASK, &inherited->mask, NULL);
	if (path && !has_library() && executable_check(path, words, true))
		exec_through_helper(path, words);
	/* execvp would hand a binary that the kernel refuses to the shell, as a script. */
	if (path && inspect_is_elf(path))
		execv(path, words);
	else
		execvp(words[0], words);
	_exit(report_exec_failure(words[0], path != NULL, errno));
}

/* Whoever is at the other end of a pipe must see it close when the program closes it. */
static void close_inherited_descriptors(void)
{
	DIR *listing = opendir("/proc/self/fd");

	if (!listing)
		return;
	for (const struct dirent *entry; (entry = readdir(listing));) {
		const int fd = (int)strtol(entry->d_name, NULL, 10);

		/* Our own descriptors are close-on-exec. */
		if (entry->d_name[0] != '.' && fd != STDERR_FILENO && fcntl(fd, F_GETFD) == 0)
			close(fd);
	}
	closedir(listing);
}

/* A terminal signals its whole foreground group, but tells only the session's leader of a hangup.
 */
static bool child_has_it_too(const siginfo_t *info, pid_t child)
{
	if (info->si_code != SI_KERNEL || getpgid(child) != getpgrp())
		return false;
	switch (info->si_signo) {
	case SIGINT:
	case SIGQUIT:
	case SIGTSTP:
	case SIGTTIN:
	case SIGTTOU:
	case SIGWINCH:
		return true;
	case SIGHUP:
	case SIGCONT:
		return getsid(0) != getpid();
	default:
		return false;
	}
}

static void pass_on(const siginfo_t *info, pid_t child)
{
	if (info->si_code == SI_QUEUE)
		sigqueue(child, info->si_signo, info->si_value);
	else if (!child_has_it_too(info, child))
		kill(child, info->si_signo);
}

static void take_default_action(int number)
{
	sigset_t only;

	sigemptyset(&only);
	sigaddset(&only, number);
	(void)signal(number, SIG_DFL);
	(void)raise(number);
	sigprocmask(SIG_UNBLOCK, &only, NULL);
	sigprocmask(SIG_BLOCK, &only, NULL);
}

static int supervise(pid_t child, const sigset_t *signals)
{
	bool is_stopped = false;
	int stop_signal = 0;

	for (;;) {
		siginfo_t info;
		int state;
		const int number = sigwaitinfo(signals, &info);

		if (number > 0 && (number != SIGCHLD || info.si_code <= SI_USER))
			pass_on(&info, child);
		if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU)
			stop_signal = number;
		else if (number == SIGCONT)
			stop_signal = 0;
		for (pid_t changed;
		     (changed = waitpid(-1, &state, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
			if (changed != child && WIFSIGNALED(state))
				crash_note(getenv(ENV_FABRIC_DIR), WTERMSIG(state));
			if (changed != child)
				continue;
			if (WIFEXITED(state) || WIFSIGNALED(state))
				return state;
			is_stopped = WIFSTOPPED(state);
		}
		/* We stop with the child, unless it alone was stopped: nobody would continue us. */
		if (is_stopped && stop_signal) {
			take_default_action(stop_signal);
			stop_signal = 0;
		}
	}
}

int child_run(char **words, const char *path, int *ending, struct error *err)
{
	const struct sigaction keep_status = { .sa_handler = SIG_DFL };
	struct inheritance inherited = { .parent = getpid() };
	sigset_t all;

	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, &inherited.mask);
	sigaction(SIGCHLD, &keep_status, &inherited.on_child);

	/* Orphans come to us, so that child_warn_of_daemon finds them. */
	prctl(PR_SET_CHILD_SUBREAPER, 1);

	const pid_t child = fork();

	if (child < 0)
		return fail(err, errno, "cannot start %s: %s", words[0], strerror(errno));
	if (child == 0)
		become_program(words, path, &inherited);
	close_inherited_descriptors();
	*ending = supervise(child, &all);
	return 0;
}

/* Our own detached processes, such as the service of a nested `up`, do not count. */
static bool is_daemon(pid_t pid, char name[NAME_MAX])
{
	char path[32], state = 0;
	const pid_t session = getsid(pid);

	(void)snprintf(path, sizeof(path), "/proc/%d/stat", pid);

	FILE *stat = session > 0 && session != getsid(0) ? fopen(path, "re") : NULL;

	if (!stat)
		return false;

	const bool is_read = fscanf(stat, "%*s (%64[^)]) %c", name, &state) == 2;

	(void)fclose(stat);
	return is_read && state != 'Z' && !has_prefix(name, "verbfab");
}

void child_warn_of_daemon(void)
{
	FILE *children = fopen("/proc/thread-self/children", "re");
	char number[16], name[NAME_MAX];

	while (children && fscanf(children, "%15s", number) == 1) {
		if (!is_daemon((pid_t)strtol(number, NULL, 10), name))
			continue;
		log_warning(
			"the fabric has ended with the command, so the daemon %s (pid %s) has no "
			"devices; if it needs them, start a lasting fabric with `verbfab up`, "
			"and run it there",
			make_printable(name), number);
		break;
	}
	if (children)
		(void)fclose(children);
}

int child_mirror_ending(int ending)
{
	if (WIFEXITED(ending))
		return WEXITSTATUS(ending);
	/* A core of ours would replace the program's. */
	prctl(PR_SET_DUMPABLE, 0);
	take_default_action(WTERMSIG(ending));
	return EXIT_SIGNAL_BASE + WTERMSIG(ending);
}
