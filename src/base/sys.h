/* base/sys.h: system calls made directly, for code that runs inside the user's program.
 * They pass by our own interposers, by libraries that patch mmap, and by thread cancellation.
 * Each returns as its libc namesake does. */
#pragma once

#include <fcntl.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/types.h>
#include <unistd.h>

static inline int sys_open(const char *path, int flags)
{
	return (int)syscall(SYS_openat, AT_FDCWD, path, flags, 0);
}

static inline int sys_close(int fd)
{
	return (int)syscall(SYS_close, fd);
}

static inline int sys_fcntl(int fd, int command, long argument)
{
	return (int)syscall(SYS_fcntl, fd, command, argument);
}

static inline ssize_t sys_read(int fd, void *data, size_t length)
{
	return syscall(SYS_read, fd, data, length);
}

static inline ssize_t sys_write(int fd, const void *data, size_t length)
{
	return syscall(SYS_write, fd, data, length);
}

static inline ssize_t sys_pread(int fd, void *data, size_t length, uint64_t offset)
{
	return syscall(SYS_pread64, fd, data, length, offset);
}

static inline ssize_t sys_pwrite(int fd, const void *data, size_t length, uint64_t offset)
{
	return syscall(SYS_pwrite64, fd, data, length, offset);
}

static inline void *sys_mmap(void *at, size_t length, int prot, int flags, int fd, uint64_t offset)
{
	return (void *)syscall(SYS_mmap, at, length, prot, flags, fd, offset);
}

static inline int sys_munmap(void *at, size_t length)
{
	return (int)syscall(SYS_munmap, at, length);
}

static inline int sys_madvise(void *at, size_t length, int advice)
{
	return (int)syscall(SYS_madvise, at, length, advice);
}
