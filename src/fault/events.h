/* fault/events.h: the action `event`: waits for what a rule can hit, and hits it. */
#pragma once

#include "base/timer.h"
#include "fault/flow.h"
#include "fault/values.h"

struct fault;
struct faults;
struct subnet_port;

enum event_scope {
	EVENT_OF_DEVICE,
	EVENT_OF_PORT,
	EVENT_OF_QP,
	EVENT_OF_CQ,
	EVENT_OF_SRQ,
	EVENT_OF_CM, /* the layer above does the work */
};

enum cm_fault {
	CM_FAULT_ADDR_ERROR,
	CM_FAULT_ROUTE_ERROR,
	CM_FAULT_CONNECT_ERROR,
	CM_FAULT_UNREACHABLE,
	CM_FAULT_REJECTED,
	CM_FAULT_DISCONNECTED,
	CM_FAULT_DEVICE_REMOVAL,
	CM_FAULT_MULTICAST_ERROR,
	CM_FAULT_ADDR_CHANGE,
};

struct event_kind {
	const char *name;
	enum event_scope scope;
	int type; /* enum ibv_event_type, or enum cm_fault */
};

/* Something that an event could hit. */
struct event_target {
	const struct device *device; /* may be NULL */
	struct flow_end own, peer;
	int32_t pid;
	uint32_t number; /* tells it from others of its kind on the device */
};

struct fault_events {
	struct timer search;
	/* Offers a rule the identifiers of rdma_cm. */
	void (*search_cm)(struct fault *fault);
	/* Gives a port another LID, and has it routed. False if that cannot be done. May be NULL.
	 */
	bool (*move_lid)(struct subnet_port *port);
};

/* Into a const struct event_kind *. */
value_parser value_parse_event;

void fault_events_init(struct faults *faults);
/* Something has appeared that a rule may be waiting for. The search runs from the loop. */
void fault_events_search_soon(struct faults *faults);

/* Whether the rule selects the target, and has not been offered it. */
bool fault_event_may_hit(const struct fault *fault, const struct event_target *target);
/* Whether the rule hits the target, which it is offered once. If so, that is counted and logged. */
bool fault_event_hits(struct fault *fault, const struct event_target *target);
/* Whether a rule turns the answer that the target waits for into that error. */
bool fault_event_replaces(struct faults *faults, enum cm_fault type,
			  const struct event_target *target);
