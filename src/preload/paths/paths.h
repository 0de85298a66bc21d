/* preload/paths/paths.h: which names in /sys and /dev are the node's, and where their files really
 * are. A "view" is an absolute path as the program knows it, with no dots or doubled slashes. Call
 * these only inside a fabric. */
#pragma once

#include "base/util.h"

#include <dirent.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/types.h>

/* Far more than any path in the tree needs, yet little for a signal handler's stack. */
#define TREE_PATH_MAX 1024

#define TREE_ROOT_MAX 32

/* A path of the directory that holds the node's sys/ and dev/. It is in `buffer` if the process has
 * lost its way there, by chroot or setuid. Keeps errno. */
const char *tree_root(char buffer[TREE_ROOT_MAX]);

/* Whether some component of `path` could be the way into the tree. Makes at most one system call in
 * a process. */
bool tree_mentioned(const char *path);

bool tree_owns(const char *view);

/* Whether listings of this directory of the host should show the tree's entries in it. */
bool tree_shows_in(const char *view);

/* Whether a path leads into the tree, or to a directory above it. It may be called outside a fabric
 * too. Keeps errno. */
bool tree_is_near(int dirfd, const char *path);

/* A path in the tree is on the file system of the host's directory that it appears in. */
static inline const char *tree_mount_point(const char *view)
{
	return has_prefix(view, "/sys/") ? "/sys" : "/dev";
}

/* The view of a path that the kernel reported, which it may rewrite and points into. NULL outside
 * the tree. */
const char *tree_view(char *real);

/* Rewrites a path that the kernel reported, which may be NULL, as its view. Returns it. */
char *tree_hide_root(char *real);

/* The kernel's path of an open directory, or of AT_FDCWD. Keeps errno. */
bool tree_real_directory(int dirfd, char real[TREE_PATH_MAX]);

/* Whether an open directory, or AT_FDCWD, can be in the tree. Until a process goes there, its
 * relative paths need no system call. Once true, it stays true. */
bool tree_may_hold(int dirfd);
void tree_note_open(void);
void tree_note_chdir(void);

/* Turns a path that a program gave into the one to give the kernel.
 * Nothing here allocates or changes errno. */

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
	bool met_link;	  /* unless the place is PLACE_HOST */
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

/* The steps that libc's functions share with the same calls made by number. */

enum opening {
	OPEN_PATH, /* libc opens to->path */
	OPEN_DEVICE,
	OPEN_SETTING, /* for writing */
	OPEN_REFUSED, /* with errno set */
};

enum opening open_decide(struct redirect *to, int dirfd, const char *path, int flags);
/* For any opening but OPEN_PATH. Returns as open does. */
int open_ourselves(enum opening opening, const struct redirect *to, int flags);

/* A device has been opened with O_PATH, which gives a descriptor of its plain file. */
void status_note_device_path(void);
/* These make the status of a device's file that of the device. */
void status_correct(struct redirect *to, int dirfd, struct stat *status);
void statx_correct(struct redirect *to, int dirfd, struct statx *status);

/* The path to give statfs. */
const char *file_system_path(struct redirect *to, const char *path);
/* The same for a descriptor; NULL if the kernel's own answer is right. */
const char *file_system_holding(int fd);

/* Corrects what readlinkat has returned for the kernel's `path`. */
ssize_t hide_root_in_link(int dirfd, const char *path, char *target, size_t size, ssize_t length);
const char *redirect_chdir(struct redirect *to, const char *path);
/* As getdents64. */
ssize_t listing_fill(int fd, void *records, size_t size);

enum change {
	CHANGE_CREATE,
	CHANGE_REMOVE,
	CHANGE_WRITE,
	CHANGE_OWNED, /* what only a file's owner may change */
};

/* If so, it sets errno. If not, `*path` becomes the one to give the kernel. */
bool change_is_refused(enum change change, int dirfd, const char **path, struct redirect *to,
		       int at_flags);

bool is_path_call(long number);
/* Returns as libc's `syscall` does. */
long path_call(long number, const long arguments[6]);
