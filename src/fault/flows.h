/* fault/flows.h: what a rule keeps for each flow, and for how long. It ends with the rule, or soon
 * after one of the flow's queue pairs, so that a later one with the same number starts afresh. */
#pragma once

#include "fault/action.h"

#define FLOW_ENDS 2

/* What `nth`, `rate` and `ber` count: a flow's packets, or for a trigger a node's messages. */
struct flow_count {
	struct flow_key key;
	struct fault *fault;
	uint64_t salt, packets;
	/* The rule chooses none after `packets` and up to here, if they have at most `bits`. */
	uint64_t clear_until, bits;
	uint64_t promised;	/* to clearances, of those */
	struct list claims;	/* of those clearances */
	uint64_t held_until_ns; /* by a `cap` */
	/* It is on the lists of its queue pairs, or else among the orphans once one has gone. */
	struct flow_tie {
		struct list link;
		struct flow_count *count;
	} ties[FLOW_ENDS];
	struct list orphan_link;
};

/* Makes the count unless there is one. NULL when memory runs out. */
struct flow_count *fault_count_of(struct fault *fault, const struct fault_flow *flow);
void fault_forget_counts(struct fault *fault);

void flows_start(struct faults *faults);
void flows_stop(struct faults *faults);
