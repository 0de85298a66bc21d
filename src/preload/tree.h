/* preload/tree.h: which names in /sys and /dev are the node's, and where their files really are.
 * A "view" is an absolute path as the program knows it, with no dots or doubled slashes.
 * Call these only inside a fabric. */
#pragma once

#include "base/util.h"

/* Far more than any path in the tree needs, yet little for a signal handler's stack. */
#define TREE_PATH_MAX 1024

#define TREE_ROOT_MAX 32

/* A path of the directory that holds the node's sys/ and dev/. It is in `buffer` if the process has
 * lost its way there, by chroot or setuid. Keeps errno. */
const char *tree_root(char buffer[TREE_ROOT_MAX]);

/* Whether some component of `path` could be the way into the tree. Makes no system call. */
bool tree_mentioned(const char *path);

bool tree_owns(const char *view);

/* Whether listings of this directory of the host should show the tree's entries in it. */
bool tree_shows_in(const char *view);

/* The view of a path that the kernel reported, as a pointer into it. NULL outside the tree. */
const char *tree_view(const char *real);

/* Rewrites a path that the kernel reported, which may be NULL, as its view. Returns it. */
char *tree_hide_root(char *real);

/* The kernel's path of an open directory, or of AT_FDCWD. Keeps errno. */
bool tree_real_directory(int dirfd, char real[TREE_PATH_MAX]);

/* Whether an open directory, or AT_FDCWD, can be in the tree. Until a process goes there, its
 * relative paths need no system call. Once true, it stays true. */
bool tree_may_hold(int dirfd);
void tree_note_open(void);
void tree_note_chdir(void);
