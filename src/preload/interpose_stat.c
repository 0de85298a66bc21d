/* The calls that ask about a file: its status, access, attributes and file system. */
#include "preload/device.h"
#include "preload/next.h"
#include "preload/redirect.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <unistd.h>

#define DEVICE_MODE (S_IFCHR | 0666)

/* An empty path that the kernel accepted means the descriptor itself. */
static bool is_device(struct redirect *to, int dirfd)
{
	if (path_is_empty(to->path))
		return device_number(dirfd, &to->device);
	return to->place == PLACE_DEVICE;
}

/* `call` is libc's way to fill `status`, a struct stat or stat64, for to.path. */
#define STAT(dirfd, path, flags, status, call)                                                     \
	({                                                                                         \
		struct redirect to;                                                                \
		redirect(&to, dirfd, path, flags);                                                 \
		int result = (call);                                                               \
		if (result == 0 && is_device(&to, dirfd)) {                                        \
			(status)->st_mode = DEVICE_MODE;                                           \
			(status)->st_rdev = to.device;                                             \
			(status)->st_nlink = 1;                                                    \
			(status)->st_size = 0;                                                     \
			(status)->st_blocks = 0;                                                   \
		}                                                                                  \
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

/* A path in the tree is on the file system of the host's directory that it appears in. */
static const char *file_system_path(struct redirect *to, const char *path)
{
	redirect(to, AT_FDCWD, path, 0);
	if (to->place == PLACE_HOST || NEXT(access)(to->path, F_OK) != 0)
		return to->path;
	return has_prefix(to->view, "/sys/") ? "/sys" : "/dev";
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
	INTERPOSE int statvfs##bits(const char *path, struct statvfs##bits *status)                \
	{                                                                                          \
		struct redirect to;                                                                \
		return NEXT(statvfs##bits)(file_system_path(&to, path), status);                   \
	}

DEFINE_STAT_CALLS()
DEFINE_STAT_CALLS(64)

INTERPOSE int statx(int dirfd, const char *path, int flags, unsigned int mask, struct statx *status)
{
	struct redirect to;
	int result = NEXT(statx)(dirfd, redirect(&to, dirfd, path, flags), flags, mask, status);

	if (result == 0 && is_device(&to, dirfd)) {
		status->stx_mode = DEVICE_MODE;
		status->stx_rdev_major = major(to.device);
		status->stx_rdev_minor = minor(to.device);
		status->stx_nlink = 1;
		status->stx_size = 0;
		status->stx_blocks = 0;
	}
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
