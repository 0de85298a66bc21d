/* The calls that open a file by its path. */
#include "base/util.h"
#include "preload/devices/devices.h"
#include "preload/library.h"
#include "preload/memory/pins.h"
#include "preload/paths/paths.h"
#include "proto/service/sysfs_names.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* A stdio stream on a device. An ordinary one would read, write and close
 * inside libc, where we do not hear of it. */

static ssize_t read_stream(void *fd, char *data, size_t length)
{
	return read((int)(intptr_t)fd, data, length);
}

static ssize_t write_stream(void *fd, const char *data, size_t length)
{
	const ssize_t written = write((int)(intptr_t)fd, data, length);

	return MAX(written, 0);
}

/* NOLINTNEXTLINE(readability-non-const-parameter): libc sets the type. */
static int seek_stream(void *fd UNUSED, off64_t *offset UNUSED, int whence UNUSED)
{
	errno = ESPIPE;
	return -1;
}

static int close_stream(void *fd)
{
	return close((int)(intptr_t)fd);
}

/* Opens a stream on `fd`, as fdopen does. */
static FILE *device_stream(int fd, const char *mode)
{
	const cookie_io_functions_t functions = { read_stream, write_stream, seek_stream,
						  close_stream };
	FILE *stream = fopencookie((void *)(intptr_t)fd, mode, functions);

	/* For fileno. */
	if (stream)
		stream->_fileno = fd;
	return stream;
}

/* A regular file that opens, and then fails every read with EINVAL, as an unset attribute does. */
#define UNREADABLE_PATH "/proc/self/ns/mnt"

/* Fortified programs call these. */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int dirfd, const char *path, int flags);
int __openat64_2(int dirfd, const char *path, int flags);

static bool takes_mode(int flags)
{
	return (flags & O_CREAT) || (flags & O_TMPFILE) == O_TMPFILE;
}

static bool must_be_new(int flags)
{
	return (flags & O_CREAT) && (flags & O_EXCL);
}

/* The tree's files are the user's own, so the kernel would let a program spoil them. */
static enum opening decide_in_tree(struct redirect *to, int flags)
{
	int saved_errno = errno;
	struct stat status;
	bool exists = NEXT(lstat)(to->path, &status) == 0;
	bool is_file = exists && S_ISREG(status.st_mode);
	bool writes = (flags & O_ACCMODE) != O_RDONLY || (flags & O_TRUNC);

	errno = saved_errno;
	if (exists)
		tree_note_open();
	if (to->place == PLACE_DEVICE && (flags & O_PATH))
		status_note_device_path();
	if ((flags & O_PATH) || (exists && must_be_new(flags)))
		return OPEN_PATH;
	if (to->place == PLACE_DEVICE)
		return flags & O_DIRECTORY ? OPEN_PATH : OPEN_DEVICE;
	if (is_file && writes && sysfs_is_setting(to->view))
		return OPEN_SETTING;
	if (exists ? is_file && writes : takes_mode(flags)) {
		errno = EACCES;
		return OPEN_REFUSED;
	}
	if (is_file && status.st_size == 0 && !(flags & O_NOFOLLOW))
		to->path = UNREADABLE_PATH;
	return OPEN_PATH;
}

enum opening open_decide(struct redirect *to, int dirfd, const char *path, int flags)
{
	if (unlikely(flags & O_DIRECT))
		share_stop();
	if (!path_is_empty(path) && unlikely(strcmp(last_name_of(path), "mem") == 0))
		freeze_forbid();
	redirect(to, dirfd, path, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0);
	return likely(to->place == PLACE_HOST) ? OPEN_PATH : decide_in_tree(to, flags);
}

int open_ourselves(enum opening opening, const struct redirect *to, int flags)
{
	if (opening == OPEN_REFUSED)
		return -1;
	if (opening == OPEN_SETTING)
		return device_open_setting(to->view, flags);
	return device_open(strrchr(to->view, '/') + 1, to->device, flags);
}

/* `call` is libc's way to open to.path. */
#define OPEN(dirfd, path, flags, call)                                                             \
	({                                                                                         \
		struct redirect to;                                                                \
		enum opening opening = open_decide(&to, dirfd, path, flags);                       \
		opening == OPEN_PATH ? (call) : open_ourselves(opening, &to, flags);               \
	})

#define MODE_AFTER(flags)                                                                          \
	({                                                                                         \
		va_list arguments;                                                                 \
		va_start(arguments, flags);                                                        \
		mode_t given = takes_mode(flags) ? va_arg(arguments, mode_t) : 0;                  \
		va_end(arguments);                                                                 \
		given;                                                                             \
	})

static int stream_flags(const char *mode)
{
	int access = mode[0] == 'r' ? O_RDONLY : O_WRONLY;
	int flags = mode[0] == 'w' ? O_CREAT | O_TRUNC : 0;

	if (mode[0] == 'a')
		flags = O_CREAT | O_APPEND;
	for (; *mode && *mode != ','; mode++) {
		if (*mode == '+')
			access = O_RDWR;
		else if (*mode == 'e')
			flags |= O_CLOEXEC;
		else if (*mode == 'x')
			flags |= O_EXCL;
	}
	return access | flags;
}

static FILE *open_stream(enum opening opening, const struct redirect *to, const char *mode)
{
	const int fd = open_ourselves(opening, to, stream_flags(mode));
	FILE *stream = fd < 0 ? NULL : device_stream(fd, mode);

	if (fd >= 0 && !stream)
		close(fd);
	return stream;
}

/* A stream that exists already is libc's, so a device can only take over its descriptor. */
static FILE *reopen_stream(const char *path, const char *mode, FILE *stream,
			   __typeof__(&freopen) next)
{
	const int flags = stream_flags(mode);
	struct redirect to;
	const enum opening opening = open_decide(&to, AT_FDCWD, path, flags);

	if (opening == OPEN_PATH)
		return next(to.path, mode, stream);

	const int fd = open_ourselves(opening, &to, flags);

	if (fd < 0)
		return NULL;
	stream = next("/dev/null", mode, stream);
	if (stream && dup3(fd, fileno(stream), flags & O_CLOEXEC) < 0)
		stream = NULL;
	close(fd);
	return stream;
}

/* A spawned child opens its files inside libc. So a device is opened for it here, and stays open
 * as long as the actions exist. */
static struct lent_device {
	posix_spawn_file_actions_t *_Atomic actions;
	int fd;
} lent_devices[16];

static int lend_device(posix_spawn_file_actions_t *actions, int device, int fd)
{
	for (size_t i = 0; i < ARRAY_SIZE(lent_devices); i++) {
		posix_spawn_file_actions_t *unclaimed = NULL;

		if (atomic_compare_exchange_strong(&lent_devices[i].actions, &unclaimed, actions)) {
			lent_devices[i].fd = device;
			return posix_spawn_file_actions_adddup2(actions, device, fd);
		}
	}
	close(device);
	return ENOMEM;
}

/* glibc copies the path. */
INTERPOSE int posix_spawn_file_actions_addopen(posix_spawn_file_actions_t *actions, int fd,
					       const char *path, int flags, mode_t mode)
{
	struct redirect to;
	const enum opening opening = open_decide(&to, AT_FDCWD, path, flags);

	if (opening == OPEN_PATH)
		return NEXT(posix_spawn_file_actions_addopen)(actions, fd, to.path, flags, mode);

	const int device = open_ourselves(opening, &to, flags | O_CLOEXEC);

	return device < 0 ? errno : lend_device(actions, device, fd);
}

INTERPOSE int posix_spawn_file_actions_destroy(posix_spawn_file_actions_t *actions)
{
	for (size_t i = 0; i < ARRAY_SIZE(lent_devices); i++)
		if (lent_devices[i].actions == actions) {
			close(lent_devices[i].fd);
			lent_devices[i].actions = NULL;
		}
	return NEXT(posix_spawn_file_actions_destroy)(actions);
}

INTERPOSE FILE *fdopen(int fd, const char *mode)
{
	dev_t number;

	return device_number(fd, &number) ? device_stream(fd, mode) : NEXT(fdopen)(fd, mode);
}

/* libc has each of these twice, with and without "64" in its name. */
#define DEFINE_OPEN_CALLS(bits)                                                                    \
	INTERPOSE int open##bits(const char *path, int flags, ...)                                 \
	{                                                                                          \
		mode_t mode = MODE_AFTER(flags);                                                   \
		return OPEN(AT_FDCWD, path, flags, NEXT(open##bits)(to.path, flags, mode));        \
	}                                                                                          \
	INTERPOSE int openat##bits(int dirfd, const char *path, int flags, ...)                    \
	{                                                                                          \
		mode_t mode = MODE_AFTER(flags);                                                   \
		return OPEN(dirfd, path, flags, NEXT(openat##bits)(dirfd, to.path, flags, mode));  \
	}                                                                                          \
	INTERPOSE int __open##bits##_2(const char *path, int flags)                                \
	{                                                                                          \
		return OPEN(AT_FDCWD, path, flags, NEXT(__open##bits##_2)(to.path, flags));        \
	}                                                                                          \
	INTERPOSE int __openat##bits##_2(int dirfd, const char *path, int flags)                   \
	{                                                                                          \
		return OPEN(dirfd, path, flags, NEXT(__openat##bits##_2)(dirfd, to.path, flags));  \
	}                                                                                          \
	INTERPOSE int creat##bits(const char *path, mode_t mode)                                   \
	{                                                                                          \
		int flags = O_WRONLY | O_CREAT | O_TRUNC;                                          \
		return OPEN(AT_FDCWD, path, flags, NEXT(creat##bits)(to.path, mode));              \
	}                                                                                          \
	INTERPOSE FILE *fopen##bits(const char *path, const char *mode)                            \
	{                                                                                          \
		struct redirect to;                                                                \
		enum opening opening = open_decide(&to, AT_FDCWD, path, stream_flags(mode));       \
		return opening == OPEN_PATH ? NEXT(fopen##bits)(to.path, mode)                     \
					    : open_stream(opening, &to, mode);                     \
	}                                                                                          \
	INTERPOSE FILE *freopen##bits(const char *path, const char *mode, FILE *stream)            \
	{                                                                                          \
		return reopen_stream(path, mode, stream, NEXT(freopen##bits));                     \
	}

DEFINE_OPEN_CALLS()
DEFINE_OPEN_CALLS(64)

ALIAS(__open, open);
ALIAS(__open64, open64);
ALIAS(_IO_fopen, fopen);
