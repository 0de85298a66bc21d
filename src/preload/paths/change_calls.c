/* The calls that would make, remove or change a file. In the tree they fail, as they do for a user
 * in /sys and /dev, though its real files are the user's own. */
#include "preload/library.h"
#include "preload/paths/paths.h"

#include <sys/stat.h>
#include <sys/time.h>
#include <sys/xattr.h>
#include <utime.h>

bool change_is_refused(enum change change, int dirfd, const char **path, struct redirect *to,
		       int at_flags)
{
	const int flags =
		change == CHANGE_CREATE || change == CHANGE_REMOVE ? AT_SYMLINK_NOFOLLOW : at_flags;
	struct stat status;

	*path = redirect(to, dirfd, *path, flags);
	if (likely(to->place == PLACE_HOST))
		return false;

	const int error = sys_error(sys_trap(SYS_newfstatat, AT_FDCWD, (long)to->path,
					     (long)&status, AT_SYMLINK_NOFOLLOW, 0, 0));

	if (change == CHANGE_CREATE)
		errno = error == ENOENT ? EACCES : error ?: EEXIST;
	else
		errno = error ?: change == CHANGE_OWNED ? EPERM : EACCES;
	return true;
}

#define REFUSES(change, dirfd, path, flags)                                                        \
	change_is_refused(change, dirfd, &(path), __builtin_alloca(sizeof(struct redirect)), flags)

/* NOLINTBEGIN(bugprone-macro-parentheses): the lists bring their own. */
#define DEFINE_CHANGE(name, parameters, arguments, refusal)                                        \
	INTERPOSE int name parameters                                                              \
	{                                                                                          \
		return (refusal) ? -1 : NEXT(name) arguments;                                      \
	}
/* NOLINTEND(bugprone-macro-parentheses) */

#define CREATES(dirfd, path) REFUSES(CHANGE_CREATE, dirfd, path, 0)
#define REMOVES(dirfd, path) REFUSES(CHANGE_REMOVE, dirfd, path, 0)
#define WRITES(flags) REFUSES(CHANGE_WRITE, AT_FDCWD, path, flags)
#define OWNS(dirfd, flags) REFUSES(CHANGE_OWNED, dirfd, path, flags)
#define RENAMES(from_fd, fd) (REMOVES(from_fd, from) || CREATES(fd, path))
#define HERE AT_FDCWD
#define LINK_ITSELF AT_SYMLINK_NOFOLLOW

/* clang-format off */
DEFINE_CHANGE(mkdir, (const char *path, mode_t mode), (path, mode), CREATES(HERE, path))
DEFINE_CHANGE(mkdirat, (int fd, const char *path, mode_t mode), (fd, path, mode), CREATES(fd, path))
DEFINE_CHANGE(mkfifo, (const char *path, mode_t mode), (path, mode), CREATES(HERE, path))
DEFINE_CHANGE(mkfifoat, (int fd, const char *path, mode_t mode), (fd, path, mode),
	      CREATES(fd, path))
DEFINE_CHANGE(mknod, (const char *path, mode_t mode, dev_t device), (path, mode, device),
	      CREATES(HERE, path))
DEFINE_CHANGE(mknodat, (int fd, const char *path, mode_t mode, dev_t device),
	      (fd, path, mode, device), CREATES(fd, path))
DEFINE_CHANGE(symlink, (const char *target, const char *path), (target, path), CREATES(HERE, path))
DEFINE_CHANGE(symlinkat, (const char *target, int fd, const char *path), (target, fd, path),
	      CREATES(fd, path))
DEFINE_CHANGE(link, (const char *from, const char *path), (from, path), RENAMES(HERE, HERE))
DEFINE_CHANGE(linkat, (int from_fd, const char *from, int fd, const char *path, int flags),
	      (from_fd, from, fd, path, flags), RENAMES(from_fd, fd))

DEFINE_CHANGE(unlink, (const char *path), (path), REMOVES(HERE, path))
DEFINE_CHANGE(unlinkat, (int fd, const char *path, int flags), (fd, path, flags), REMOVES(fd, path))
DEFINE_CHANGE(rmdir, (const char *path), (path), REMOVES(HERE, path))
DEFINE_CHANGE(remove, (const char *path), (path), REMOVES(HERE, path))
DEFINE_CHANGE(rename, (const char *from, const char *path), (from, path), RENAMES(HERE, HERE))
DEFINE_CHANGE(renameat, (int from_fd, const char *from, int fd, const char *path),
	      (from_fd, from, fd, path), RENAMES(from_fd, fd))
DEFINE_CHANGE(renameat2, (int from_fd, const char *from, int fd, const char *path, unsigned flags),
	      (from_fd, from, fd, path, flags), RENAMES(from_fd, fd))

DEFINE_CHANGE(truncate, (const char *path, off_t size), (path, size), WRITES(0))
DEFINE_CHANGE(truncate64, (const char *path, off64_t size), (path, size), WRITES(0))
DEFINE_CHANGE(setxattr,
	      (const char *path, const char *name, const void *value, size_t size, int flags),
	      (path, name, value, size, flags), WRITES(0))
DEFINE_CHANGE(lsetxattr,
	      (const char *path, const char *name, const void *value, size_t size, int flags),
	      (path, name, value, size, flags), WRITES(LINK_ITSELF))
DEFINE_CHANGE(removexattr, (const char *path, const char *name), (path, name), WRITES(0))
DEFINE_CHANGE(lremovexattr, (const char *path, const char *name), (path, name), WRITES(LINK_ITSELF))

DEFINE_CHANGE(chmod, (const char *path, mode_t mode), (path, mode), OWNS(HERE, 0))
DEFINE_CHANGE(lchmod, (const char *path, mode_t mode), (path, mode), OWNS(HERE, LINK_ITSELF))
DEFINE_CHANGE(fchmodat, (int fd, const char *path, mode_t mode, int flags), (fd, path, mode, flags),
	      OWNS(fd, flags))
DEFINE_CHANGE(chown, (const char *path, uid_t user, gid_t group), (path, user, group),
	      OWNS(HERE, 0))
DEFINE_CHANGE(lchown, (const char *path, uid_t user, gid_t group), (path, user, group),
	      OWNS(HERE, LINK_ITSELF))
DEFINE_CHANGE(fchownat, (int fd, const char *path, uid_t user, gid_t group, int flags),
	      (fd, path, user, group, flags), OWNS(fd, flags))
DEFINE_CHANGE(utime, (const char *path, const struct utimbuf *times), (path, times), OWNS(HERE, 0))
DEFINE_CHANGE(utimes, (const char *path, const struct timeval times[2]), (path, times),
	      OWNS(HERE, 0))
DEFINE_CHANGE(lutimes, (const char *path, const struct timeval times[2]), (path, times),
	      OWNS(HERE, LINK_ITSELF))
DEFINE_CHANGE(futimesat, (int fd, const char *path, const struct timeval times[2]),
	      (fd, path, times), OWNS(fd, 0))
DEFINE_CHANGE(utimensat, (int fd, const char *path, const struct timespec times[2], int flags),
	      (fd, path, times, flags), OWNS(fd, flags))
/* clang-format on */
