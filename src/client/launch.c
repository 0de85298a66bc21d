#include "client/launch.h"

#include "client/control_values.h"
#include "client/directory.h"
#include "client/options.h"
#include "proto/service/control.h"
#include "proto/service/environment.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

int installation_find(const char *file, char path[PATH_MAX], struct error *err)
{
	char self[PATH_MAX] = "";

	if (readlink("/proc/self/exe", self, sizeof(self) - 1) < 0)
		return fail(err, ENOENT, "cannot read /proc/self/exe: %s; mount /proc",
			    strerror(errno));
	if (snprintf(path, PATH_MAX, "%s/lib/verbfab/%s", dirname(dirname(self)), file) >= PATH_MAX)
		return fail(err, ENAMETOOLONG, "verbfab's path is too long; install it elsewhere");
	if (access(path, R_OK))
		return fail(err, ENOENT,
			    "cannot read %s: %s; keep bin/ and lib/ together, or install again",
			    path, strerror(errno));
	return 0;
}

#define LOG_RESERVE_BYTES 16384

struct launch {
	char program[PATH_MAX];
	const char *path;
	char *options;
	int fds[SERVICE_FD_END]; /* fds[N] becomes the service's descriptor N */
};

static int cannot_launch(struct error *err, const char *what, int code)
{
	return fail(err, code, "cannot start the service: %s: %s", what, strerror(code));
}

static bool arrange_descriptors(int fds[SERVICE_FD_END])
{
	/* Move each out of the way first, since one may sit on another's number. */
	for (int i = 0; i < SERVICE_FD_END; i++) {
		const int moved = fcntl(fds[i], F_DUPFD, SERVICE_FD_END);

		if (moved < 0)
			return false;
		fds[i] = moved;
	}
	for (int i = 0; i < SERVICE_FD_END; i++)
		fds[i] = dup2(fds[i], i);
	closefrom(SERVICE_FD_END);
	return true;
}

static _Noreturn void become_service(struct launch *launch)
{
	struct error err;
	pid_t next = 0;

	setsid();
	if (!directory_is_private(launch->path))
		next = fork();
	if (next > 0)
		_exit(EXIT_SUCCESS);
	for (int number = 1; number < NSIG; number++)
		(void)signal(number, SIG_DFL);
	unsetenv("LD_PRELOAD");
	setenv(ENV_FABRIC_DIR, "", 1);
	unsetenv(ENV_NODE_INDEX);
	if (next == 0 && chdir("/") == 0 && arrange_descriptors(launch->fds))
		execl(launch->program, launch->program, launch->path, launch->options, NULL);
	cannot_launch(&err, launch->program, errno);
	directory_remove(launch->fds[SERVICE_FD_DIRECTORY], launch->path);
	dprintf(launch->fds[SERVICE_FD_FOUNDER], "%s\n",
		json_dumps(describe_error(&err), JSON_COMPACT) ?: "");
	_exit(EXIT_FAILURE);
}

static int fork_service(struct launch *launch, pid_t *child, struct error *err)
{
	int pair[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, pair))
		return cannot_launch(err, "socketpair", errno);
	launch->fds[SERVICE_FD_FOUNDER] = pair[1];

	const pid_t pid = fork();
	const int code = errno;

	if (pid == 0)
		become_service(launch);
	close(pair[1]);
	if (pid < 0) {
		close(pair[0]);
		return cannot_launch(err, "fork", code);
	}
	if (directory_is_private(launch->path))
		*child = pid;
	else
		waitpid(pid, NULL, 0);
	return pair[0];
}

static int open_log(int directory)
{
	const mode_t mask = umask(0);
	const int fd = openat(directory, SERVICE_LOG, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC,
			      S_IRUSR | S_IWUSR);

	umask(mask);
	/* The warning that the disk is full must still fit. */
	if (fd >= 0)
		fallocate(fd, FALLOC_FL_KEEP_SIZE, 0, LOG_RESERVE_BYTES);
	return fd;
}

/* Fault rules come with the first request. Here they could exceed the 128 KiB of an argument. */
static char *options_argument(const json_t *options)
{
	json_t *kept = json_array(), *pair;
	size_t i;

	json_array_foreach(options, i, pair)
		if (!fabric_option_text(options, i, FAULT_OPTION))
			json_array_append(kept, pair);

	char *text = json_dumps(kept, JSON_COMPACT);

	json_decref(kept);
	return text;
}

int launch_service(int directory, const char *path, const json_t *options, pid_t *child,
		   struct error *err)
{
	struct launch launch = { .path = path };
	int result = installation_find(SERVICE_FILE, launch.program, err);

	if (result)
		return result;

	const int listener = directory_listen(directory, CONTROL_SOCKET, SOCK_STREAM);

	if (listener < 0)
		return cannot_launch(err, path, -listener);

	const int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
	const int log = open_log(directory);

	launch.options = options_argument(options);
	launch.fds[STDIN_FILENO] = nothing;
	launch.fds[STDOUT_FILENO] = log;
	launch.fds[STDERR_FILENO] = log;
	launch.fds[SERVICE_FD_DIRECTORY] = directory;
	launch.fds[SERVICE_FD_LISTENER] = listener;
	if (nothing < 0 || log < 0 || !launch.options)
		result = cannot_launch(err, path, errno);
	else
		result = fork_service(&launch, child, err);
	free(launch.options);
	if (log >= 0)
		close(log);
	if (nothing >= 0)
		close(nothing);
	close(listener);
	return result;
}
