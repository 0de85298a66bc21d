/* datapath/journal.h: the slot in shared memory where a thread that executes work requests says
 * what it holds and what it is in the middle of. From it, the service can take the thread's work
 * over. The thread writes, unless a field says otherwise. */
#pragma once

#include "datapath/arena.h"
#include "datapath/fence.h"
#include "datapath/limits.h"

#include <stdalign.h>
#include <sys/uio.h>

#define JOURNAL_SLOTS 512U
#define JOURNAL_MAX_KEYS (2 * HCA_MAX_SGE + 2)
#define JOURNAL_CALL_PIECES 18U
#define JOURNAL_SCRATCH_BYTES 3392

/* The last step of a request. Once it is committed, it can be applied any number of times. */
struct exchange_record {
	_Atomic bool is_committed;
	bool completes_send, completes_receive; /* each side's completion is ready */
	uint32_t sender_psn, cursor;		/* as they will be */
	uint32_t receiver_psn, receiver_msn;
};

/* The store that makes a write or an atomic happen, and that must not be made twice. */
enum landing {
	LANDING_NONE,
	LANDING_WRITE,
	LANDING_ATOMIC,
};

struct landing_record {
	_Atomic uint8_t kind;	 /* enum landing */
	_Atomic bool has_landed; /* this one is set behind a raised fence too */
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

struct journal {
	alignas(CACHE_LINE) _Atomic uint32_t process; /* 0 while the slot is free */
	struct fence fence;
	_Atomic uint32_t epoch;	    /* the service raises it to free the thread's locks */
	_Atomic uint32_t steps;	    /* shows that the thread is getting on */
	_Atomic uint32_t widenings; /* root.widenings, as this step began */
	_Atomic bool is_relieved;   /* the service writes: it has taken the work over */
	uint32_t last_process;	    /* that had the slot */
	int32_t tid;		    /* in its own namespace */
	uint64_t thread_area;	    /* these two are addresses in its process */
	uint64_t contexts;
	shm_ref qp;	      /* whose send queue it runs, or 0 */
	_Atomic shm_ref peer; /* the last whose receiver it has locked, or 0 */
	struct exchange_record exchange;
	struct queue_record queue;
	struct landing_record landing;
	_Atomic shm_ref event_cq; /* whose event it is sending, or 0 */
	uint32_t event_number;
	_Atomic shm_ref keys[JOURNAL_MAX_KEYS]; /* entries in use, up to the first 0 */
	/* The local side of a system call. The first address is NULL between calls. The service
	 * spoils it, so that a call that has yet to enter the kernel copies nothing. */
	struct iovec call[JOURNAL_CALL_PIECES];
	uint32_t call_pieces;
	alignas(CACHE_LINE) uint8_t scratch[JOURNAL_SCRATCH_BYTES]; /* see datapath/request.h */
};
