/* core/takeover.h: takes over from a poster that keeps the service waiting, or has died.
 * The watchdog raises its fence. Once nothing can slip past that, what the poster was in the middle
 * of is finished from its journal, and what it held is freed. That part needs only the shared
 * contexts. */
#pragma once

#include "base/loop.h"
#include "datapath/executor.h"
#include "datapath/view.h"

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* What the service and its guardian do in a poster's stead; see core/steps.c. */
extern const struct service_steps service_steps;

/* For a slot whose fence is raised, or whose process has died. Once the poster has left it, this
 * relieves it if need be and opens the slot again. False while that cannot be done. */
bool takeover_reopen(struct view *view, struct journal *journal);

/* The guardian takes over the slot of the service in the same way, and makes that its own. */
void takeover_service(struct view *view);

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
