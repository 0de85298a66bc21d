/* mgmt/sm/sm.h: a subnet manager, for its owner and for its SA. It sees its subnet through one
 * port, and time through `timers`. */
#pragma once

#include "base/error.h"
#include "base/timer.h"
#include "mgmt/sm/model.h"
#include "proto/ib/packet.h"
#include "proto/mad/mad.h"
#include "proto/mad/sa.h"
#include "proto/mad/smp.h"
#include "routing/routing.h"
#include "topology/topology.h"

/* The port that a subnet manager runs on, whether the service's or libibumad's.
 * Its owner hands whatever arrives to sm_receive, never from inside `send`. */

/* The far end. An SMP needs only `lid`. The MAD's class chooses between QP0 and QP1. */
struct sm_address {
	uint32_t lid, qpn, qkey;
	uint16_t pkey_index;
	uint8_t sl, path_bits;
	bool is_global;
	uint8_t gid[16];
};

/* Embed it, and find the owner with container_of. */
struct sm_port {
	/* Copies `mad`. With RMPP's active flag it has any length: its headers once, then all the
	 * data. `timeout_ms` is how long the port lets a response in, or 0 if none is awaited; it
	 * neither retries a request nor reports a time-out. The port may overwrite the high half of
	 * a request's transaction ID. Returns 0 or -errno. */
	int (*send)(struct sm_port *port, const struct sm_address *to, struct bytes mad,
		    uint32_t timeout_ms);
	/* How many SMPs may be under way, up to SM_WINDOW_MAX. */
	uint32_t window;
};

/* The options that configure a manager, built in or standing alone. */

#define POLICY_FILE_ARGUMENT "FILE"

/* X(ID, name, argument in the help or NULL for a flag, key in JSON and opensm.conf, help) */
#define POLICY_OPTION_ROWS(X)                                                                      \
	X(POLICY_SM_CONFIG, "sm-config", POLICY_FILE_ARGUMENT, "sm_config",                        \
	  "QoS, keys and more, from OpenSM's opensm.conf")                                         \
	X(POLICY_PARTITIONS, "partitions", POLICY_FILE_ARGUMENT, "partitions",                     \
	  "partitions, from OpenSM's partitions.conf")                                             \
	X(POLICY_LMC, "lmc", "N", "lmc", "give each adapter's port 2^N LIDs")                      \
	X(POLICY_M_KEY, "m-key", "KEY", "m_key", "let only holders of this M_Key configure ports") \
	X(POLICY_SM_KEY, "sm-key", "KEY", "sm_key",                                                \
	  "the key by which subnet managers know each other")                                      \
	X(POLICY_PRIORITY, "priority", "N", "sm_priority",                                         \
	  "0 to 15; of several managers, the highest is the master")                               \
	X(POLICY_ADAPTIVE_ROUTING, "adaptive-routing", NULL, "adaptive_routing",                   \
	  "let switches spread flows over equally good ports")

#define POLICY_OPTION_ID(id, ...) id,
enum policy_option_id {
	POLICY_OPTION_ROWS(POLICY_OPTION_ID) POLICY_OPTIONS
};

/* Each as the user gave it; NULL if it was not given, and any text for a flag that was. */
struct policy_options {
	const char *given[POLICY_OPTIONS];
};

/* POLICY_OPTIONS if there is none of that name. */
enum policy_option_id policy_option_find(const char *name);
bool policy_option_is_file(enum policy_option_id id);
/* Reads the values and files as a manager would, and prints their warnings. Returns 0 or -errno. */
int policy_options_check(const struct policy_options *options, struct error *err);

/* Keeps a window of SMPs under way, with time-outs and retries. It pulls them
 * from stages one at a time, so that nothing is queued for a request that has not been sent. */

#define SM_WINDOW_MAX 256

struct sm;

struct sm_request {
	struct port_ref to; /* by directed route; on a switch, any port reaches the same agent */
	uint8_t beyond;	    /* if not 0, it goes one hop further, out by this port */
	uint8_t method;	    /* Get or Set */
	uint16_t attribute;
	uint32_t modifier;
	uint64_t context; /* the stage's own */
	uint8_t data[SMP_DATA_SIZE];
};

/* A stage's place in its work. It starts as zeros. */
struct sm_cursor {
	struct port_ref port;
	uint32_t step, block;
};

/* Any of the functions may be NULL. */
struct sm_stage {
	const char *name;
	/* False skips the stage, `end` included. */
	bool (*begin)(struct sm *sm);
	/* Fills a zeroed request. False if there is none for now: it is asked again after each
	 * answer, and the stage ends when it has none and none is under way. */
	bool (*next)(struct sm *sm, struct sm_cursor *cursor, struct sm_request *request);
	void (*answer)(struct sm *sm, const struct sm_request *request, struct bytes data);
	/* `status` is -ETIMEDOUT after the last retry, -EHOSTUNREACH, or the MAD's status. Returns
	 * true if that is harmless. Otherwise, and if NULL, the sweep is done again later. */
	bool (*fail)(struct sm *sm, const struct sm_request *request, int status);
	/* False ends the sweep here, as when another manager is the master. */
	bool (*end)(struct sm *sm);
};

/* One run of a stage. The sweep has one, and others may run beside it. Zero it before first use. */
struct sm_job {
	const struct sm_stage *stage;
	/* May be NULL. `go_on` is what the stage's `end` returned. It may start the job again. */
	void (*done)(struct sm *sm, struct sm_job *job, bool go_on);
	bool running;
	struct sm_cursor cursor;
	uint32_t under_way;
	struct sm_job *next;
};

struct sm_requests;

/* NULL without memory. */
struct sm_requests *sm_requests_create(struct sm *sm);
/* Drops all jobs, without callbacks. */
void sm_requests_destroy(struct sm_requests *requests);

/* `job` must not be running. Its stage begins from a timer, never from inside this call. */
void sm_job_start(struct sm *sm, struct sm_job *job);
/* Forgets it and its requests, without callbacks. Harmless if it is not running. */
void sm_job_cancel(struct sm *sm, struct sm_job *job);

/* Sends again, soon, what is on its way to or through a switch whose route is about to change. */
void sm_requests_redirect(struct sm_requests *requests, uint32_t node);

/* Takes a GetResp. */
void sm_requests_receive(struct sm_requests *requests, struct bytes smp);

static inline struct writable_bytes sm_request_data(struct sm_request *request)
{
	return (struct writable_bytes){ request->data, SMP_DATA_SIZE };
}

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

/* The states of a subnet manager, and what moves it (IBA 14.4.1). */

enum election_event {
	/* The modifiers of a Set of SMInfo. */
	ELECTION_HANDOVER = 1,
	ELECTION_ACKNOWLEDGE,
	ELECTION_DISABLE,
	ELECTION_STANDBY,
	ELECTION_DISCOVER,
	/* What a manager finds out by itself. */
	ELECTION_WON,
	ELECTION_LOST,
	ELECTION_HANDED_OVER,
	ELECTION_MASTER_SILENT,
	ELECTION_EVENTS,
};

const char *election_state_name(enum sm_state state);

/* Settles with the subnet's other managers which one is the master
 * (IBA 14.4.1). The higher priority wins, then the lower GUID. */

/* Another manager, as it last described itself. */
struct election_peer {
	struct port_ref port;
	uint64_t guid, key;
	uint32_t activity;
	uint8_t priority;
	enum sm_state state;
};

int election_create(struct sm *sm, struct error *err);
void election_destroy(struct sm *sm);

/* After discovery, in every sweep. The sweep goes on only if this manager is then the master. */
extern const struct sm_stage election_stage;

/* Takes a Get or Set of SMInfo. */
void election_receive(struct sm *sm, const struct sm_address *from, struct bytes smp);

/* While another manager has this one's own port, this one is inactive and silent. */
void election_stand_aside(struct sm *sm, bool aside);

/* This manager, once discovery has found its port. */
struct election_peer election_self(const struct sm *sm);
/* The others that answered in the last sweep. They last until the next. */
const struct election_peer *election_peers(const struct sm *sm, size_t *count);
/* The manager that a standby watches, or NULL in any other state. */
const struct election_peer *election_watched(const struct sm *sm);

bool election_outranks(const struct election_peer *a, const struct election_peer *b);
/* Fills an SMInfo. */
void election_encode(const struct election_peer *manager, struct writable_bytes info);

/* What the operator has configured, as it applies to the ports of the subnet.
 * Without a partition file, every port is a full member of the default partition. */

#define POLICY_FULL_MEMBER 0x8000
#define POLICY_DEFAULT_PARTITION 0x7fff

/* A multicast group that exists without members. The codes are those of MCMemberRecord. */
struct policy_group {
	uint8_t mgid[16]; /* complete, with its scope and any P_Key */
	uint32_t qkey, flow_label;
	uint16_t pkey; /* with the bit of a full member */
	uint8_t mtu, rate, sl, traffic_class, scope;
};

int policy_create(struct sm *sm, struct error *err);
void policy_destroy(struct sm *sm);

/* The groups of all partitions, IP broadcast groups included. They last as long as the manager. */
const struct policy_group *policy_groups(const struct sm *sm, size_t *count);
/* In these two, `pkey` names a partition, and its top bit does not count. */
uint8_t policy_partition_sl(const struct sm *sm, uint16_t pkey);
/* The end port's key in that partition, with the top bit if it is a full member; or 0. */
uint16_t policy_port_pkey(const struct sm *sm, struct port_ref port, uint16_t pkey);
/* The first partition in which two end ports can talk, with the top bit set; or 0. */
uint16_t policy_shared_pkey(const struct sm *sm, struct port_ref a, struct port_ref b);

/* A port's P_Key table. Entries from `count` on are 0. It lasts until the next sweep. */
const uint16_t *policy_pkey_table(const struct sm *sm, struct port_ref port, size_t *count);
/* Fills the port's SL-to-VL table, which is the same for every input. False, with nothing filled,
 * if the manager leaves it as the node has it. */
bool policy_sl_to_vl(const struct sm *sm, struct port_ref port, struct writable_bytes data);

/* Puts M_Key, partition enforcement and the lane limits into a PortInfo that is about to be set. */
void policy_port_settings(const struct sm *sm, struct port_ref port, struct writable_bytes info);

/* Before the ports are active. */
extern const struct sm_stage policy_read_pkeys_stage, policy_pkeys_stage, policy_qos_stage;
/* After routing. */
extern const struct sm_stage policy_random_tables_stage, policy_port_groups_stage;

/* The multicast groups and their members. */

#define MLID_COUNT ((uint32_t)LID_PERMISSIVE - LID_MULTICAST_FIRST)
/* The join states that make a group and keep it alive, and those that receive. */
#define JOIN_STATES_FULL (1U << SA_JOIN_FULL | 1U << SA_JOIN_SEND_ONLY_FULL)
#define JOIN_STATES_RECEIVING (1U << SA_JOIN_FULL | 1U << SA_JOIN_NON_MEMBER)
#define GROUP_SCOPE_LINK_LOCAL 2
#define GROUP_LIFE_TIME 18

struct group_member {
	struct port_ref port;
	uint8_t state;
	bool by_proxy;
};

struct group {
	uint8_t record[SA_MEMBER_SIZE]; /* without a port or a join state */
	bool permanent;			/* a partition's, which needs no member */
	uint32_t member_count, member_capacity;
	struct group_member *members;
};

struct sm_groups {
	uint32_t limit;		 /* above every index that has been in use */
	struct group **by_index; /* by MLID less LID_MULTICAST_FIRST; NULL for a free one */
};

/* After the policy and the subscriptions. */
int groups_create(struct sm *sm, struct error *err);
void groups_destroy(struct sm *sm);

static inline struct bytes group_record(const struct group *group)
{
	return (struct bytes){ group->record, SA_MEMBER_SIZE };
}

struct group *sa_group_find(const struct sm *sm, struct bytes mgid);
/* It gets the record's MLID if that is free, so that groups outlive a change of master, and an MGID
 * if the record has none. NULL without a free MLID or memory. */
struct group *group_add(struct sm *sm, const uint8_t record[SA_MEMBER_SIZE]);
/* Removes it, unless it is permanent or has a full member. */
void group_release(struct sm *sm, struct group *group);

struct group_member *group_find_member(const struct group *group, struct port_ref port);
/* Adds to the port's join state. NULL without memory. */
struct group_member *group_join(struct sm *sm, struct group *group, struct group_member joining);
/* Takes from its join state. The group's last member takes the place of one that has none left. */
void group_leave(struct sm *sm, struct group *group, struct group_member *member, uint8_t state);

/* Drops the members that are out of reach or have lost their partition. */
void groups_review(struct sm *sm);
/* Drops all members, as a manager does that is no longer the master. */
void groups_forget(struct sm *sm);
