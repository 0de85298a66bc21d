/* core/transport/flow.h: what the service keeps for a queue pair that uses packets.
 * It is made on first use, and ends when the queue pair is reset or destroyed. */
#pragma once

#include "core/qp.h"
#include "core/transport/backlog.h"
#include "core/transport/progress.h"
#include "proto/ib/opcode.h"
#include "proto/ib/packet.h"

#define BURST_PACKETS 64U
#define BURST_BYTES (64U * 1024)
#define BURSTS_PER_TURN 4 /* few, so that the link and other queue pairs get theirs */
#define LINK_RETRY_NS (50 * NS_PER_US)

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
	struct packet_output output;
	struct partial_message message;
	struct replies replies;
	bool gap_reported; /* a NAK has asked for `gap_psn` */
	uint32_t gap_psn;
	struct backlog requests, responses;
	bool receiver_busy; /* requests or replies wait for a lock, or for pages that move */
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

static inline struct requester flow_requester(struct flow *flow)
{
	return (struct requester){ flow->view, flow->qp, flow_now_ns(flow), &flow->output };
}

/* The fields that all of the queue pair's packets along `path` have in common. */
struct packet packet_blank(struct view *view, const struct qp *qp, const struct path *path,
			   const struct packet_output *output);

/* Returns how many the link took. */
static inline uint32_t flow_transmit(struct flow *flow, const struct packet *packets,
				     uint32_t count)
{
	return flow->output.transmit(&flow->output, packets, count);
}
