/* soak/verbs/round.h: a lane's traffic, and the checks on each completion.
 * An end begins a round once its last has completed and the peer's has arrived. */
#pragma once

#include "end.h"

void round_advance(struct end *end);
void completions_drain(void);
