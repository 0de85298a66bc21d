/* datapath/qp.h: a queue pair's context, its completions, and its way through the error state.
 * Its two sides have a lock each, because different processes drive them. The service holds both
 * to change the attributes. Functions named for a side need that side's lock. */
#pragma once

#include "base/loop.h"
#include "datapath/cq.h"
#include "datapath/explain.h"
#include "datapath/path.h"
#include "datapath/queue.h"
#include "datapath/traffic.h"
#include "proto/ib/opcode.h"

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

/* A receive queue, whether it is shared or belongs to one queue pair. */

struct srq {
	alignas(CACHE_LINE) struct guarded_queue guarded;
	_Atomic uint32_t limit; /* 0 while not armed */
	uint32_t pd;
	_Atomic uint32_t xrc_domain; /* 0 unless XRC targets may deliver to it */
	shm_ref cq;		     /* for what they deliver */
	struct service_flags service_flags;
	uint64_t user_handle;
	alignas(CACHE_LINE) struct receive_watch watch;
};

enum claim_result {
	CLAIM_DONE,
	CLAIM_EMPTY,
	CLAIM_BUSY
};

/* Copies out the request at that index. False if the ring cannot be reached just now. */
static inline bool receive_read(const struct view *view, const struct queue *queue, void *ring,
				uint32_t index, struct recv_request *request)
{
	if (unlikely(!queue_format(view, queue)->read_recv(queue, ring, index, request)))
		return false;
	request->entry_id = request->wr_id;
	request->lacks_wr_id = unlikely(queue->place.process) &&
			       !request_recall_wr_id(view, queue, index, &request->wr_id);
	return true;
}

/* The part of a claim that follows its record in the journal. It can be repeated. */
void srq_finish_claim(struct executor *executor, struct queue *queue, void *ring,
		      struct stage *stage, uint32_t cursor);

/* What a requester knows of its packets. It lies in the shared queue pair and
 * has no pointers, so whoever holds the sender's lock can carry on from it. */

#define CREDITS_UNLIMITED UINT32_MAX

/* A place in the send queue. Its PSNs, like all the requester's, do not wrap: the wire carries
 * their low bits. */
struct cursor {
	uint64_t psn;
	uint64_t first_psn; /* of its request */
	uint32_t position;  /* of its request, in slots from the head */
	/* Of the requests before it: the reads and atomics, and those that take a receive. */
	uint32_t rd_atomic, receives;
};

/* The congestion window. */
struct cwnd {
	uint32_t packets;
	uint32_t growth;	 /* packets acknowledged since it last grew */
	bool has_shrunk;	 /* until then it doubles with each round trip */
	uint32_t lossy_for;	 /* packets, after the peer has reported a gap */
	uint64_t round_trip_ns;	 /* smoothed; 0 while unknown */
	uint64_t timed_psn;	 /* the packet that is being timed */
	uint64_t timed_since_ns; /* TIME_NEVER if there is none */
};

struct outbound {
	uint64_t head_psn;  /* the first of the request at the head */
	uint64_t acked_psn; /* the first that is not acknowledged */
	uint64_t fresh_psn; /* the first that was never sent */
	struct cursor next;
	uint32_t credits; /* the responder's receives, from the head on */
	/* These four counts start again whenever the responder acknowledges something new. */
	uint8_t retries, rnr_retries, probes, late_turns;
	bool went_back;
	uint64_t timeout_ns, probe_ns; /* when they are due, or TIME_NEVER */
	uint64_t not_before_ns;	       /* after an RNR NAK */
	uint64_t last_sent_ns;
	struct cwnd cwnd;
};

#define QPN_INDEX_BITS 17 /* the bits above them change when an entry is used again */
#define QPN_MASK UINT32_C(0xffffff)
#define GSI_QPN 1
#define QPN_MULTICAST QPN_MASK
#define PSN_MASK UINT32_C(0xffffff)

/* That the direct path may lead to this peer. It holds until the fabric or either end changes. */
struct shortcut {
	uint32_t generation; /* of the fabric; 0 for none */
	shm_ref peer;
	uint32_t peer_revision;
};

/* Bytes of a region that lie together, and that writes may use; see datapath/permit.h. */
struct permit {
	uint32_t key;
	shm_ref entry;
	uint32_t revision; /* of the entry */
	uint32_t process;
	uint64_t length;	/* 0 while only `key` is valid */
	uint64_t iova, address; /* of the first byte, as it was registered */
	uint64_t shared;	/* where that also lies in the process's page file, or 0 */
};

struct write_permits {
	struct permit source, target;
};

/* Who runs the send queue. Only the service changes that, under the sender's lock. */
enum queue_owner {
	OWNER_POSTERS,
	OWNER_SERVICE,		/* it goes by packets, so a doorbell only sends a service request */
	OWNER_SERVICE_WATCHING, /* not even that: the service will look at the ring again */
};

struct qp_sender {
	alignas(CACHE_LINE) struct lock lock;
	uint32_t psn;
	struct queue queue;
	_Atomic enum queue_owner owner;
	struct shortcut shortcut;
	/* These four are of the request at the head. */
	uint32_t placed;	       /* how many of its bytes the direct path has moved */
	bool engaged;		       /* the requester has taken it on, and `outbound` is valid */
	_Atomic uint32_t awaited_slot; /* of a poster who alone knows if it has landed; or 0 */
	uint64_t held_until_ns;	       /* the service holds it back until then; or 0 */
	bool was_direct;	       /* the direct path has found the connection sound */
	_Atomic uint16_t rung_on; /* the processor of the last doorbell for packets; only a hint */
	/* The requests before that index are writes whose bytes are in place. */
	uint32_t landed_end;
	bool has_landed_list;
	struct pending_completion pending;
	struct traffic_counters counters;
	struct write_permits permits;
	struct outbound outbound;
	shm_ref clearances; /* the first of a list, or 0; see datapath/clearance.h */
};

struct qp_receiver {
	alignas(CACHE_LINE) struct lock lock;
	uint32_t psn, msn;
	uint64_t tag; /* bits for each completion's wr_id, by which its format names the queue pair
		       */
	bool established, last_wqe_reported;
	_Atomic bool drops_freely; /* the service has reported a message that found no receive */
	_Atomic bool has_backlog;  /* packets wait in the service, and no datagram may pass them */
	struct traffic_counters counters;
	struct pending_completion pending;
	struct recv_request request; /* valid in PHASE_CLAIMED */
	uint32_t tallies[HW_TALLIES];
};

/* Of an end of DC. The lock of the one side that it has covers this. */
struct qp_dc {
	uint64_t access_key; /* a target's own, or that of an initiator's present target */
	uint64_t connection; /* the number in its packets; an initiator's only rises */
	/* An initiator's handle for its present target, and that target's for the way back. */
	shm_ref ah, reply_ah;
	bool is_open;	  /* `connection`, `path` and the PSNs are for that target */
	shm_ref claimant; /* the initiator that last sent to a target by the direct path; or 0 */
};

/* The message of which some packets have been executed. */
struct partial_message {
	enum packet_kind kind; /* PACKET_UNDEFINED between messages */
	uint32_t rkey, total, offset;
	uint64_t iova;
};

/* The socket from which a queue pair sends over the wire. */
struct wire_source {
	uint32_t export;
	uint16_t port;
	uint8_t rail;
	uint8_t features; /* enum udp_feature */
};

/* What the service has lent to the threads of programs; see datapath/wire.h. */
struct wire_loan {
	_Atomic uint64_t term; /* the service writes these two, and takes no lock for it */
	alignas(8) _Atomic struct wire_source source;
	bool sends_ect; /* this never changes */
	/* The sender's lock covers these two. In between, the service is sure to look again. */
	uint64_t watched_from_ns, watched_until_ns;
	/* The receiver's lock covers these three. */
	bool has_receiver; /* the service has nothing under way there */
	struct partial_message message;
	_Atomic uint64_t ack_due_ns; /* by when all that has come is to be acknowledged; or 0 */
	/* These two are hints. */
	_Atomic uint64_t arrived_ns; /* of a message that has no answer yet; or 0 */
	_Atomic int32_t answers;     /* that have come at once, in a row */
};

struct qp {
	alignas(CACHE_LINE) _Atomic uint32_t number; /* 0 while free */
	_Atomic enum ibv_qp_state state;	     /* the holder of either lock may change it */
	uint32_t revision;	     /* the service raises it whenever it holds both locks */
	_Atomic bool is_intercepted; /* see core/intercept.h */
	enum ibv_qp_type type;
	struct service_type service;
	uint32_t context; /* the owner's id */
	uint32_t pd;
	shm_ref hca, send_cq, recv_cq;
	shm_ref srq; /* a shared one, `own_queue`, or 0 unless receives are attached */
	bool shares_queue, signal_all;
	bool checked;	     /* its program runs under --check */
	bool is_chaotic;     /* its program runs under --chaos */
	bool moves_no_bytes; /* its packets have only lengths, so it needs no memory or keys */
	_Atomic bool active; /* its bit in the adapter's `active_qps` is set */
	uint32_t psn_mask;   /* as wide as the header of its path allows */
	uint32_t max_message;
	bool counts_requests; /* its port has counters for the writes, reads and atomics it serves
			       */
	bool has_failed;      /* since its last reset */
	struct path path;
	/* The states, the PSNs and the primary address are not kept in here. */
	struct ibv_qp_attr attr;
	int32_t pid;		  /* of the process that opened its context */
	uint32_t generation;	  /* for the next number */
	uint32_t responder_start; /* its extent of the adapter's responder table */
	struct service_flags service_flags;
	struct qp_sender sender;
	struct qp_receiver receiver;
	struct srq own_queue;
	uint32_t xrc_domain; /* of a target, or else 0 */
	uint64_t user_handle;
	uint64_t errors, retransmissions;
	struct qp_dc dc;
	struct wire_loan loan;
};

static inline uint32_t qpn_index(uint32_t qpn)
{
	return qpn & ((UINT32_C(1) << QPN_INDEX_BITS) - 1);
}

/* The entry may be used again at any time, so check `number` again after taking a lock. */
static inline struct qp *qp_find(struct view *view, struct hca *hca, uint32_t qpn)
{
	struct qp *qp = table_find(&view->arena, &hca->qps, qpn_index(qpn));

	return qp && qpn && atomic_load_explicit(&qp->number, memory_order_acquire) == qpn ? qp
											   : NULL;
}

static inline struct hca *qp_hca(struct view *view, const struct qp *qp)
{
	return arena_at(&view->arena, qp->hca);
}

static inline enum ibv_qp_state qp_state(const struct qp *qp)
{
	return atomic_load_explicit(&qp->state, memory_order_acquire);
}

/* Returns "RTR" and so on. */
const char *qp_state_word(enum ibv_qp_state state);

/* The states from RTR on in which packets are taken. */
static inline bool state_receives(enum ibv_qp_state state)
{
	return 1U << state &
	       (1U << IBV_QPS_RTR | 1U << IBV_QPS_RTS | 1U << IBV_QPS_SQD | 1U << IBV_QPS_SQE);
}

/* RESET and INIT come before the queue pair has a path. */
static inline bool state_precedes_rtr(enum ibv_qp_state state)
{
	return state == IBV_QPS_RESET || state == IBV_QPS_INIT;
}

/* In these states a post of a send is refused. */
static inline bool state_precedes_rts(enum ibv_qp_state state)
{
	return state_precedes_rtr(state) || state == IBV_QPS_RTR;
}

/* The receive queue for a request that names that SRQ. NULL if there is none, or if the SRQ is not
 * in the queue pair's XRC domain. It stays while the receiver is locked. */
static inline struct srq *qp_receive_queue(struct view *view, const struct qp *qp, uint32_t named)
{
	if (likely(qp->srq))
		return arena_at(&view->arena, qp->srq);

	struct srq *srq = table_find(&view->arena, &qp_hca(view, qp)->srqs, named);

	return srq && qp->service.receives == RECEIVES_NAMED &&
			       atomic_load(&srq->xrc_domain) == qp->xrc_domain
		       ? srq
		       : NULL;
}

/* The queue that the last receive was claimed from. */
static inline struct srq *receiver_queue(struct view *view, const struct qp *qp)
{
	return arena_at(&view->arena, qp->receiver.request.srq);
}

/* The CQ of that receive. */
static inline struct cq *receiver_cq(struct view *view, const struct qp *qp)
{
	return arena_at(&view->arena, qp->recv_cq ?: receiver_queue(view, qp)->cq);
}

/* A queue pair has a port from INIT on. */
static inline struct port *qp_port(struct view *view, const struct qp *qp)
{
	return &qp_hca(view, qp)->ports[qp->attr.port_num - 1];
}

static inline uint16_t qp_pkey(struct view *view, const struct qp *qp)
{
	return qp_port(view, qp)->pkeys[qp->attr.pkey_index];
}

static inline struct key_user qp_key_user(struct view *view, const struct qp *qp, uint32_t access)
{
	return (struct key_user){ qp_hca(view, qp), qp->pd, qp->number, access };
}

/* The same for a remote access, on behalf of the receive queue that its request names. */
static inline struct key_user responder_key_user(struct view *view, const struct qp *qp,
						 const struct srq *srq, uint32_t access)
{
	return (struct key_user){ qp_hca(view, qp), qp->srq ? qp->pd : srq->pd, qp->number,
				  access };
}

static inline struct explain_subject qp_subject(struct view *view, const struct qp *qp)
{
	return (struct explain_subject){ qp_hca(view, qp), qp->pid, qp->number };
}

/* Setting it needs either lock, and clearing it both. */
RARE void qp_set_active(struct executor *executor, struct qp *qp, bool active);

/* Call this before adding to either side's counters: the service reads only those of active ones.
 */
static inline void qp_will_count(struct executor *executor, struct qp *qp)
{
	if (unlikely(!atomic_load_explicit(&qp->active, memory_order_relaxed)))
		qp_set_active(executor, qp, true);
}

RARE void qp_count(struct view *view, const struct qp *qp, enum hw_counter counter);
/* The same for a poster, who holds the receiver's lock. The counter is below HW_TALLIES. */
void receiver_tally(struct executor *executor, struct qp *qp, enum hw_counter counter);
RARE void qp_count_retransmission(struct view *view, struct qp *qp);

/* For an operation with remote access. */
static inline enum hw_counter request_counter(const struct operation_rules *rules)
{
	if (!rules->rd_atomic)
		return HW_WRITE_REQUEST;
	return rules->remote_access & IBV_ACCESS_REMOTE_ATOMIC ? HW_ATOMIC_REQUEST
							       : HW_READ_REQUEST;
}

static inline bool qp_is_intercepted(const struct qp *qp)
{
	return atomic_load_explicit(&qp->is_intercepted, memory_order_relaxed);
}

/* Where it sends now. A poster gives a DC initiator only a handle, since the service reads `path`
 * without a lock. */
static inline struct path *qp_path(struct view *view, struct qp *qp)
{
	const shm_ref ah = qp->dc.ah;

	return ah ? &((struct ah *)arena_at(&view->arena, ah))->path : &qp->path;
}

/* The queue pair that a connected one's route leads to, if that is known and on this fabric. */
static inline struct qp *qp_local_peer(struct view *view, struct qp *qp)
{
	const struct route route = path_route(view, qp_hca(view, qp), qp_path(view, qp));

	return route.port ? qp_find(view, view_hca(view, route.device), qp->attr.dest_qp_num)
			  : NULL;
}

/* The responder of a queue pair that is connected to itself leaves it to the requester to fail it,
 * when the NAK comes. Otherwise the request would be flushed, and its status would say nothing. */
static inline bool qp_responds_to_itself(struct view *view, struct qp *qp)
{
	return qp->service.is_reliable && qp_local_peer(view, qp) == qp;
}

/* Whether a request that it refuses ends it. A DC target loses only that one connection. */
static inline bool qp_fails_by_refusing(struct view *view, struct qp *qp)
{
	return !qp->service.is_dynamic && !qp_responds_to_itself(view, qp);
}

static inline bool migration_is_armed(struct view *view, const struct qp *qp)
{
	return qp->attr.path_mig_state == IBV_MIG_ARMED && qp_port(view, qp)->traits.migrates_paths;
}

/* Moves to the error state and has the service flush. False if it was there already. */
RARE bool qp_fail(struct view *view, struct qp *qp);
/* The same, with an event for an error that no completion reports. */
RARE void qp_fail_with_event(struct view *view, struct qp *qp, enum ibv_event_type event);

/* Each returns false while the CQ is too busy to take the side's last completion. Nothing else
 * may complete on that side until it has returned true. */
bool sender_settle(struct executor *executor, struct qp *qp);
bool receiver_settle(struct executor *executor, struct qp *qp);

/* Copies out the request at that index of the ring, which wraps. */
static inline void sender_read(const struct view *view, const struct qp *qp, void *ring,
			       uint32_t index, struct send_request *request)
{
	const struct queue *queue = &qp->sender.queue;

	request->slots = 1;
	request->prefix_bytes = 0;
	queue_format(view, queue)
		->read_send(queue, ring, index & queue->mask, qp->service.names_address, request);
	request->entry_id = request->wr_id;
	if (unlikely(queue->place.process))
		request_recall_wr_id(view, queue, index, &request->wr_id);
}

static inline bool sender_is_signalled(const struct view *view, const struct qp *qp, void *ring,
				       uint32_t index)
{
	const struct queue *queue = &qp->sender.queue;

	return qp->signal_all ||
	       queue_format(view, queue)->is_signalled(queue, ring, index & queue->mask);
}

/* Whether some of the request at the head may have left. */
static inline bool sender_has_begun(const struct qp *qp)
{
	return qp->sender.placed || qp->sender.engaged || qp->sender.awaited_slot ||
	       qp->sender.has_landed_list;
}

/* Writes the request's completion, for a change of phase to release. False if it gets none. */
bool sender_prepare(struct executor *executor, struct qp *qp, const struct send_request *request,
		    enum ibv_wc_status status);
/* Takes the request at the head off the send queue, whose cursor becomes `cursor`. */
void sender_retire(struct executor *executor, struct qp *qp, void *ring, uint32_t cursor);
/* The service prepares, retires and settles the head in one call. A failure changes the state. */
void sender_complete(struct view *view, struct qp *qp, void *ring,
		     const struct send_request *request, enum ibv_wc_status status);

/* Takes the receiver's lock, if the queue pair is still `qpn`, and settles it. */
enum receiver_access {
	RECEIVER_LOCKED,
	RECEIVER_BUSY,
	RECEIVER_GONE
};
enum receiver_access receiver_lock(struct executor *executor, struct qp *qp, uint32_t qpn);

static inline void receiver_unlock(struct executor *executor, struct qp *qp)
{
	lock_release(executor, &qp->receiver.lock);
}

/* Claims the oldest receive of `srq`, unless the queue pair has claimed one. */
enum claim_result receiver_claim(struct executor *executor, struct qp *qp, struct srq *srq);
/* Writes the claimed request's completion, for a change of phase to release. `wc` needs no wr_id or
 * qp_num. */
void receiver_prepare(struct executor *executor, struct qp *qp, struct ibv_wc wc, bool solicited);
/* The service prepares and settles the claimed receive in one call. A failure changes the state. */
void receiver_complete(struct view *view, struct qp *qp, const struct ibv_wc *wc, bool solicited);

/* Each completes all that is posted as flushed, in order. False if it must be called again. */
RARE bool sender_flush(struct executor *executor, struct qp *qp);
RARE bool receiver_flush(struct view *view, struct qp *qp);

/* The rules of the sending side that both paths share.
 * The caller holds the sender's lock. */

/* Checks what can be checked before anything is sent. Cuts an atomic's length to 8. */
enum ibv_wc_status requester_check(const struct qp *qp, struct send_request *request);

/* Finds part of a request's local data. It stays valid until the executor drops its keys. */
enum ibv_wc_status requester_gather(struct executor *executor, const struct qp *qp,
				    const struct send_request *request, uint32_t offset,
				    uint32_t length, struct spans *data);

/* Binds or invalidates. False if it must be called again later. */
RARE bool requester_execute_local(struct executor *executor, const struct qp *qp,
				  const struct send_request *request, enum ibv_wc_status *status);

/* Reports that the send queue has drained, if the program is waiting for that. */
RARE void requester_drained(struct view *view, struct qp *qp);
