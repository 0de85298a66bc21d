#include "fault/events.h"

#include "datapath/explain.h"
#include "fault/event_effects.h"
#include "fault/faults.h"
#include "fault/match.h"

#include <errno.h>

/* For the changes that nothing announces, such as the first packet to a queue pair in RTR. */
#define SEARCH_PERIOD_NS (20 * NS_PER_MS)
#define ASYNC(name, scope)                                                                         \
	{                                                                                          \
#name, EVENT_OF_##scope, IBV_EVENT_##name                                          \
	}
#define CM(name)                                                                                   \
	{                                                                                          \
#name, EVENT_OF_CM, CM_FAULT_##name                                                \
	}

static const struct event_kind kinds[] = {
	ASYNC(DEVICE_FATAL, DEVICE),
	ASYNC(QP_FATAL, QP),
	ASYNC(QP_REQ_ERR, QP),
	ASYNC(QP_ACCESS_ERR, QP),
	ASYNC(QP_LAST_WQE_REACHED, QP),
	ASYNC(COMM_EST, QP),
	ASYNC(SQ_DRAINED, QP),
	ASYNC(PATH_MIG, QP),
	ASYNC(PATH_MIG_ERR, QP),
	ASYNC(CQ_ERR, CQ),
	ASYNC(SRQ_ERR, SRQ),
	ASYNC(SRQ_LIMIT_REACHED, SRQ),
	ASYNC(PORT_ERR, PORT),
	ASYNC(PORT_ACTIVE, PORT),
	ASYNC(LID_CHANGE, PORT),
	ASYNC(PKEY_CHANGE, PORT),
	ASYNC(GID_CHANGE, PORT),
	ASYNC(SM_CHANGE, PORT),
	ASYNC(CLIENT_REREGISTER, PORT),
	CM(ADDR_ERROR),
	CM(ROUTE_ERROR),
	CM(CONNECT_ERROR),
	CM(UNREACHABLE),
	CM(REJECTED),
	CM(DISCONNECTED),
	CM(DEVICE_REMOVAL),
	CM(MULTICAST_ERROR),
	CM(ADDR_CHANGE),
	/* It follows a disconnection. */
	{ "TIMEWAIT_EXIT", EVENT_OF_CM, CM_FAULT_DISCONNECTED },
};

int value_parse_event(const char *text, void *value, struct error *err)
{
	const char *name = word_without(word_without(text, "IBV_EVENT_"), "RDMA_CM_EVENT_");
	char valid[512] = "";

	for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
		if (strcasecmp(name, kinds[i].name) == 0) {
			*(const struct event_kind **)value = &kinds[i];
			return 0;
		}
		word_list_add(valid, sizeof(valid), kinds[i].name);
	}
	return fail(err, EINVAL, "the types are %s", valid);
}

static bool is_searching(const struct fault *fault)
{
	return fault->state == FAULT_ACTIVE && fault->rule.action->target == TARGET_EVENT;
}

/* Without `rate`, an event happens once. */
static void end_if_spent(struct fault *fault)
{
	if (fault->fired && !rule_has(&fault->rule, KEY_RATE))
		fault_end(fault);
}

static struct flow_key key_of(const struct event_target *target)
{
	return (struct flow_key){
		.sgid = gid_from_guid(0, target->device ? target->device->hca->index : 0),
		.source_qpn = target->number,
	};
}

static bool remember(struct fault *fault, const struct event_target *target)
{
	const struct flow_key key = key_of(target);

	return flow_tree_add(&fault->flows, &key, sizeof(key));
}

static bool selects(const struct fault *fault, const struct event_target *target)
{
	return rule_selects_owner(&fault->rule, target->own, target->own, target->peer);
}

static bool chooses(struct fault *fault, const struct event_target *target)
{
	if (!rule_chooses(&fault->rule, fault->salt, ++fault->matched))
		return false;
	fault->fired++;
	explain(&fault->faults->fabric->registry->view, EXPLAIN_FAULT,
		(struct explain_subject){ target->device ? target->device->hca : NULL, target->pid,
					  target->own.qpn },
		"the event %s comes from fault rule %u (%s)", fault->rule.event->name, fault->id,
		fault->rule.text);
	return true;
}

bool fault_event_may_hit(const struct fault *fault, const struct event_target *target)
{
	const struct flow_key key = key_of(target);

	return selects(fault, target) && !flow_tree_find(&fault->flows, &key);
}

bool fault_event_hits(struct fault *fault, const struct event_target *target)
{
	return fault_event_may_hit(fault, target) && remember(fault, target) &&
	       chooses(fault, target);
}

bool fault_event_replaces(struct faults *faults, enum cm_fault type,
			  const struct event_target *target)
{
	list_for_each(fault, &faults->all, struct fault, link) {
		if (is_searching(fault) && fault->rule.event->scope == EVENT_OF_CM &&
		    fault->rule.event->type == (int)type && selects(fault, target) &&
		    chooses(fault, target)) {
			end_if_spent(fault);
			return true;
		}
	}
	return false;
}

static void search(struct timer *timer)
{
	struct faults *faults = container_of(timer, struct faults, events.search);
	const struct registry *registry = faults->fabric->registry;

	list_for_each(fault, &faults->all, struct fault, link) {
		if (!is_searching(fault))
			continue;
		if (fault->rule.event->scope != EVENT_OF_CM)
			for (uint32_t index = 0; index < registry->device_count; index++)
				event_search_device(fault, registry->devices[index]);
		else if (faults->events.search_cm)
			faults->events.search_cm(fault);
		end_if_spent(fault);
		if (is_searching(fault) && !timer_armed(timer))
			timer_arm_after(faults->holding.timers, timer, SEARCH_PERIOD_NS);
	}
}

void fault_events_search_soon(struct faults *faults)
{
	if (faults->active_count)
		timer_arm_after(faults->holding.timers, &faults->events.search, 0);
}

static void device_is_used(struct device *device)
{
	if (device->node)
		fault_events_search_soon(device->node->fabric->faults);
}

void fault_events_init(struct faults *faults)
{
	timer_init(&faults->events.search, search);
	faults->fabric->registry->device_is_used = device_is_used;
}
