/* fault/faults.h: the rules that a fabric has, when each is in force, and what each did. */
#pragma once

#include "base/loop.h"
#include "fault/rule.h"
#include "net/cable.h"
#include "net/fabric.h"
#include "proto/ib/packet.h"

/* The packets that one queue pair sends to another, as rules see them.
 * Requests and responses are two flows, because how they interleave depends on scheduling. */

struct flow_end {
	const struct node *node; /* NULL for a group, or beyond the wire */
	uint32_t qpn;		 /* 0 if it is not known */
};

/* It has no padding, so memcmp compares it. */
struct flow_key {
	union ibv_gid sgid, dgid;
	uint32_t source_qpn, dest_qpn;
	uint64_t is_response;
};

struct fault_flow {
	struct flow_key key;
	struct flow_end from, to;
	const struct device *sender, *receiver; /* NULL like the nodes */
};

struct qp;

/* The other end of a connection. */
struct flow_end flow_peer_of(const struct device *device, struct qp *qp);
struct fault_flow flow_of_packet(struct fabric *fabric, const struct packet *packet);
/* The same in every run of the same programs: it comes from the nodes' names and from the order in
 * which each program made its queue pairs, not from their numbers or addresses. */
uint64_t flow_identity(const struct fault_flow *flow);
/* For tsearch, on objects that begin with a struct flow_key. */
int flow_key_compare(const void *a, const void *b);
/* NULL if the tree has no such object. */
void *flow_tree_find(void *const *tree, const struct flow_key *key);
/* Adds one that is zeroed but for its key, to be ended with free. NULL when memory runs out. */
void *flow_tree_add(void **tree, const struct flow_key *key, size_t bytes);

/* Carries out a packet's fate, and keeps the packet while it is late. */

#define HOLDING_MAX_PACKETS 32768

/* The way on for packets that the rules are done with. */
struct fault_outlet {
	void *owner;
	void (*pass)(void *owner, const struct packet *packet);
	/* For one that there was no room to keep. */
	void (*discard)(void *owner, const struct packet *packet);
	/* Rules have come into force or ended, so routes may change. */
	void (*changed)(void *owner);
};

struct holding {
	struct timers *timers;
	struct fault_outlet outlet;
	struct list held; /* oldest first */
	uint32_t count;
	void *yielding; /* those that wait to be overtaken: a tsearch tree, by flow */
};

/* The action `event`: waits for what a rule can hit, and hits it. */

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

/* The actions that take links down: `flap` and `dead`. */

struct outage {
	bool is_down;
	bool cut[UINT8_MAX + 1]; /* the ports that this rule holds down, by number */
	struct port_name node;	 /* once it exists */
	struct timer next_phase;
};

struct fault;
struct faults;
struct rule;

/* Into a uint8_t. */
value_parser value_parse_port;

/* Returns 0, or -EINVAL if the rule names a node or a cable that the fabric can never have. */
int outage_check(const struct fabric *fabric, const struct rule *rule, struct error *err);
void outage_begin(struct fault *fault);
void outage_end(struct fault *fault);
/* For a fabric that has just got a node, which rules may have been waiting for. */
void outages_review(struct faults *faults);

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
