/* fault/faults.h: the rules that a fabric has, when each is in force, and what each did. */
#pragma once

#include "fault/events.h"
#include "fault/holding.h"
#include "fault/outage.h"

#define FAULTS_MAX 1024
#define FAULTS_PROBERS 1024

enum fault_state {
	FAULT_WAITING, /* for `after` */
	FAULT_ACTIVE,
	FAULT_ENDED,
};

struct fault {
	struct faults *faults;
	struct list link;
	uint32_t id;
	struct rule rule;
	uint64_t seed, salt;
	enum fault_state state;
	bool is_lent; /* the service ends it with the runs that brought it */
	uint32_t lenders;
	struct timer next_state;
	uint64_t matched, fired;
	void *flows;	/* each one's count, in a tsearch tree */
	void *bookings; /* a cap's, likewise */
	struct outage outage;
	struct pulled_cable *pulled; /* by an `event` */
	uint64_t quiet_until_ns;     /* in the log */
};

struct faults {
	struct fabric *fabric;
	struct list all; /* oldest first */
	uint32_t count, active_count, last_id;
	struct holding holding;
	uint32_t probers[FAULTS_PROBERS]; /* recent processes that have made an rdma_cm id */
	struct fault_events events;
};

void faults_init(struct faults *faults, struct fabric *fabric, const struct fault_outlet *outlet);
void faults_destroy(struct faults *faults);

/* Its times count from now. NULL, with the cause, if there is no room. */
struct fault *faults_add(struct faults *faults, const struct rule *rule, uint64_t seed,
			 struct error *err);
/* It stays listed, with its counts. */
void fault_end(struct fault *fault);
void fault_remove(struct fault *fault);
/* Removes them all, and lets the packets go that they held. */
void faults_clear(struct faults *faults);

/* Logs that the rule has fired, at most once a second. `flow` may be NULL. */
void fault_log_firing(struct fault *fault, const struct fault_flow *flow);
/* Counts one more of the flow that the rule selects. Returns whether it fires for that one. */
bool fault_fires(struct fault *fault, const struct fault_flow *flow);

/* While false, packets need not pass through faults_apply. */
static inline bool faults_at_work(const struct faults *faults)
{
	return faults->active_count || faults->holding.yielding;
}

/* The packet reaches the outlet now, later, more than once or never. */
void faults_apply(struct faults *faults, const struct packet *packet);
/* As rule_could_select, for the rules in force. */
bool faults_could_touch(const struct faults *faults, struct flow_end a, struct flow_end b,
			enum opcode_transport transport);
