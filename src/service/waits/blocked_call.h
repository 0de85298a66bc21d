/* service/waits/blocked_call.h: reads in /proc the system call in which a thread sleeps, and the
 * descriptors that it waits for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

enum call_kind {
	CALL_OTHER,
	CALL_NONE, /* the thread runs, or yields */
	CALL_READ,
	CALL_WRITE,
	CALL_OPEN,
	CALL_POLL,
	CALL_SELECT,
	CALL_EPOLL,
	CALL_FUTEX,
	CALL_SLEEP,
};

struct awaited {
	uint32_t fd;
	bool is_read;	  /* otherwise the thread waits for room, or for a hang-up */
	const char *link; /* the start of its link in /proc; empty once it is closed */
	ino_t inode;	  /* of a pipe or a socket, and else 0 */
};

struct blocked_call {
	/* The caller gives these three. */
	int directory; /* the thread's own, in /proc */
	int memory_fd; /* reads its process's memory */
	void (*visit)(struct blocked_call *call, const struct awaited *awaited);

	enum call_kind kind;
	bool is_timed;
	bool is_incomplete;   /* some of its descriptors could not be told */
	uint32_t descriptors; /* so far */
};

/* Visits each descriptor, with an epoll descriptor's members in its place. False if the thread has
 * gone, or Yama hides its call. */
bool blocked_call_read(struct blocked_call *call);
/* Visits one descriptor of the thread's in the same way. */
void blocked_call_follow(struct blocked_call *call, uint32_t fd, bool is_read);
