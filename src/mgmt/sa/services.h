/* mgmt/sa/services.h: the services that ports register, for as long as their leases last. */
#pragma once

#include "mgmt/sa/administrator.h"

extern const struct sa_kind sa_service_kind;

int services_create(struct sm *sm, struct error *err);
void services_destroy(struct sm *sm);

/* Registers the master's own, unless it is there. */
void services_add_own(struct sm *sm);
void services_forget(struct sm *sm);
