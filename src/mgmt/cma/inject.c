/* mgmt/cma/inject.c: the events of rdma_cm that fault rules cause. */
#include "fault/action.h"
#include "mgmt/cma/internal.h"

#include <errno.h>

static const struct attempt_end {
	enum cm_fault fault;
	struct cma_event event;
} attempt_ends[] = {
	{ CM_FAULT_UNREACHABLE, { CMA_EVENT_UNREACHABLE, .status = -ETIMEDOUT } },
	{ CM_FAULT_CONNECT_ERROR, { CMA_EVENT_CONNECT_ERROR, .status = -ECONNABORTED } },
	{ CM_FAULT_REJECTED, { CMA_EVENT_REJECTED, .status = CM_REJECT_CONSUMER } },
};

static struct event_target target_of(const struct cma_id *id)
{
	struct cma_place peer = { 0 };

	if (id->destination.family && faults_of(id->cma->fabric)->active_count)
		cma_place_of_address(id->cma->fabric, &id->destination, &peer);
	return (struct event_target){ .device = id->place.device,
				      .own = { id->node, id->qpn, id->place.device,
					       id->place.port },
				      .peer = flow_end_at(peer.device, peer.port, 0),
				      .pid = id->pid,
				      .number = id->number };
}

bool cma_fault_replaces(const struct cma_id *id, enum cm_fault type)
{
	const struct event_target target = target_of(id);

	return fault_event_replaces(faults_of(id->cma->fabric), type, &target);
}

static void end_attempt(struct timer *timer)
{
	struct cma_id *id = container_of(timer, struct cma_id, query);
	struct cma_event event = attempt_ends[id->query_status].event;

	event.is_injected = true;
	id->ops->report(id, &event);
}

bool cma_fault_stops_request(struct cma_id *id)
{
	/* A lookup for UD can only be unreachable. */
	const int count = id->qp_type == IBV_QPT_UD ? 1 : (int)ARRAY_SIZE(attempt_ends);

	for (int end = 0; end < count; end++) {
		if (!cma_fault_replaces(id, attempt_ends[end].fault))
			continue;
		id->query_status = end;
		timer_init(&id->query, end_attempt);
		timer_arm_after(id->cma->timers, &id->query, 0);
		return true;
	}
	return false;
}

void cma_fault_note_established(struct cma_id *id)
{
	id->is_established = true;
	faults_search_soon(faults_of(id->cma->fabric));
}

static void report(struct cma_id *id, enum cma_event_type type)
{
	id->ops->report(id, &(struct cma_event){ .type = type });
}

static void remove_device(struct cma *cma, struct device *device)
{
	for (struct cma_id *id = cma_next_id(cma, 0); id; id = cma_next_id(cma, id->number + 1)) {
		if (id->place.device != device || id->state == CMA_DEVICE_REMOVAL)
			continue;
		timer_cancel(cma->timers, &id->query);
		sa_query_cancel(&id->path_query);
		if (id->cm_id)
			cm_id_destroy(id->cm_id);
		id->cm_id = NULL;
		id->state = CMA_DEVICE_REMOVAL;
		report(id, CMA_EVENT_DEVICE_REMOVAL);
	}
	event_kill_device(device);
}

/* A member loses its groups as it does when the SA forgets it. */
static void lose_groups(struct cma_id *id)
{
	list_for_each(membership, &id->memberships, struct cma_membership, link) {
		sa_join_leave(&membership->join);
		id->ops->report(id, &(struct cma_event){ CMA_EVENT_MULTICAST_ERROR,
							 .status = -ENETRESET, .is_injected = true,
							 .membership = membership });
	}
}

static bool can_hit(const struct cma_id *id, enum cm_fault type)
{
	const bool is_connected = id->state == CMA_CONNECT && id->is_established;

	switch (type) {
	case CM_FAULT_DISCONNECTED:
		return is_connected;
	case CM_FAULT_DEVICE_REMOVAL:
	case CM_FAULT_ADDR_CHANGE:
		return id->place.device && id->state != CMA_DEVICE_REMOVAL &&
		       (id->state != CMA_CONNECT || is_connected || id->qp_type == IBV_QPT_UD);
	case CM_FAULT_MULTICAST_ERROR:
		return !list_empty(&id->memberships);
	default:
		return false;
	}
}

static void hit(struct cma_id *id, enum cm_fault type)
{
	if (type == CM_FAULT_DEVICE_REMOVAL) {
		remove_device(id->cma, id->place.device);
	} else if (type == CM_FAULT_ADDR_CHANGE) {
		report(id, CMA_EVENT_ADDR_CHANGE);
	} else if (type == CM_FAULT_MULTICAST_ERROR) {
		lose_groups(id);
	} else {
		cm_send_dreq(id->cm_id, CM_NO_DATA);
		id->state = CMA_DISCONNECT;
		report(id, CMA_EVENT_DISCONNECTED);
	}
}

void cma_fault_search(void *owner, struct fault *fault)
{
	const struct cma *cma = owner;
	const enum cm_fault type = (enum cm_fault)fault->rule.event->type;

	for (struct cma_id *id = cma_next_id(cma, 0); id; id = cma_next_id(cma, id->number + 1)) {
		if (!can_hit(id, type))
			continue;

		const struct event_target target = target_of(id);

		if (fault_event_hits(fault, &target))
			hit(id, type);
	}
}
