/* preload/identity.h: tells whether a number still names the file that it named. A raw system call,
 * or libc itself, can close it unseen, and the program may then have opened anything there. */
#pragma once

#include "base/sys.h"

#include <errno.h>
#include <stdbool.h>
#include <sys/stat.h>

struct identity {
	dev_t device;
	ino_t inode;
};

/* All zero if `fd` is closed. Keeps errno. */
static inline struct identity identity_of(int fd)
{
	const int saved_errno = errno;
	struct stat status;

	if (!syscall(SYS_newfstatat, fd, "", &status, AT_EMPTY_PATH))
		return (struct identity){ status.st_dev, status.st_ino };
	errno = saved_errno;
	return (struct identity){ 0 };
}

static inline bool identity_holds(const struct identity *identity, int fd)
{
	const struct identity now = identity_of(fd);

	return now.inode == identity->inode && now.device == identity->device;
}
