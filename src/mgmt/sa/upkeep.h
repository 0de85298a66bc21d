/* mgmt/sa/upkeep.h: what a sweep and an election mean for the records that clients have set. */
#pragma once

#include "mgmt/sm/sm.h"

/* The last of a master's sweep. */
extern const struct sm_stage sa_notify_stage;

/* For a manager that stops being the master. Clients register again with the next. */
void sa_forget_clients(struct sm *sm);
