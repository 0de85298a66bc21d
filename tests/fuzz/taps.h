/* fuzz/taps.h: lets the input damage the datagrams that the service sends to itself. */
#pragma once

#include "fuzz/choices.h"

/* At the start of an input. */
void taps_reset(void);
/* From now on, the input may damage what the service's own agents receive. */
void tap_builtin_agents(void);
/* Chooses how many datagrams pass before the next that is damaged. */
fuzz_step aim_tap;
/* For each datagram that a tap sees. */
bool tap_is_due(void);
