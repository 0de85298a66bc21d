#include "mgmt/sa/upkeep.h"

#include "mgmt/sa/groups.h"
#include "mgmt/sa/services.h"
#include "mgmt/sa/subscriptions.h"

static bool notify(struct sm *sm)
{
	services_add_own(sm);
	subscriptions_review(sm);
	return false;
}

const struct sm_stage sa_notify_stage = { "notify", .begin = notify };

void sa_forget_clients(struct sm *sm)
{
	subscriptions_forget(sm);
	services_forget(sm);
	groups_forget(sm);
}
