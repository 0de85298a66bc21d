/* mgmt/sm/opa/dialect.h: speaks to Omni-Path's agents. */
#pragma once

#include "mgmt/sm/dialect.h"
#include "mgmt/sm/sm.h"

extern const struct sm_dialect opa_dialect;

/* Does nothing on InfiniBand. */
int opa_dialect_create(struct sm *sm, struct error *err);
void opa_dialect_destroy(struct sm *sm);
