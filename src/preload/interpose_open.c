/* The calls that open a file by its path. */
#include "preload/device.h"
#include "preload/device_stream.h"
#include "preload/next.h"
#include "preload/redirect.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

/* A regular file that opens, and then fails every read with EINVAL, as an unset attribute does. */
#define UNREADABLE_PATH "/proc/self/ns/mnt"

/* Fortified programs call these. */
int __open_2(const char *path, int flags);
int __open64_2(const char *path, int flags);
int __openat_2(int dirfd, const char *path, int flags);
int __openat64_2(int dirfd, const char *path, int flags);

enum opening {
	OPEN_PATH, /* libc opens to->path */
	OPEN_DEVICE,
	OPEN_REFUSED, /* with errno set */
};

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
	if (exists && S_ISDIR(status.st_mode))
		tree_note_open();
	if ((flags & O_PATH) || (exists && must_be_new(flags)))
		return OPEN_PATH;
	if (to->place == PLACE_DEVICE)
		return flags & O_DIRECTORY ? OPEN_PATH : OPEN_DEVICE;
	if (exists ? is_file && writes : takes_mode(flags)) {
		errno = EACCES;
		return OPEN_REFUSED;
	}
	if (is_file && status.st_size == 0 && !(flags & O_NOFOLLOW))
		to->path = UNREADABLE_PATH;
	return OPEN_PATH;
}

static enum opening decide(struct redirect *to, int dirfd, const char *path, int flags)
{
	redirect(to, dirfd, path, flags & O_NOFOLLOW ? AT_SYMLINK_NOFOLLOW : 0);
	return likely(to->place == PLACE_HOST) ? OPEN_PATH : decide_in_tree(to, flags);
}

static int open_ourselves(enum opening opening, const struct redirect *to, int flags)
{
	if (opening == OPEN_REFUSED)
		return -1;
	return device_open(strrchr(to->view, '/') + 1, to->device, flags);
}

/* `call` is libc's way to open to.path. */
#define OPEN(dirfd, path, flags, call)                                                             \
	({                                                                                         \
		struct redirect to;                                                                \
		enum opening opening = decide(&to, dirfd, path, flags);                            \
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

/* A stream that exists already writes and closes inside libc, where no device would hear of it. */
static bool allow_reopening(struct redirect *to, const char *path, const char *mode)
{
	enum opening opening = decide(to, AT_FDCWD, path, stream_flags(mode));

	if (opening == OPEN_DEVICE)
		errno = EOPNOTSUPP;
	return opening == OPEN_PATH;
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
		enum opening opening = decide(&to, AT_FDCWD, path, stream_flags(mode));            \
		return opening == OPEN_PATH ? NEXT(fopen##bits)(to.path, mode)                     \
					    : open_stream(opening, &to, mode);                     \
	}                                                                                          \
	INTERPOSE FILE *freopen##bits(const char *path, const char *mode, FILE *stream)            \
	{                                                                                          \
		struct redirect to;                                                                \
		if (!allow_reopening(&to, path, mode))                                             \
			return NULL;                                                               \
		return NEXT(freopen##bits)(to.path, mode, stream);                                 \
	}

DEFINE_OPEN_CALLS()
DEFINE_OPEN_CALLS(64)
