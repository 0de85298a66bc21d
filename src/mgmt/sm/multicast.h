/* mgmt/sm/multicast.h: keeps the switches' multicast tables in step with the groups and the cables.
 */
#pragma once

#include "mgmt/sa/administrator.h"
#include "mgmt/sm/multicast_table.h"

extern const struct sm_stage multicast_stage;

int multicast_create(struct sm *sm, struct error *err);
void multicast_destroy(struct sm *sm);

/* For a switch that is being written to. */
const struct multicast_table *multicast_wanted(const struct sm *sm, uint32_t node);

/* The group with this index has come, gone or changed its members. Its tree follows soon. */
void multicast_group_changed(struct sm *sm, uint32_t index);
/* For a handler that has succeeded: gives the status to return, such that the client hears only
 * once the switches have every change made so far. */
uint16_t multicast_answer_when_written(struct sa_query *query);
