/* The calls that open a file by its path, or ask about one. */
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
#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/ipc.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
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

/* Whether a device has been opened with O_PATH, which gives a descriptor of its plain file. */
static atomic_bool has_device_paths;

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
		has_device_paths = true;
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
	if (!path_is_empty(path) && unlikely(strcmp(basename(path), "mem") == 0))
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

/* The calls that ask about a file: its status, access, attributes and file system. */

#define DEVICE_MODE (S_IFCHR | 0666)

static __attribute__((noinline)) void redirect_descriptor(struct redirect *to, int fd)
{
	char real[TREE_PATH_MAX];
	const char *view = tree_real_directory(fd, real) ? tree_view(real) : NULL;

	to->place = PLACE_HOST;
	if (view)
		redirect(to, AT_FDCWD, view, AT_SYMLINK_NOFOLLOW);
}

/* An empty path that the kernel accepted means the descriptor itself. */
static bool is_device(struct redirect *to, int dirfd)
{
	if (path_is_empty(to->path)) {
		if (device_number(dirfd, &to->device))
			return true;
		if (unlikely(has_device_paths))
			redirect_descriptor(to, dirfd);
	}
	return to->place == PLACE_DEVICE;
}

void status_correct(struct redirect *to, int dirfd, struct stat *status)
{
	if (!is_device(to, dirfd))
		return;
	status->st_mode = DEVICE_MODE;
	status->st_rdev = to->device;
	status->st_nlink = 1;
	status->st_size = 0;
	status->st_blocks = 0;
}

void statx_correct(struct redirect *to, int dirfd, struct statx *status)
{
	if (!is_device(to, dirfd))
		return;
	status->stx_mode = DEVICE_MODE;
	status->stx_rdev_major = major(to->device);
	status->stx_rdev_minor = minor(to->device);
	status->stx_nlink = 1;
	status->stx_size = 0;
	status->stx_blocks = 0;
}

/* `call` is libc's way to fill `status`, a struct stat or stat64, for to.path. */
#define STAT(dirfd, path, flags, status, call)                                                     \
	({                                                                                         \
		struct redirect to;                                                                \
		redirect(&to, dirfd, path, flags);                                                 \
		int result = (call);                                                               \
		if (result == 0)                                                                   \
			status_correct(&to, dirfd, (struct stat *)(status));                       \
		result;                                                                            \
	})

/* Programs built for glibc before 2.33 call the versioned form. On our 64-bit targets every
 * version has the one layout. */
#define DEFINE_STAT(name, versioned_name, body, ...)                                               \
	INTERPOSE int name(__VA_ARGS__)                                                            \
	{                                                                                          \
		return body;                                                                       \
	}                                                                                          \
	INTERPOSE int versioned_name(UNUSED int version, __VA_ARGS__)                              \
	{                                                                                          \
		return body;                                                                       \
	}

const char *file_system_path(struct redirect *to, const char *path)
{
	redirect(to, AT_FDCWD, path, 0);
	if (to->place == PLACE_HOST ||
	    sys_trap(SYS_faccessat, AT_FDCWD, (long)to->path, F_OK, 0, 0, 0))
		return to->path;
	return tree_mount_point(to->view);
}

const char *file_system_holding(int fd)
{
	char real[TREE_PATH_MAX];
	dev_t number;

	if (!settings_get() || fd < 0)
		return NULL;
	if (device_number(fd, &number))
		return tree_mount_point(DEVICE_DIR);

	const char *view = tree_real_directory(fd, real) ? tree_view(real) : NULL;

	return view ? tree_mount_point(view) : NULL;
}

/* libc has each of these twice, with and without "64" in its name. */
#define DEFINE_STAT_CALLS(bits)                                                                    \
	DEFINE_STAT(stat##bits, __xstat##bits,                                                     \
		    STAT(AT_FDCWD, path, 0, status, NEXT(stat##bits)(to.path, status)),            \
		    const char *path, struct stat##bits *status)                                   \
	DEFINE_STAT(lstat##bits, __lxstat##bits,                                                   \
		    STAT(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, status,                              \
			 NEXT(lstat##bits)(to.path, status)),                                      \
		    const char *path, struct stat##bits *status)                                   \
	DEFINE_STAT(fstat##bits, __fxstat##bits,                                                   \
		    STAT(fd, "", 0, status, NEXT(fstat##bits)(fd, status)), int fd,                \
		    struct stat##bits *status)                                                     \
	DEFINE_STAT(fstatat##bits, __fxstatat##bits,                                               \
		    STAT(dirfd, path, flags, status,                                               \
			 NEXT(fstatat##bits)(dirfd, to.path, status, flags)),                      \
		    int dirfd, const char *path, struct stat##bits *status, int flags)             \
	INTERPOSE int statfs##bits(const char *path, struct statfs##bits *status)                  \
	{                                                                                          \
		struct redirect to;                                                                \
		return NEXT(statfs##bits)(file_system_path(&to, path), status);                    \
	}                                                                                          \
	INTERPOSE int fstatfs##bits(int fd, struct statfs##bits *status)                           \
	{                                                                                          \
		const char *path = file_system_holding(fd);                                        \
		return path ? NEXT(statfs##bits)(path, status) : NEXT(fstatfs##bits)(fd, status);  \
	}                                                                                          \
	INTERPOSE int fstatvfs##bits(int fd, struct statvfs##bits *status)                         \
	{                                                                                          \
		const char *path = file_system_holding(fd);                                        \
		return path ? NEXT(statvfs##bits)(path, status)                                    \
			    : NEXT(fstatvfs##bits)(fd, status);                                    \
	}                                                                                          \
	INTERPOSE int statvfs##bits(const char *path, struct statvfs##bits *status)                \
	{                                                                                          \
		struct redirect to;                                                                \
		return NEXT(statvfs##bits)(file_system_path(&to, path), status);                   \
	}

DEFINE_STAT_CALLS()
DEFINE_STAT_CALLS(64)

ALIAS(__statfs, statfs);

INTERPOSE int statx(int dirfd, const char *path, int flags, unsigned int mask, struct statx *status)
{
	struct redirect to;
	int result = NEXT(statx)(dirfd, redirect(&to, dirfd, path, flags), flags, mask, status);

	if (result == 0)
		statx_correct(&to, dirfd, status);
	return result;
}

INTERPOSE int access(const char *path, int mode)
{
	return NEXT(access)(REDIRECTED(AT_FDCWD, path, 0), mode);
}

INTERPOSE int eaccess(const char *path, int mode)
{
	return NEXT(eaccess)(REDIRECTED(AT_FDCWD, path, 0), mode);
}

INTERPOSE int euidaccess(const char *path, int mode)
{
	return NEXT(euidaccess)(REDIRECTED(AT_FDCWD, path, 0), mode);
}

INTERPOSE int faccessat(int dirfd, const char *path, int mode, int flags)
{
	return NEXT(faccessat)(dirfd, REDIRECTED(dirfd, path, flags), mode, flags);
}

INTERPOSE long pathconf(const char *path, int name)
{
	return NEXT(pathconf)(REDIRECTED(AT_FDCWD, path, 0), name);
}

INTERPOSE ssize_t getxattr(const char *path, const char *name, void *value, size_t size)
{
	return NEXT(getxattr)(REDIRECTED(AT_FDCWD, path, 0), name, value, size);
}

INTERPOSE ssize_t lgetxattr(const char *path, const char *name, void *value, size_t size)
{
	return NEXT(lgetxattr)(REDIRECTED(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW), name, value, size);
}

INTERPOSE ssize_t listxattr(const char *path, char *list, size_t size)
{
	return NEXT(listxattr)(REDIRECTED(AT_FDCWD, path, 0), list, size);
}

INTERPOSE ssize_t llistxattr(const char *path, char *list, size_t size)
{
	return NEXT(llistxattr)(REDIRECTED(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW), list, size);
}

INTERPOSE int name_to_handle_at(int dirfd, const char *path, struct file_handle *handle,
				int *mount_id, int flags)
{
	const int at_flags = flags & AT_SYMLINK_FOLLOW ? 0 : AT_SYMLINK_NOFOLLOW;

	return NEXT(name_to_handle_at)(dirfd, REDIRECTED(dirfd, path, at_flags), handle, mount_id,
				       flags);
}

INTERPOSE int inotify_add_watch(int fd, const char *path, uint32_t mask)
{
	const int at_flags = mask & IN_DONT_FOLLOW ? AT_SYMLINK_NOFOLLOW : 0;

	return NEXT(inotify_add_watch)(fd, REDIRECTED(AT_FDCWD, path, at_flags), mask);
}

INTERPOSE int fanotify_mark(int fd, unsigned int flags, uint64_t mask, int dirfd, const char *path)
{
	const int at_flags = flags & FAN_MARK_DONT_FOLLOW ? AT_SYMLINK_NOFOLLOW : 0;

	return NEXT(fanotify_mark)(fd, flags, mask, dirfd, REDIRECTED(dirfd, path, at_flags));
}

INTERPOSE key_t ftok(const char *path, int project)
{
	return NEXT(ftok)(REDIRECTED(AT_FDCWD, path, 0), project);
}
