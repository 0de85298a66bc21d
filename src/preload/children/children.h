/* preload/children/children.h: keeps the programs that a process starts on its fabric.
 * A child of vfork calls this too, so nothing here allocates or writes to a static variable. */
#pragma once

#include <stdbool.h>

/* A program that is about to start, by any of libc's forms of exec and spawn. */
struct child {
	int dirfd;	  /* with `path` and `at_flags`, names the file as for execveat */
	const char *path; /* looked for in the caller's PATH if `searches` and it has no slash */
	int at_flags;
	bool searches;
	char *const *argv;
	char *const *envp;
	/* Makes the caller's own call with the fields above, and returns what that does. */
	int (*start)(const struct child *child);
	const void *spawn; /* the further arguments of a spawn; NULL for an exec */
};

/* Every program starts here. Its environment gets back what it has lost of the fabric's. */
int child_start(struct child child);

/* As the system call, by way of child_start. */
int child_execveat(int dirfd, const char *path, char *const *argv, char *const *envp, int flags);
