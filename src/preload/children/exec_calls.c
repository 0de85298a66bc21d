/* Brings every form of exec and spawn to child_start. */
#include "preload/children/children.h"
#include "preload/library.h"

#include <spawn.h>
#include <stdarg.h>
#include <unistd.h>

static int start_by_path(const struct child *child)
{
	return (child->searches ? NEXT(execvpe) : NEXT(execve))(child->path, child->argv,
								child->envp);
}

static int exec_path(const char *path, bool searches, char *const *argv, char *const *envp)
{
	return child_start(
		(struct child){ AT_FDCWD, path, 0, searches, argv, envp, start_by_path, NULL });
}

INTERPOSE int execve(const char *path, char *const argv[], char *const envp[])
{
	return exec_path(path, false, argv, envp);
}

INTERPOSE int execv(const char *path, char *const argv[])
{
	return exec_path(path, false, argv, environ);
}

INTERPOSE int execvpe(const char *file, char *const argv[], char *const envp[])
{
	return exec_path(file, true, argv, envp);
}

INTERPOSE int execvp(const char *file, char *const argv[])
{
	return exec_path(file, true, argv, environ);
}

static int exec_list(const char *path, bool searches, bool has_envp, const char *first,
		     va_list rest)
{
	size_t count = 1;
	va_list counted;

	va_copy(counted, rest);
	for (const char *word = first; word; word = va_arg(counted, const char *))
		count++;
	va_end(counted);

	char **argv = __builtin_alloca(count * sizeof(*argv));

	argv[0] = (char *)first;
	for (size_t i = 1; i < count; i++)
		argv[i] = va_arg(rest, char *);
	return exec_path(path, searches, argv, has_envp ? va_arg(rest, char **) : environ);
}

#define DEFINE_EXEC_LIST(name, searches, has_envp)                                                 \
	INTERPOSE int name(const char *path, const char *first, ...)                               \
	{                                                                                          \
		va_list rest;                                                                      \
		va_start(rest, first);                                                             \
		const int result = exec_list(path, searches, has_envp, first, rest);               \
		va_end(rest);                                                                      \
		return result;                                                                     \
	}

DEFINE_EXEC_LIST(execl, false, false)
DEFINE_EXEC_LIST(execle, false, true)
DEFINE_EXEC_LIST(execlp, true, false)

static int start_by_descriptor(const struct child *child)
{
	return NEXT(fexecve)(child->dirfd, child->argv, child->envp);
}

INTERPOSE int fexecve(int fd, char *const argv[], char *const envp[])
{
	return child_start((struct child){ fd, "", AT_EMPTY_PATH, false, argv, envp,
					   start_by_descriptor, NULL });
}

static int start_by_trap(const struct child *child)
{
	return (int)sys_result(sys_trap(SYS_execveat, child->dirfd, (long)child->path,
					(long)child->argv, (long)child->envp, child->at_flags, 0));
}

int child_execveat(int dirfd, const char *path, char *const *argv, char *const *envp, int flags)
{
	return child_start(
		(struct child){ dirfd, path, flags, false, argv, envp, start_by_trap, NULL });
}

INTERPOSE int execveat(int dirfd, const char *path, char *const argv[], char *const envp[],
		       int flags)
{
	return child_execveat(dirfd, path, argv, envp, flags);
}

typedef int spawn_function(pid_t *, const char *, const posix_spawn_file_actions_t *,
			   const posix_spawnattr_t *, char *const[], char *const[]);

/* glibc has these from 2.39 on. */
spawn_function pidfd_spawn, pidfd_spawnp; /* NOLINT(readability-redundant-declaration) */

struct spawn {
	spawn_function *by_path, *by_search;
	pid_t *handle; /* or a pidfd */
	const posix_spawn_file_actions_t *actions;
	const posix_spawnattr_t *attributes;
};

static int start_by_spawn(const struct child *child)
{
	const struct spawn *spawn = child->spawn;
	spawn_function *next = child->searches ? spawn->by_search : spawn->by_path;

	if (!next)
		return ENOSYS;
	return next(spawn->handle, child->path, spawn->actions, spawn->attributes, child->argv,
		    child->envp);
}

#define DEFINE_SPAWN(name, family, searches)                                                       \
	INTERPOSE int name(                                                                        \
		pid_t *handle, const char *path, const posix_spawn_file_actions_t *actions,        \
		const posix_spawnattr_t *attributes, char *const argv[], char *const envp[])       \
	{                                                                                          \
		const struct spawn spawn = { NEXT(family), NEXT(family##p), handle, actions,       \
					     attributes };                                         \
		return child_start((struct child){ AT_FDCWD, path, 0, searches, argv, envp,        \
						   start_by_spawn, &spawn });                      \
	}

DEFINE_SPAWN(posix_spawn, posix_spawn, false)
DEFINE_SPAWN(posix_spawnp, posix_spawn, true)
DEFINE_SPAWN(pidfd_spawn, pidfd_spawn, false)
DEFINE_SPAWN(pidfd_spawnp, pidfd_spawn, true)
