/* service/programs/programs.h: serves the preloaded library of every program on the fabric. */
#pragma once

#include "net/fabric.h"

struct programs;
struct waits;

struct programs_hooks {
	void *owner;
	/* The last attached process has gone. */
	void (*idle)(void *owner);
	/* A program is about to read `path`, counted from its node's root, such as
	 * "/sys/class/infiniband/rxe0/ports/1/counters/port_rcv_data". */
	void (*refresh)(void *owner, const struct node *node, const char *path);
	struct waits *waits; /* may be NULL */
};

/* Takes over `listener`, a non-blocking SOCK_SEQPACKET socket that listens on PROGRAM_SOCKET.
 * NULL on failure. */
struct programs *programs_create(struct loop *loop, struct fabric *fabric, int listener,
				 const struct programs_hooks *hooks, struct error *err);
void programs_destroy(struct programs *programs);

/* Call it before each wait of the loop. */
void programs_look(struct programs *programs);

/* Counts the processes that are attached. */
uint32_t programs_count(const struct programs *programs);
