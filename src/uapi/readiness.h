/* uapi/readiness.h: a descriptor for a program that is readable while something waits for it in
 * the service. The program never takes anything from it (preload/waiting.h), and sees it hang up if
 * the service dies. */
#pragma once

#include "base/util.h"

struct readiness {
	int fd;	   /* the writing end of a pipe, which holds bytes while raised */
	int spare; /* given up to clear the pipe when descriptors have run out */
};

/* Returns the program's descriptor, or -errno. `*our_end` hangs up when that has been closed. */
int readiness_open(struct readiness *readiness, int *our_end);
void readiness_close(struct readiness *readiness);

/* Call it for each arrival: every one is an edge for EPOLLET, as under the kernel. */
void readiness_raise(struct readiness *readiness);
void readiness_clear(struct readiness *readiness);
