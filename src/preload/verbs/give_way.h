/* preload/verbs/give_way.h: has a thread that polls in vain yield to the fabric's other spinners
 * and to the service, if they share its processor. datapath/turns.h decides when. Such a thread
 * also receives from the wire; see datapath/wire.h. */
#pragma once

#include "datapath/turns.h"

#define POLLS_PER_LOOK 8

struct polling_thread {
	uint32_t empty_polls; /* since its last look or work */
	bool has_socket;      /* at its last look, a wire had lent it one */
	struct spinner spinner;
};

extern _Thread_local struct polling_thread polling_thread
	__attribute__((tls_model("initial-exec")));

/* Keeps errno. */
void give_way_if_crowded(void);

/* The thread may be about to sleep. Keeps errno. */
void give_way_note_arming(void);

/* For a post, or anything else that shows that the thread is not just waiting. */
static inline void give_way_note_work(void)
{
	polling_thread.empty_polls = 0;
	spinner_end_wait(&polling_thread.spinner);
}

/* Follows a poll, once the provider has released the CQ's lock or has found something. */
static inline void give_way_note_poll(bool has_found)
{
	if (has_found)
		give_way_note_work();
	else if (unlikely(++polling_thread.empty_polls >= POLLS_PER_LOOK))
		give_way_if_crowded();
}
