/* The calls that give a program a path, and those that move its working directory.
 * No answer shows where the tree really is. */
#include "preload/library.h"
#include "preload/paths/paths.h"

#include <limits.h>
#include <spawn.h>
#include <stdlib.h>
#include <unistd.h>

_Noreturn void __chk_fail(void);

/* Fortified programs call these four. */
INTERPOSE char *__realpath_chk(const char *path, char *resolved, size_t room)
{
	if (room < PATH_MAX)
		__chk_fail();
	return realpath(path, resolved);
}

INTERPOSE ssize_t __readlink_chk(const char *path, char *target, size_t size, size_t room)
{
	if (size > room)
		__chk_fail();
	return readlink(path, target, size);
}

INTERPOSE ssize_t __readlinkat_chk(int dirfd, const char *path, char *target, size_t size,
				   size_t room)
{
	if (size > room)
		__chk_fail();
	return readlinkat(dirfd, path, target, size);
}

INTERPOSE char *__getcwd_chk(char *buffer, size_t size, size_t room)
{
	if (size > room)
		__chk_fail();
	return getcwd(buffer, size);
}

static char *as_view(char *real)
{
	return settings_get() ? tree_hide_root(real) : real;
}

static bool cwd_may_be_in_tree(void)
{
	return settings_get() && tree_may_hold(AT_FDCWD);
}

INTERPOSE char *canonicalize_file_name(const char *path)
{
	return as_view(NEXT(canonicalize_file_name)(REDIRECTED(AT_FDCWD, path, 0)));
}

INTERPOSE char *realpath(const char *path, char *resolved)
{
	const char *real = REDIRECTED(AT_FDCWD, path, 0);

	/* Before glibc 2.36, dlsym finds an old realpath that needs a buffer. */
	if (!resolved)
		return as_view(NEXT(canonicalize_file_name)(real));
	return as_view(NEXT(realpath)(real, resolved));
}

/* Links under /proc name the real places of open files and working directories. The target is
 * read again, whole, if `target` may hold only a part. */
ssize_t hide_root_in_link(int dirfd, const char *path, char *target, size_t size, ssize_t length)
{
	char real[TREE_PATH_MAX];

	if (length <= 0 || target[0] != '/' || !settings_get())
		return length;

	ssize_t whole = MIN(length, (ssize_t)sizeof(real) - 1);

	if ((size_t)length < size)
		memcpy(real, target, (size_t)whole);
	else
		whole = sys_trap(SYS_readlinkat, dirfd, (long)path, (long)real, sizeof(real) - 1, 0,
				 0);
	real[MAX(whole, 0)] = '\0';
	const char *view = tree_view(real);

	if (!view)
		return length;
	size = MIN(size, strlen(view));
	/* Programs that zeroed the buffer count on a terminator. */
	memset(target, 0, (size_t)length);
	memcpy(target, view, size);
	return (ssize_t)size;
}

INTERPOSE ssize_t readlink(const char *path, char *target, size_t size)
{
	const char *real = REDIRECTED(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW);

	return hide_root_in_link(AT_FDCWD, real, target, size, NEXT(readlink)(real, target, size));
}

INTERPOSE ssize_t readlinkat(int dirfd, const char *path, char *target, size_t size)
{
	const char *real = REDIRECTED(dirfd, path, AT_SYMLINK_NOFOLLOW);

	return hide_root_in_link(dirfd, real, target, size,
				 NEXT(readlinkat)(dirfd, real, target, size));
}

const char *redirect_chdir(struct redirect *to, const char *path)
{
	redirect(to, AT_FDCWD, path, 0);
	if (to->place != PLACE_HOST)
		tree_note_chdir();
	return to->path;
}

INTERPOSE int chdir(const char *path)
{
	struct redirect to;

	return NEXT(chdir)(redirect_chdir(&to, path));
}

/* glibc copies the path. */
INTERPOSE int posix_spawn_file_actions_addchdir_np(posix_spawn_file_actions_t *actions,
						   const char *path)
{
	return NEXT(posix_spawn_file_actions_addchdir_np)(actions, REDIRECTED(AT_FDCWD, path, 0));
}

INTERPOSE int fchdir(int fd)
{
	if (settings_get() && tree_may_hold(fd))
		tree_note_chdir();
	return NEXT(fchdir)(fd);
}

static char *copy_cwd(const char *view, char *buffer, size_t size)
{
	size_t needed = strlen(view) + 1;

	if (!buffer && size == 0)
		size = needed;
	if (size < needed) {
		errno = size ? ERANGE : EINVAL;
		return NULL;
	}
	if (!buffer)
		buffer = malloc(size);
	return buffer ? memcpy(buffer, view, needed) : NULL;
}

INTERPOSE char *getcwd(char *buffer, size_t size)
{
	char real[TREE_PATH_MAX];
	const char *view = NULL;

	if (cwd_may_be_in_tree() && tree_real_directory(AT_FDCWD, real))
		view = tree_view(real);
	return view ? copy_cwd(view, buffer, size) : NEXT(getcwd)(buffer, size);
}

INTERPOSE char *get_current_dir_name(void)
{
	return as_view(NEXT(get_current_dir_name)());
}

INTERPOSE char *getwd(char *buffer)
{
	return getcwd(buffer, PATH_MAX);
}

INTERPOSE char *__getwd_chk(char *buffer, size_t room)
{
	return getcwd(buffer, room);
}
