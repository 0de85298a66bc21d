/* fault/faults.h: the rules that a fabric has, when each is in force, and what each did. They are
 * the fabric's packet filter. */
#pragma once

#include "fault/rule.h"

#include <stdalign.h>

#define FAULTS_MAX 1024
#define FAULTS_MAX_SITES 4096
#define FAULTS_PROBERS 1024

enum fault_state {
	FAULT_WAITING, /* for `after` */
	FAULT_ACTIVE,
	FAULT_ENDED,
};

/* What came a rule's way and did not make it fire. */
struct passed_over {
	uint32_t kinds; /* a bit for each enum packet_kind */
	bool has_sizes, has_wr_ids;
	struct range sizes, wr_ids;
	uint64_t longest_flow; /* the highest count that `nth` has seen */
};

/* What an untimed fabric has made of a rule that asks for a rate or a time. */
struct attainment {
	uint64_t packets, late_packets;
	uint64_t bits, ns;     /* that a cap let pass, and in what time; or a delay's sum */
	uint64_t told_packets; /* `packets` at the last warning */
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
	uint64_t added_ns, ended_ns;
	uint64_t matched, fired;
	struct passed_over passed_over;
	struct attainment attainment;
	struct trigger *trigger; /* NULL unless traffic sets it off */
	void *counts;		 /* a tsearch tree of fault/flows.c */
	void *targets;		 /* another: what an event was offered, or was posted at a site */
	uint64_t quiet_until_ns; /* in the log */
	alignas(uint64_t) uint8_t action_state[]; /* the action's own; it starts zeroed */
};

/* A place from which a program has made a call. */
struct call_site {
	enum verb verb;
	uint32_t id;
	stack_id stack;
	uint32_t process; /* the first to come there */
	bool repeats;	  /* that one came again */
};

struct faults {
	struct fabric *fabric;
	struct timers *timers;
	struct list all; /* oldest first */
	uint32_t count, active_count, last_id;
	uint64_t strikes;    /* of all rules on packets */
	uint64_t *crossings; /* of each port's cable; NULL unless some cable has an error rate */
	struct timer search;
	struct list held; /* the packets that are late, oldest first */
	uint32_t held_count;
	void *yielding; /* those of them that wait to be overtaken: a tsearch tree, by flow */
	uint64_t silent_drops; /* packets that rules have dropped, which no port counts */
	struct list orphans;   /* these two are of fault/flows.c */
	uint32_t orphan_count;
	struct pool grants; /* these three are of fault/clearances.c */
	struct list spare_grants, counted_grants;
	uint32_t probers[FAULTS_PROBERS]; /* recent processes that have made an rdma_cm id */
	struct call_site *sites; /* in the order of their first calls; NULL unless recorded */
	uint32_t site_count;
	/* rdma_cm sets these, to offer its identifiers to an `event` rule. */
	void (*search_cm)(void *cm_owner, struct fault *fault);
	void *cm_owner;
	/* The subnet manager sets these, to give a port another LID and have it routed. It returns
	 * false if that cannot be done. */
	bool (*move_lid)(void *sm_owner, struct endpoint at);
	void *sm_owner;
};

/* Attaches an empty set of rules to the fabric. NULL when memory runs out. */
struct faults *faults_create(struct fabric *fabric);
void faults_destroy(struct faults *faults);

static inline struct faults *faults_of(const struct fabric *fabric)
{
	return fabric->filter.owner;
}

/* The rule's times count from now. NULL, with the cause, if there is no room. */
struct fault *faults_add(struct faults *faults, const struct rule *rule, uint64_t seed,
			 struct error *err);
/* Whether it has fired as often as `times` allows. */
bool fault_is_spent(const struct fault *fault);
/* Its state for users. A spent rule stays in force while a request or a call may await its effect.
 */
enum fault_state fault_shown_state(const struct fault *fault);
#define REASON_SIZE 1024
/* Gives the cause, for a rule that has not fired. */
void fault_why_unfired(const struct fault *fault, char text[REASON_SIZE]);
/* Whether this machine is too slow for the rule, by what it has seen or else by the rule's figure.
 * If so, this says by how much. */
bool fault_falls_short(const struct fault *fault, char text[REASON_SIZE]);
/* Warns of each such rule that has met traffic since its last warning. */
void faults_warn_of_shortfalls(struct faults *faults);
/* The rule stays listed, with its counts. */
void fault_end(struct fault *fault);
void fault_remove(struct fault *fault);
/* Removes every rule, and lets the packets go that they held. */
void faults_clear(struct faults *faults);
/* Whether a `pause` is in force, and no rule has a time at which it begins or ends. */
bool faults_pause_for_ever(const struct faults *faults);
/* Something has appeared that a rule may be waiting for. The search runs from the loop. */
void faults_search_soon(struct faults *faults);

/* From now on, programs tell where they make their calls from. */
void faults_record_sites(struct faults *faults);
/* Counts the call. */
struct call_verdict faults_intercept_call(struct faults *faults, const struct verb_call *call);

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
	int type;	 /* enum ibv_event_type, or enum cm_fault */
	uint32_t points; /* a bit for each enum cm_point that `at` may name */
	int usual_point; /* where it meets an identifier without `at`, or -1 */
};

/* Something that an event could hit. */
struct event_target {
	const struct device *device; /* may be NULL */
	struct flow_end own, peer;
	int32_t pid;
	uint32_t number; /* tells it from others of its kind on the device */
};

/* The other end of a connection. */
struct flow_end flow_peer_of(const struct device *device, struct qp *qp);
/* The target that a request of a DC initiator names. */
struct flow_end flow_target_of(const struct device *device, struct qp *qp,
			       const struct send_request *request);
/* Whether the rule hits the target, which it is offered once. If so, that is counted and logged. */
bool fault_event_hits(struct fault *fault, const struct event_target *target);
/* Whether a rule has that event for a target that has come to the point. */
bool fault_event_replaces(struct faults *faults, enum cm_fault type, enum cm_point point,
			  const struct event_target *target);
/* Every open context of the device is lost, and its queue pairs fail. */
void event_kill_device(struct device *device);
