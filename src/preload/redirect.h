/* preload/redirect.h: turns a path that a program gave into the one to give the kernel.
 * Nothing here allocates or changes errno. */
#pragma once

#include "preload/tree.h"

#include <sys/types.h>

enum redirect_place {
	PLACE_HOST,
	PLACE_TREE,
	PLACE_DEVICE, /* a file in the tree that stands for a character device */
};

struct redirect {
	enum redirect_place place;
	const char *path; /* the program's own, or an absolute one */
	const char *view; /* unless the place is PLACE_HOST */
	dev_t device;	  /* of a PLACE_DEVICE */
	char buffer[TREE_PATH_MAX];
};

/* Fills `to` and returns to->path. Of the flags, only AT_SYMLINK_NOFOLLOW counts. A live file is
 * brought up to date first, so that stat and a following open find the same one. */
const char *redirect(struct redirect *to, int dirfd, const char *path, int at_flags);

/* The path alone, valid until the calling function returns. */
#define REDIRECTED(dirfd, path, at_flags)                                                          \
	redirect((struct redirect *)__builtin_alloca(sizeof(struct redirect)), dirfd, path,        \
		 at_flags)

/* libc's headers say that paths are never NULL, so the compiler drops a plain test. Programs do
 * pass NULL: to learn from EFAULT that statx exists, for one. */
static inline bool path_is_empty(const char *path)
{
	__asm__("" : "+r"(path));
	return !path || !*path;
}
