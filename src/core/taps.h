/* core/taps.h: reads what executors have put into their taps (datapath/tap.h), and passes it on to
 * the capture and the fault rules. A timer does so while there is traffic. Whoever is about to
 * show or change what those know calls taps_drain first. */
#pragma once

#include "base/loop.h"
#include "datapath/tap.h"

struct qp_record;
struct registry;

/* What the fault rules do for the messages that executors carry. */
struct clearance_hooks {
	/* Gives the passage a clearance that fits it, and reaches as far as the rules allow. NULL
	 * if it can have none. The caller holds the sender's lock, and has drained the taps. */
	struct clearance *(*renew)(struct registry *registry, const struct passage *passage,
				   uint32_t slack);
	void (*count)(struct registry *registry, const struct tap_record *record);
	/* Follows the records of one drain. */
	void (*extend)(struct registry *registry);
	/* Takes all of a quiesced queue pair's clearances back. */
	void (*withdraw)(struct registry *registry, struct qp *qp);
};

struct taps {
	struct timer timer;
	uint64_t period_ns;
	uint64_t drained_ns; /* the fabric's time at the last taps_drain */
	bool has_traffic;    /* since the timer's last look */
	bool is_draining;
	const struct clearance_hooks *hooks; /* may be NULL */
};

void taps_start(struct registry *registry);
void taps_stop(struct registry *registry);
/* An executor has begun to use its tap. */
void taps_watch(struct registry *registry);

/* Passes on every message that has ended, and captures the requests that are landing. */
void taps_drain(struct registry *registry);
/* The same, but only once in a round of the loop. It precedes each packet of the service's own. */
void taps_catch_up(struct registry *registry);

/* These two serve struct service_steps. */
bool taps_drain_view(struct view *view);
struct clearance *taps_renew_clearance(struct view *view, const struct passage *passage,
				       uint32_t slack);
/* For a quiesced queue pair that is being reset. */
void taps_forget_qp(struct qp_record *record);
