#include "service/waits/threads.h"

#include "base/util.h"
#include "proto/service/protocol.h"
#include "service/proc.h"
#include "service/waits/blocked_call.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

/* One thread that is being looked at. */
struct sleeper {
	struct threads *threads;
	struct blocked_call call;
};

static int compare_pipes(const void *left, const void *right)
{
	const struct watched_pipe *a = left, *b = right;

	return (a->inode > b->inode) - (a->inode < b->inode);
}

static struct watched_pipe *find_pipe(const struct threads *threads, ino_t inode)
{
	return bsearch(&(struct watched_pipe){ .inode = inode }, threads->pipes,
		       threads->pipe_count, sizeof(*threads->pipes), compare_pipes);
}

enum sleep threads_sleep_on(const struct threads *threads, ino_t inode)
{
	const struct watched_pipe *pipe = find_pipe(threads, inode);

	return pipe ? pipe->sleep : SLEEP_NONE;
}

static void note_awaited(struct blocked_call *call, const struct awaited *awaited)
{
	struct threads *threads = container_of(call, struct sleeper, call)->threads;
	struct watched_pipe *pipe = awaited->is_read ? find_pipe(threads, awaited->inode) : NULL;

	if (pipe)
		pipe->sleep = MAX(pipe->sleep, call->is_timed ? SLEEP_TIMED : SLEEP_ENDLESS);
	else if (awaited->is_read || call->kind != CALL_EPOLL)
		threads->awaits_others = true;
}

static void note_call(struct threads *threads, const struct blocked_call *call)
{
	threads->awaits_others |= call->is_incomplete;
	switch (call->kind) {
	case CALL_POLL:
	case CALL_SELECT:
		threads->busy += !call->descriptors;
		break;
	case CALL_FUTEX:
		threads->busy += call->is_timed;
		break;
	case CALL_NONE:
	case CALL_SLEEP:
		threads->busy++;
		break;
	case CALL_OPEN:
	case CALL_OTHER:
		threads->awaits_others = true;
		break;
	default:
		break;
	}
}

/* Yama hides a thread's system call from all but its ancestors. The name of the kernel's function
 * in which it sleeps still shows the kind. Returns whether that is a wait for descriptors. */
static bool note_hidden_call(struct sleeper *sleeper)
{
	char name[128];

	proc_read_line(sleeper->call.directory, "wchan", name, sizeof(name));

	const bool reads = strstr(name, "pipe_") || strstr(name, "poll") || strstr(name, "select");

	sleeper->threads->awaits_others = true;
	sleeper->threads->busy += !reads && !strstr(name, "futex");
	return reads;
}

/* Returns true for a thread that waits for descriptors which cannot be told. */
static bool examine_thread(struct sleeper *sleeper)
{
	char name[32];

	if (!proc_read_line(sleeper->call.directory, "comm", name, sizeof(name)) ||
	    strcmp(name, POLLER_THREAD_NAME) == 0)
		return false;
	if (!blocked_call_read(&sleeper->call))
		return note_hidden_call(sleeper);
	note_call(sleeper->threads, &sleeper->call);
	return false;
}

void threads_examine(struct threads *threads, int32_t pid, int memory_fd)
{
	char path[32];
	bool may_read_pipes = false;

	(void)snprintf(path, sizeof(path), "/proc/%d/task", pid);
	qsort(threads->pipes, threads->pipe_count, sizeof(*threads->pipes), compare_pipes);

	DIR *tasks = opendir(path);

	if (!tasks) {
		threads->awaits_others = true;
		return;
	}
	for (const struct dirent *task; (task = readdir(tasks));) {
		if (task->d_name[0] == '.')
			continue;

		struct sleeper sleeper = { threads,
					   { .directory = openat(dirfd(tasks), task->d_name,
								 O_PATH | O_CLOEXEC),
					     .memory_fd = memory_fd,
					     .visit = note_awaited } };

		if (sleeper.call.directory < 0) {
			threads->awaits_others |= errno != ENOENT;
			continue;
		}
		may_read_pipes |= examine_thread(&sleeper);
		close(sleeper.call.directory);
	}
	closedir(tasks);
	/* If no thread is at work, none is about to poll, whichever descriptors they wait for. */
	for (size_t i = 0; may_read_pipes && !threads->busy && i < threads->pipe_count; i++)
		threads->pipes[i].sleep = SLEEP_TIMED;
}
