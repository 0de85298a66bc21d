/* service/guardian.h: a process that sleeps beside the service, and acts if that is killed.
 * It fails every queue pair, ends every wait, and removes the fabric's directory. The two share
 * one table of descriptors, so nothing is ever passed, and nothing closes until it has acted. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct guardian {
	const char *directory;
	pid_t pid;		 /* 0 while there is none */
	struct testament *notes; /* in memory that both share */
};

/* Call it while the service is small, since its memory is copied. A fabric also works without a
 * guardian, as where the process limit leaves no room for one. */
void guardian_start(struct guardian *guardian, const char *directory);
/* From now on there are programs to look after. -1 ends that. */
void guardian_set_memory(struct guardian *guardian, int memory_fd);
/* Call this after SIGCHLD. It replaces a guardian that was killed. */
void guardian_review(struct guardian *guardian);

/* From now on the service's end is no crash, even if a signal cuts it short. */
void guardian_expect_end(struct guardian *guardian);
/* Ends the service, and leaves the programs that are still attached to the guardian. Unless that
 * `stays`, it ends before they do. */
_Noreturn void guardian_take_over(struct guardian *guardian, bool stays);
/* Kills the guardian, and waits for its end. */
void guardian_dismiss(struct guardian *guardian);
