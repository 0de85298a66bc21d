/* fault/clearances.h: lets posters carry the packets that no rule will fire for, and counts those
 * for the rules. A choice is a hash of a flow's count, so it is known ahead. */
#pragma once

#include "fault/action.h"

/* What `nth`, `rate` and `ber` count: a flow's packets, or for a trigger a node's messages. */
struct flow_count {
	struct flow_key key;
	uint64_t salt, packets;
	/* The rule chooses none after `packets` and up to here, if they have at most `bits`. */
	uint64_t clear_until, bits;
	uint64_t promised;  /* to clearances, of those */
	struct list claims; /* of those clearances */
};

/* NULL when memory runs out. */
struct flow_count *fault_count_of(struct fault *fault, const struct fault_flow *flow);

void clearances_start(struct faults *faults);
void clearances_stop(struct faults *faults);
/* The service is about to count one more itself, so it takes back promises that it may not keep. */
void clearances_make_way(const struct fault *fault, struct flow_count *count);
/* The rule's counts are about to be freed. */
void clearances_forget(const struct fault *fault);
