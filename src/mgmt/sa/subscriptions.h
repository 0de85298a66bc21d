/* mgmt/sa/subscriptions.h: who wants to hear of which traps (IBA 13.4.11). */
#pragma once

#include "mgmt/sa/administrator.h"
#include "proto/mad/smp.h"

extern const struct sa_kind sa_inform_kind, sa_subscriber_kind;

int subscriptions_create(struct sm *sm, struct error *err);
void subscriptions_destroy(struct sm *sm);

/* Reports one of the manager's own traps, 64 to 67. */
void subscriptions_announce(struct sm *sm, enum trap_number trap, struct bytes gid);
/* Reports the notice of a trap that a device sent. */
void subscriptions_forward(struct sm *sm, struct bytes notice, uint32_t issuer_lid);
/* Takes a ReportResp. */
void subscriptions_receive(struct sm *sm, struct bytes mad);

/* Drops the subscribers that are out of reach, and tells the rest which ports came and went. */
void subscriptions_review(struct sm *sm);
void subscriptions_forget(struct sm *sm);
