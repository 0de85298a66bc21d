/* mgmt/sm/sm.h: a subnet manager. It sees its subnet through one port, and time through `timers`.
 */
#pragma once

#include "mgmt/sm/model.h"
#include "mgmt/sm/policy/options.h"
#include "mgmt/sm/requests.h"
#include "routing/routing.h"

#define SM_DEFAULT_PREFIX UINT64_C(0xfe80000000000000)

/* What they point to must outlive the manager. */
struct sm_options {
	const char *engine; /* NULL lets the topology choose */
	uint8_t lmc;
	uint8_t priority;
	bool is_opa;
	uint32_t first_lid, last_lid; /* at most LID_SPAN of them are used */
	uint64_t prefix;
	uint64_t sm_key;
	uint8_t largest_mtu;	      /* enum ibv_mtu, of paths and groups */
	uint32_t timeout_ms, retries; /* of one SMP; each retry waits twice as long */
	uint64_t light_sweep_ns;      /* between light sweeps; 0 for none */
	struct policy_options policy; /* they override the fields above */
	/* The LID for a port that has none yet, or 0. May be NULL. */
	uint32_t (*preferred_lid)(void *owner, uint64_t node_guid, uint8_t port);
	/* After every sweep, even one that failed or ended early. May be NULL. */
	void (*swept)(void *owner);
	void *owner;
};

/* Each includes those before it. */
enum sm_sweep_kind {
	SM_SWEEP_NONE,
	SM_SWEEP_CHANGES, /* reads only what traps and failures have pointed at */
	SM_SWEEP_LIGHT,	  /* asks every switch whether a port has changed */
	SM_SWEEP_HEAVY,	  /* reads every port and follows every cable again */
	SM_SWEEP_ANEW,	  /* and writes everything again, as a new master must */
};

struct sm_statistics {
	uint64_t sweeps, traps;
	uint64_t datagrams, timeouts;	  /* SMPs sent as requests, and those unanswered */
	uint64_t last_datagrams, last_ns; /* of the last sweep */
};

struct sm {
	struct sm_options options;
	struct sm_port *port;
	struct timers *timers;
	struct model model;
	struct sm_requests *requests;
	struct sm_statistics statistics;
	enum sm_state state; /* only a master's sweep goes past discovery and election */
	uint64_t m_key;	     /* sent in every SMP */

	enum sm_sweep_kind sweeping; /* SM_SWEEP_NONE between sweeps */
	/* Why the sweep under way, or else the last, is incomplete; its code is 0 if it is not. */
	struct error trouble;
	struct sm_sweep *sweep;
	struct sm_discovery *discovery;
	struct routing routing;	    /* its engine is NULL before the first routing */
	uint64_t routed_generation; /* of the model */

	/* Each is made and destroyed by a row of the table of parts in sm.c. */
	struct sm_opa *opa; /* NULL on InfiniBand */
	struct sm_election *election;
	struct sm_policy *policy;
	struct sm_readings *readings;
	struct sm_groups *groups;
	struct sm_multicast *multicast;
	struct sm_services *services;
	struct sm_subscriptions *subscriptions;
};

struct sm_options sm_default_options(void);

/* The first sweep starts from a timer. Returns 0 or -errno. */
int sm_create(struct sm **sm, const struct sm_options *options, struct sm_port *port,
	      struct timers *timers, struct error *err);
/* Harmless on NULL. */
void sm_destroy(struct sm *sm);

/* Takes whatever came to the port: responses, traps, SMInfo, and the administrator's class. */
void sm_receive(struct sm *sm, const struct sm_address *from, struct bytes mad);

/* It starts from a timer, after any sweep under way. */
void sm_sweep_soon(struct sm *sm, enum sm_sweep_kind kind);
/* Drops the sweep under way and any that is wanted, as when the manager stands by. */
void sm_sweep_stop(struct sm *sm);
/* Whether no sweep is under way or about to start. A retry that waits for its time is neither. */
bool sm_is_settled(const struct sm *sm);
/* Notes why this sweep is incomplete, so that it is done again later. The first reason stays. */
void sm_trouble(struct sm *sm, int code, const char *format, ...) PRINTF_LIKE(3, 4);
