/* cli/top/rates.h: works out rates from two snapshots of traffic. */
#pragma once

#include <jansson.h>

/* Gives each node, port and queue pair of `now` its rates, and puts the busiest first. `before` may
 * be NULL, which makes all rates 0. */
void rates_add(json_t *now, const json_t *before);
