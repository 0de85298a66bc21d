/* service/option_conflicts.h: finds options that contradict each other or a running fabric. */
#pragma once

#include "net/fabric.h"

#include <jansson.h>

/* Fails if no fabric can start with these together. */
int fabric_options_check_new(const struct fabric_options *options, struct error *err);
/* Fails if `given` would change `running`. An option that is not given contradicts nothing. */
int fabric_options_check_running(const struct fabric_options *running, const json_t *given,
				 struct error *err);
