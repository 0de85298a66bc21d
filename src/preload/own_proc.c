#include "preload/own_proc.h"

#include "base/sys.h"
#include "preload/forks.h"
#include "preload/hidden.h"
#include "preload/rpc.h"

#include <errno.h>
#include <pthread.h>
#include <sys/prctl.h>

static int maps = -1;

static void after_fork_in_child(void)
{
	hidden_close(&maps);
}

WATCHES_FORKS(FORK_OWN_PROC) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, after_fork_in_child);
}

static int open_within(int proc, const char *path, int flags)
{
	int fd = (int)syscall(SYS_openat, proc, path, flags | O_CLOEXEC);

	/* The files of a process that has turned core dumps off, or changed its user, are root's.
	 */
	if (fd < 0 && errno == EACCES && prctl(PR_GET_DUMPABLE) != 1 &&
	    !prctl(PR_SET_DUMPABLE, 1)) {
		fd = (int)syscall(SYS_openat, proc, path, flags | O_CLOEXEC);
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
