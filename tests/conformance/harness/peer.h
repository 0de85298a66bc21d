/* harness/peer.h: put side b in a process of its own. */
#pragma once

#include "harness/fixture.h"

#include <sys/types.h>

/* One process's view of the other. */
struct peer {
	pid_t pid; /* 0 in the child */
	int socket;
};

typedef void peer_body(struct fixture *f, const struct peer *parent);

/* As fork, but the child dies with its parent. */
pid_t child_fork(void);
/* The child must end with status 0. */
void child_join(pid_t pid);
void child_kill(pid_t pid);

/* Connects f->a to an f->b that a new process opens before it runs `body`. */
struct peer peer_start(struct fixture *f, peer_body *body);
/* Returns once both processes have called it. Waiting is a sleep in a system call. */
void peer_meet(const struct peer *peer);
