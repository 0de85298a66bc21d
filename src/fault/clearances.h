/* fault/clearances.h: lets posters carry the packets that no rule will fire for, and counts those
 * for the rules. A choice is a hash of a flow's count, so it is known ahead. */
#pragma once

#include "fault/flows.h"

void clearances_start(struct faults *faults);
void clearances_stop(struct faults *faults);
/* The service is about to count one more itself, so it takes back promises that it may not keep. */
void clearances_make_way(const struct fault *fault, struct flow_count *count);
/* The rule has ended, or the count is about to be freed. */
void clearances_forget(const struct fault *fault);
void clearances_forget_count(struct flow_count *count);
