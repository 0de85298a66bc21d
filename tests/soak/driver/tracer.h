/* soak/driver/tracer.h: single-steps the thread that executes a victim's requests, from one change
 * of shared state to the next. A change is a store to the fabric's memory, a system call, or
 * the moment between a test of the fence and the store that it guards. */
#pragma once

#include "board.h"

#define TRACER_MAX_PAGES 2048
#define TRACER_REFUSED 77 /* the exit status where ptrace is not allowed */

struct tracer {
	pid_t thread;
	uint64_t sequence_field; /* the address of its `rseq_cs` */
	long sequence;		 /* the last value that it stored there */
	uint8_t *memory;	 /* our mapping of the fabric's */
	size_t memory_bytes, page_bytes;
	uint32_t page_count;
	uint64_t offsets[TRACER_MAX_PAGES]; /* of the pages that the victim has touched */
	uint8_t *copies;
};

/* Of a verbs program. On hns that is the thread which watches the doorbells, and the only other. */
pid_t tracer_find_poster(pid_t pid);
/* Halts the thread. */
void tracer_attach(struct tracer *tracer, const struct actor *victim, pid_t thread);
/* Runs one instruction, or up to a guarded store. True if it made a change. */
bool tracer_step(struct tracer *tracer);
/* Lets the thread run on. */
void tracer_detach(const struct tracer *tracer);
void tracer_free(const struct tracer *tracer);
