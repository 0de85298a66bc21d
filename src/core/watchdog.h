/* core/watchdog.h: relieves a poster that keeps the service waiting.
 * It raises the poster's fence, and takes over once nothing can slip past that any more. */
#pragma once

#include "base/timer.h"
#include "datapath/view.h"

struct watchdog {
	struct view *view;
	struct timers *timers;
	struct timer timer;
	struct suspect {
		enum suspicion {
			SUSPICION_NONE,
			SUSPICION_WATCHED,
			SUSPICION_FENCED,    /* it may be past a test of the fence */
			SUSPICION_DISPLACED, /* it may be in a system call */
		} state;
		uint32_t steps;
		uint64_t since_ns; /* in this state */
		int32_t tid;	   /* in our namespace, once its call is spoiled */
		uint64_t ran_ns;   /* its processor time at that moment */
	} suspects[JOURNAL_SLOTS];
};

void watchdog_init(struct watchdog *watchdog, struct view *view, struct timers *timers);
void watchdog_stop(struct watchdog *watchdog);

/* If that poster does not get on, it is soon relieved. */
void watchdog_suspect(struct watchdog *watchdog, uint32_t slot);
/* The poster has left that slot with its fence raised. */
void watchdog_reopen(struct watchdog *watchdog, uint32_t slot);
/* Takes over from the threads of a process that has died. */
void watchdog_bury(struct watchdog *watchdog, uint32_t process);
