/* The calls that ask about a file: its status, access, attributes and file system. */
#include "preload/devices/devices.h"
#include "preload/library.h"
#include "preload/paths/paths.h"
#include "proto/service/sysfs_names.h"

#include <sys/fanotify.h>
#include <sys/inotify.h>
#include <sys/ipc.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>

#define DEVICE_MODE (S_IFCHR | 0666)

static atomic_bool has_device_paths;

void status_note_device_path(void)
{
	has_device_paths = true;
}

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
