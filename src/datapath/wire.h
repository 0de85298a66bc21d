/* datapath/wire.h: what a program's threads do for an RC connection over the wire, so that the
 * service need not wake: a poster sends, and a thread that polls in vain receives. Both run the
 * service's own requester and responder as far as those simply succeed. Progress never depends on
 * them: the service keeps every timer, and takes back what is left alone. */
#pragma once

#include "datapath/requester.h"
#include "datapath/sequence.h"
#include "datapath/udp.h"

/* A rail's listening socket, which the service lends to pollers while they spin. */
struct inlet {
	alignas(CACHE_LINE) struct lock lock; /* whoever reads a lent socket holds it */
	/* The service writes when it has last renewed the lease, or 0 while there is none. */
	_Atomic uint64_t lent_ns;
	_Atomic uint64_t polled_ns; /* a hint: when a thread last waited for this rail */
	/* The lock covers these five. The service may peek. */
	_Atomic uint32_t messages; /* that pollers have read, ever */
	_Atomic shm_ref debtor;	   /* the last queue pair that they have left an ACK with; or 0 */
	_Atomic bool is_full;	   /* `slot` holds something that is not executed */
	struct udp_lengths lengths;
	uint32_t taken_bytes;
	/* The service writes these five before it makes a loan. */
	uint32_t export, scope;
	shm_ref hca;
	uint8_t port;
	union ibv_gid gid;
	struct udp_slot slot;
};

/* A poller that is this far from the last renewal has lost its service, or has another clock. */
#define LEASE_LIMIT_NS (20 * NS_PER_MS)

static inline bool inlet_is_lent(const struct inlet *inlet, uint64_t now_ns)
{
	const uint64_t lent_ns = atomic_load(&inlet->lent_ns);

	return lent_ns && now_ns + LEASE_LIMIT_NS - lent_ns < 2 * LEASE_LIMIT_NS;
}

static inline struct inlet *inlet_of(struct view *view, uint32_t rail)
{
	return arena_at(&view->arena, view->root->inlets[rail % ROOT_MAX_RAILS]);
}

/* A loan ends with any change of the fabric or of the queue pair. */
static inline uint64_t loan_term(const struct view *view, const struct qp *qp)
{
	return (uint64_t)atomic_load(&view->root->generation) << 32 | qp->revision;
}

static inline struct wire_source loan_source(const struct qp *qp)
{
	return atomic_load(&qp->loan.source);
}

static inline bool loan_holds(const struct view *view, const struct qp *qp)
{
	return atomic_load(&qp->loan.term) == loan_term(view, qp) && !qp_is_intercepted(qp);
}

/* An ACK costs as much as a message, and next to nothing in the same send as one. So it waits for
 * the answer of a program that has been answering at once. */

#define ACK_HOLD_NS (250 * NS_PER_US)

/* A whole message has arrived. Returns whether its ACK may wait for ACK_HOLD_NS. */
bool loan_note_arrival(struct executor *executor, struct qp *qp, uint64_t now_ns);
void loan_note_answer(struct executor *executor, struct qp *qp, uint64_t now_ns);
/* No answer has come. The longer the ACK has waited, the longer the next ones do not. */
void loan_note_silence(struct executor *executor, struct qp *qp, uint64_t now_ns);

/* The steps that change several words. Each is recorded in the journal, and can be applied twice.
 */

enum wire_step {
	WIRE_STEP_NONE,
	WIRE_STEP_SENDER,
	WIRE_STEP_PLACING, /* it becomes the next, once the bytes are in place */
	WIRE_STEP_RECEIVER,
	WIRE_STEP_READING, /* of the socket, which has happened if the message has a length */
};

#define WIRE_NOTHING_READ UINT32_MAX

struct wire_record {
	union {
		struct {
			struct outbound outbound;
			uint32_t cursor;
			bool retires;
		};
		struct {
			struct partial_message message;
			uint32_t psn, msn;
			uint64_t ack_due_ns;
			struct ibv_wc wc;
			bool solicited;
		};
		struct {
			shm_ref inlet;
			struct mmsghdr read;
		};
	};
	bool completes;
};

static_assert(sizeof(struct wire_record) <= JOURNAL_WIRE_BYTES, "it lies in the slot");

/* NULL behind a raised fence, since an earlier record may be waiting for the service. */
static inline struct wire_record *wire_begin_record(struct executor *executor)
{
	return executor_is_fenced(executor) ? NULL
					    : (struct wire_record *)executor->journal->wire_record;
}

/* Makes the poster's `outbound` the queue pair's, and completes the head if `retired` is not NULL.
 * False behind a raised fence. */
bool wire_commit_sender(const struct requester *requester, const struct send_request *retired);
/* Applies the step that is published in the journal, and ends it. The poster does, or the service
 * for one that it relieves. False if a ring cannot be reached just now. */
bool wire_finish_step(struct executor *executor, struct journal *journal);

/* A thread at work on the wire. This is too large for its stack, so a process has a few. */
struct courier {
	_Atomic bool is_taken;
	struct executor executor;
	struct requester requester;
	struct outbound outbound;
	struct packet_output output;
	bool has_streamed;	/* it has sent for long, and kept a lease alive meanwhile */
	uint8_t port;		/* that `arrived` has come to */
	struct traffic counted; /* the sender's counter, before the burst in hand */
	struct packet_run run;
	struct udp_envelope envelope;
	struct packet arrived[BURST_PACKETS];
	struct burst burst;
	struct udp_batch batch;
};

#define COURIERS 4

/* NULL if there is none, or the thread has no fence. */
struct courier *courier_begin(struct view *view, uint64_t now_ns);
/* It also fetches a descriptor that was missing. */
void courier_end(struct courier *courier);

/* Takes the responses, if there are any, and then sends what it can. Returns how many of them are
 * dealt with. What else is left, it leaves to the service. */
uint32_t courier_run_sender(struct courier *courier, struct qp *qp, const struct packet *responses,
			    uint32_t count);
/* Executes what it can of the message in a full inlet, whose lock it holds. */
void courier_take_message(struct courier *courier, struct inlet *inlet);
/* Sends the ACK that the queue pair owes, if any, or has the service do so. */
void courier_acknowledge(struct courier *courier, struct qp *qp);
/* How many of the packets, from the first on, the queue pair takes with nothing else to do about
 * them. The caller holds the lock of their side. */
uint32_t courier_admit(const struct courier *courier, const struct qp *qp,
		       const struct packet *packets, uint32_t count);
/* Adds packets to a side's counters, under its lock. */
void courier_count(struct courier *courier, struct qp *qp, struct traffic *counter,
		   const struct packet *packets, uint32_t count);

/* For a doorbell of a queue pair that the posters do not own. False if it has no loan. */
bool wire_post(struct view *view, struct qp *qp);

/* For a thread that waits in vain, in a process that has couriers. Returns whether it has been lent
 * a socket, and so waits for nothing that the service does. */
bool wire_poll(struct view *view);
/* Such a thread is about to sleep, so the service takes the sockets back at once. */
void wire_stop_polling(struct view *view);
