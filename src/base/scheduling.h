/* base/scheduling.h: what we ask of the kernel's scheduler, and learn from it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Lets this thread take a processor from programs that spin. Needs no privilege, and changes
 * neither the policy nor the share of processor time. */
void scheduling_ask_for_prompt_wakeups(void);

/* Runs this thread on that processor for a moment. False if it may not. */
bool scheduling_visit(uint32_t processor);

struct thread_status {
	char state;	/* the letter that ps shows */
	uint64_t ticks; /* of processor time, each 10 ms */
};

/* With `tid` 0, of the whole process. False if it cannot be read. */
bool scheduling_read_status(int32_t pid, int32_t tid, struct thread_status *status);
