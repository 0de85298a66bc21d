/* uapi/readiness.h: a descriptor for a program that is readable while something waits for it in
 * the service. The program only ever peeks at it (preload/waiting.h), and sees it hang up if the
 * service dies. */
#pragma once

#include "base/util.h"

struct readiness {
	int ours, theirs; /* the ends of a socket pair, which holds one byte while raised */
	bool raised;
};

/* Returns the program's descriptor, or -errno. */
int readiness_open(struct readiness *readiness);
void readiness_close(struct readiness *readiness);

/* Call it for each arrival: every one is an edge for EPOLLET, as under the kernel. */
void readiness_raise(struct readiness *readiness);
void readiness_clear(struct readiness *readiness);
