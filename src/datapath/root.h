/* datapath/root.h: what lies at the start of a fabric's shared memory. */
#pragma once

#include "datapath/arena.h"
#include "datapath/fence.h"
#include "datapath/hca.h"
#include "datapath/limits.h"
#include "datapath/stack.h"
#include "datapath/stamps.h"
#include "datapath/turns.h"
#include "proto/service/letterbox.h"
#include "proto/service/verbs.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/uio.h>

/* The slot in shared memory where a thread that executes work requests says
 * what it holds and what it is in the middle of. From it, the service can take the thread's work
 * over. The thread writes, unless a field says otherwise. */

#define JOURNAL_SLOTS 512U
#define JOURNAL_PIECE_KEYS 14U /* the most that lie behind indirect keys */
#define JOURNAL_MAX_KEYS (2 * HCA_MAX_SGE + 2 + JOURNAL_PIECE_KEYS)
#define JOURNAL_CALL_PIECES 65U
#define JOURNAL_WIRE_BYTES 160
#define JOURNAL_SCRATCH_BYTES 10048

/* The last step of a request. Once it is committed, it can be applied any number of times. */
struct exchange_record {
	_Atomic bool is_committed;
	bool completes_send, completes_receive; /* each side's completion is ready */
	bool is_tapped;				/* it adds a record to the tap, up to `tap_head` */
	uint32_t sender_psn, cursor;		/* as they will be */
	uint32_t receiver_psn, receiver_msn;
	uint64_t tap_head;
};

/* The store that makes a write or an atomic happen, and that must not be made twice. */
enum landing {
	LANDING_NONE,
	LANDING_WRITE,
	LANDING_ATOMIC,
	LANDING_LIST, /* see datapath/write_list.h */
};

struct landing_record {
	_Atomic uint8_t kind;	 /* enum landing */
	_Atomic bool has_landed; /* this one is set behind a raised fence too */
	bool was_list;		 /* the service writes, as it relieves the poster */
	uint32_t list_end;	 /* the index behind the writes that have landed */
	uint32_t length;	 /* a write's last part is in the scratch's spans */
	uint32_t message_length;
	uint32_t process; /* these three are the bytes that an atomic changes */
	uint64_t address, value;
};

/* A step of a receive queue or CQ, together with the phase of the side that it is for. */
struct queue_record {
	_Atomic shm_ref guarded; /* or 0 */
	shm_ref stage;
	uint32_t cursor; /* as it was */
};

enum kept_key {
	KEPT_SOURCE,
	KEPT_TARGET,
	KEPT_KEYS
};

/* How far a journal's ring is filled; see datapath/tap.h. The positions only rise. */
struct tap {
	alignas(CACHE_LINE) _Atomic uint64_t head;
	_Atomic uint64_t tail; /* the service writes */
	_Atomic bool takes_memory;
	/* The last of the journal's steps whose request packets lay ready beyond the head, and the
	 * last whose the service has read there. */
	_Atomic uint32_t ready_step;
	uint32_t shown_step;
};

struct journal {
	alignas(CACHE_LINE) _Atomic uint32_t process; /* 0 while the slot is free */
	struct fence fence;
	_Atomic uint32_t epoch;	       /* the service raises it to free the thread's locks */
	_Atomic uint32_t steps;	       /* shows that the thread is getting on */
	_Atomic uint32_t widenings;    /* root.widenings, as this step began */
	_Atomic bool is_relieved;      /* the service writes: it has taken the work over */
	_Atomic uint32_t last_process; /* that had the slot */
	int32_t tid;		       /* in its own namespace */
	uint64_t thread_area;	       /* these two are addresses in its process */
	uint64_t contexts;
	shm_ref qp;	      /* whose send queue it runs, or 0 */
	_Atomic shm_ref peer; /* the last whose receiver it has locked, or 0 */
	/* These two outlast a poster's stay, and count only while the slot is taken. */
	_Atomic shm_ref usual_qp;	      /* whose doorbell was rung here last */
	_Atomic shm_ref kept_keys[KEPT_KEYS]; /* the entries that its permits use, or 0 */
	struct exchange_record exchange;
	struct queue_record queue;
	struct landing_record landing;
	_Atomic uint8_t wire_step; /* enum wire_step */
	_Atomic shm_ref event_cq;  /* whose event it is sending, or 0 */
	uint32_t event_number;
	_Atomic shm_ref keys[JOURNAL_MAX_KEYS + 1]; /* entries in use, up to the first 0 */
	/* The local side of a system call. The first address is NULL between calls. The service
	 * spoils it, so that a call that has yet to enter the kernel copies nothing. */
	struct iovec call[JOURNAL_CALL_PIECES];
	uint32_t call_pieces;
	struct tap tap;
	alignas(8) uint8_t wire_record[JOURNAL_WIRE_BYTES];	    /* see datapath/wire.h */
	alignas(CACHE_LINE) uint8_t scratch[JOURNAL_SCRATCH_BYTES]; /* see datapath/request.h */
};

/* The fabric's log of explanations, as it lies in shared memory. */

#define EXPLAIN_ENTRIES 1024
#define EXPLAIN_TEXT_BYTES 720
#define EXPLAIN_CAUSE_BYTES 512
#define EXPLAIN_REFUSALS 256
#define EXPLAIN_LISTENERS 4096
#define EXPLAIN_NO_DEVICE UINT16_MAX

enum explain_kind {
	EXPLAIN_ERROR,	 /* a call or work request failed: a finding */
	EXPLAIN_WARNING, /* a bug that passes silently: a finding */
	EXPLAIN_FAULT,	 /* a rule fired, a link changed, or an error came of that: no finding */
	EXPLAIN_NOTE,	 /* may be no mistake, so it is only logged */
	EXPLAIN_WAIT,	 /* it is blocked, but may yet end: no finding, though it has an ID */
	EXPLAIN_KINDS,
};

struct explanation {
	uint64_t time_ns; /* view_now_ns */
	enum explain_kind kind;
	uint16_t finding; /* enum finding */
	uint16_t device;  /* its index, or EXPLAIN_NO_DEVICE */
	int32_t pid;	  /* or 0 */
	uint32_t qpn;	  /* or 0 */
	bool is_suppressed;
	struct stacks stacks;
	char text[EXPLAIN_TEXT_BYTES];
};

/* A process that runs under --check. The service writes. */
struct explain_listener {
	_Atomic int32_t pid;	      /* 0 while free */
	uint32_t export;	      /* the descriptors of enum listener_fd */
	_Atomic uint32_t reports_due; /* that its reporter has yet to finish; anyone writes */
};

/* Why a responder has refused a request. */
struct refusal {
	uint32_t hca; /* an shm_ref */
	uint32_t qpn, requester_qpn;
	int32_t pid;
	uint16_t finding; /* enum finding */
	struct stacks stacks;
	char text[EXPLAIN_CAUSE_BYTES];
};

struct explain_log {
	_Atomic shm_ref depot;	  /* the struct stack_depot, or 0 */
	_Atomic uint32_t refused; /* ever */
	struct refusal refusals[EXPLAIN_REFUSALS];
	_Atomic uint64_t written; /* ever; a writer takes its number from here */
	/* No listener at or above this index was ever used. */
	_Atomic uint32_t listener_end;
	struct explain_listener listeners[EXPLAIN_LISTENERS];
	struct explain_slot {
		/* The entry's number plus 1; 0 while it is being written. Readers look twice. */
		_Atomic uint64_t stamp;
		struct explanation entry;
	} slots[EXPLAIN_ENTRIES];
};

#define ROOT_MAX_DEVICES 65535
#define ROOT_MAX_EXPORTS 65536
#define ROOT_MAX_RAILS 16
#define SERVICE_EXPORT_ID 1
#define SERVICE_SLOT 0
#define ROOT_ATOMIC_STRIPES 64

/* A lock's word holds its holder's token; see datapath/executor.h. */
struct lock {
	_Atomic uint32_t word;
	_Atomic bool is_reserved;
	_Atomic uint64_t bias; /* a queue pair above a token, or 0; the word's holder writes */
};

struct address_range {
	_Atomic uint64_t start, end;
};

static inline bool range_contains(const struct address_range *range, uint64_t address)
{
	return address >= atomic_load(&range->start) && address < atomic_load(&range->end);
}

/* Descriptors that the service lends to posters: a process's memory, a completion channel or a
 * socket of the wire. An id is the index here under a generation; its top bit is clear. The service
 * writes. */
struct export_entry {
	_Atomic uint32_t id; /* 0 once the process or channel has gone */
	uint16_t generation;
	_Atomic bool has_exited; /* the process sets this when it calls exit */
	int32_t pid;
	int32_t service_fd;    /* the first descriptor's number in the service, for its guardian */
	uint64_t guard;	       /* the address of a page that only this process has mapped */
	uint64_t pinned_pages; /* of a process, against its limit on locked memory */
	uint64_t chaos_salt;   /* of a process; see datapath/chaos.h */
	_Atomic uint16_t wire_rails; /* a bit for each rail on which a process has had a loan */
	/* Where atomics may be executed, and where writes must look out for them. */
	struct address_range atomic, guarded;
};

/* A service request names the resource that needs the service. */
struct service_request {
	uint16_t device;
	uint16_t kind; /* enum resource_kind */
	uint32_t number;
};

/* Bits 0 to 29 are asynchronous events that wait to be reported, by enum ibv_event_type. */
#define SERVICE_REQUESTED (UINT64_C(1) << 30)
#define SERVICE_NOTIFIED (UINT64_C(1) << 31)

/* A resource's flags. Anyone sets the low 32 bits. The service clears them when it attends, and
 * counts above them. */
struct service_flags {
	_Atomic uint64_t bits;
	struct service_request service_request;
};

struct root {
	/* The service raises it with every change that could alter a route. Never 0. */
	_Atomic uint32_t generation;
	/* The service raises it whenever a range of `guarded` addresses grows. */
	_Atomic uint32_t widenings;
	/* No journal at or above this index was ever used. */
	_Atomic uint32_t journal_end;
	/* No export at or above this index was ever used. */
	uint32_t export_end;
	/* The service has gone, and its guardian has failed every queue pair. */
	_Atomic bool is_abandoned;
	/* The fabric's clock is a simulated one. This never changes. */
	bool is_timed;
	/* A poster could not send a service request, so the service must look at everything. */
	_Atomic bool requests_lost;
	/* The VERB_BITs of the calls that programs must ask the service about first. */
	_Atomic uint64_t intercepted_calls;
	/* Programs must say where they make each call from. */
	_Atomic bool rules_want_stacks;
	/* Who must hear of the packets that executors carry. `generation` rises after a change. */
	_Atomic bool is_captured, has_packet_rules;
	struct service_flags tap_flags;
	struct {
		alignas(CACHE_LINE) struct lock lock;
	} atomic_stripes[ROOT_ATOMIC_STRIPES];
	struct journal journals[JOURNAL_SLOTS];
	struct export_entry exports[ROOT_MAX_EXPORTS];
	_Atomic shm_ref devices[ROOT_MAX_DEVICES];
	shm_ref inlets[ROOT_MAX_RAILS]; /* of the rails that have a wire; these never change */
	struct explain_log log;
	struct stamp_log stamps;
	struct turns turns[TURNS_PROCESSORS];
	struct letterbox letterboxes[LETTERBOXES];
};

static inline bool call_is_intercepted(const struct root *root, enum verb verb)
{
	return unlikely(atomic_load_explicit(&root->intercepted_calls, memory_order_relaxed) &
			VERB_BIT(verb));
}

static inline uint32_t export_index(uint32_t id)
{
	return id % ROOT_MAX_EXPORTS;
}

static inline bool export_alive(const struct root *root, uint32_t id)
{
	return atomic_load(&root->exports[export_index(id)].id) == id;
}

static inline bool export_is_process(const struct root *root, uint32_t id)
{
	return root->exports[export_index(id)].guard != 0;
}
