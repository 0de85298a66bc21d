/* mgmt/sm/discovery.h: brings the model up to date by directed route. Flags in the model say what
 * is to be read; each answer sets more of them, and a failure leaves its own for the next sweep. */
#pragma once

#include "mgmt/sm/sm.h"

extern const struct sm_stage discovery_stage;

int discovery_create(struct sm *sm, struct error *err);
void discovery_destroy(struct sm *sm);
