/* transport/packet/flow.h: what the service keeps for a queue pair that uses packets.
 * It is made on first use, and ends when the queue pair is reset or destroyed. */
#pragma once

#include "hca/control/qp.h"
#include "packet/opcode.h"
#include "packet/syndrome.h"
#include "transport/packet/backlog.h"
#include "transport/packet/window.h"

#define BURST_PACKETS 64U
#define BURST_BYTES (64U * 1024)
#define BURSTS_PER_TURN 4 /* few, so that the link and other queue pairs get theirs */
#define LINK_RETRY_NS (50 * NS_PER_US)
#define CREDITS_UNLIMITED UINT32_MAX

/* A place in the send queue. Its PSNs, like all the requester's, do not wrap: the wire carries
 * their low bits. */
struct cursor {
	uint64_t psn;
	uint64_t first_psn; /* of its request */
	uint32_t position;  /* of its request, from the head */
	/* Of the requests before it: the reads and atomics, and those that take a receive. */
	uint32_t fetches, receives;
};

/* Valid while the service owns the send queue. */
struct outbound {
	uint64_t head_psn;  /* the first of the request at the head */
	uint64_t acked_psn; /* the first that is not acknowledged */
	uint64_t fresh_psn; /* the first that was never sent */
	struct cursor next;
	uint32_t credits; /* the responder's receives, from the head on */
	/* Since the last progress. */
	uint8_t retries, rnr_retries, probes, late_turns;
	bool went_back;
	uint64_t timeout_ns, probe_ns; /* when they are due, or TIME_NEVER */
	uint64_t not_before_ns;	       /* after an RNR NAK */
	uint64_t last_sent_ns;
	struct window window;
};

/* The message of which some packets have been executed. */
struct partial_message {
	enum packet_kind kind; /* PACKET_UNDEFINED between messages */
	uint32_t rkey, total, offset;
	uint64_t iova;
};

/* What the responder has yet to send. Reads and atomics are numbered as they are saved. */
struct replies {
	uint64_t saved, first_unsent;
	uint32_t start, depth; /* of the extent that holds them */
	uint64_t pace_ns;      /* for each packet of a response */
	uint64_t not_before_ns;
	bool acknowledgement_due;
	uint8_t opcode, syndrome;
	uint32_t psn;
};

struct flow {
	struct qp_extension extension;
	struct qp_record *record;
	struct qp *qp;
	struct view *view;
	struct outbound outbound;
	struct partial_message message;
	struct replies replies;
	bool gap_reported; /* a NAK has asked for `gap_psn` */
	uint32_t gap_psn;
	struct backlog requests, responses;
	bool receiver_busy; /* requests or replies wait for a lock */
	bool becn_due;	    /* a request came with a congestion mark */
	uint64_t backoff_ns;
};

static inline struct flow *flow_of(const struct qp_record *record)
{
	return record->extension ? container_of(record->extension, struct flow, extension) : NULL;
}

/* NULL when memory runs out. */
struct flow *flow_get(struct qp_record *record);

static inline uint64_t flow_now_ns(const struct flow *flow)
{
	return registry_of(flow->view)->loop->timers.now_ns;
}

static inline bool flow_is_sending(const struct flow *flow)
{
	const enum ibv_qp_state state = qp_state(flow->qp);

	return state == IBV_QPS_RTS || state == IBV_QPS_SQD;
}

/* The queue pair at the other end, if it is on this fabric. */
struct qp_record *flow_local_peer(const struct flow *flow);

/* The fields that all of the queue pair's packets along `path` have in common. */
struct packet flow_blank_packet(const struct flow *flow, const struct path *path);
/* Returns how many the link took. */
uint32_t flow_transmit(struct flow *flow, const struct packet *packets, uint32_t count);
