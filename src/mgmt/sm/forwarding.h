/* mgmt/sm/forwarding.h: keeps the routes up with the model, and the linear tables with the routes.
 */
#pragma once

#include "mgmt/sm/sm.h"

extern const struct sm_stage routing_stage, linear_tables_stage;

int forwarding_create(struct sm *sm, struct error *err);
void forwarding_destroy(struct sm *sm);
