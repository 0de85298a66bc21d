/* core/transport/flow.h: what the files of this folder share. A flow is what the service keeps for
 * a queue pair that uses packets. It is made on first use, and ends with a reset of its queue pair.
 */
#pragma once

#include "base/clock.h"
#include "core/qp.h"
#include "core/transport/engine.h"
#include "core/transport/handover.h"
#include "core/transport/outlet.h"
#include "datapath/requester.h"
#include "datapath/responder.h"
#include "datapath/segment.h"
#include "datapath/sequence.h"
#include "proto/ib/opcode.h"
#include "proto/ib/packet.h"

/* Packets that have arrived but cannot be handled yet. Zeroed, it is empty. It owns the payloads.
 */
struct backlog {
	struct packet *packets;
	uint32_t count, capacity;
};

/* What the responder has yet to send. Reads and atomics are numbered as they are saved. */
struct replies {
	uint64_t saved, first_unsent;
	uint32_t start, depth; /* of the extent that holds them */
	void *own_table;       /* in place of the extent, in a connection of a DC target */
	uint64_t pace_ns;      /* for each packet of a response */
	uint64_t not_before_ns;
	uint64_t owed_since_ns; /* when timed: since when packets have had no ACK, or 0 */
	bool acknowledgement_due;
	bool becn_due; /* with that acknowledgement */
	uint8_t opcode, syndrome;
	uint32_t psn;
};

struct flow {
	struct qp_extension extension;
	struct qp_record *record;
	struct qp *qp;
	struct view *view;
	struct outlet outlet;
	struct packet_output output;
	struct congestion congestion; /* see flow_congestion */
	struct partial_message message;
	struct replies replies;
	bool gap_reported; /* a NAK has asked for `gap_psn` */
	uint32_t gap_psn;
	struct backlog requests, responses;
	bool receiver_busy; /* requests or replies wait for a lock, or for pages that move */
	uint64_t backoff_ns;
	struct dc_target *target; /* of a DC target that has had packets; else NULL */
	/* Only a connection of a DC target has these three. */
	bool is_parked; /* the queue pair does not hold its state just now */
	bool has_failed;
	uint32_t parked_psn;
	struct handover handover;
};

static inline struct flow *flow_of(const struct qp_record *record)
{
	return record->extension ? container_of(record->extension, struct flow, extension) : NULL;
}

/* Makes the flow on first use. Returns NULL when memory runs out. */
struct flow *flow_get(struct qp_record *record);

void flow_init(struct flow *flow, struct qp_record *record);
/* Frees what the flow holds, but not the flow. */
void flow_release(struct flow *flow);

/* Each goes on with the packets and replies that had to wait, and returns when to call it again. */
uint64_t flow_attend(struct flow *flow);
uint64_t packet_path_attend(struct qp_record *record);

static inline uint32_t flow_expected_psn(const struct flow *flow)
{
	return flow->is_parked ? flow->parked_psn : flow->qp->receiver.psn;
}

static inline bool flow_has_failed(const struct flow *flow)
{
	return flow->has_failed || qp_state(flow->qp) == IBV_QPS_ERR;
}

static inline bool flow_has_passed(const struct flow *flow, uint32_t psn)
{
	return psn_precedes(flow->qp, psn, flow_expected_psn(flow));
}

static inline uint64_t flow_now_ns(const struct flow *flow)
{
	return registry_now_ns(registry_of(flow->view));
}

/* The time for congestion control. */
static inline uint64_t flow_now_ps(const struct flow *flow)
{
	const uint64_t *now_ps = registry_of(flow->view)->network_now_ps;

	return now_ps ? *now_ps : flow_now_ns(flow) * PS_PER_NS;
}

/* Returns the context, for the port that the queue pair has now. */
static inline struct congestion *flow_congestion(struct flow *flow)
{
	flow->congestion.port =
		&flow->record->resource.context->device->congestion[flow->qp->attr.port_num - 1];
	flow->congestion.is_limited |= flow->congestion.port->limits_all;
	return &flow->congestion;
}

static inline struct requester flow_requester(struct flow *flow)
{
	return (struct requester){ flow->view,	      &flow->view->executor,
				   flow->qp,	      &flow->qp->sender.outbound,
				   flow_now_ns(flow), &flow->output };
}

/* outlet.c: the way of a flow's packets to its link. */

/* How many packets that side may offer now. With 0, it is attended to when there is room. */
uint32_t outlet_room(struct flow *flow, enum outlet_side side);
/* Where to load that many bytes of payload: into the link's own memory, or else into `spare`. */
uint8_t *outlet_choose_buffer(const struct flow *flow, uint32_t bytes, uint8_t *spare);
/* The packets are all requests, or all responses. Returns how many the link took. */
uint32_t outlet_transmit(struct flow *flow, const struct packet *packets, uint32_t count);
/* The requests that have not left never will, and the next may be repeats. */
void outlet_go_back(struct flow *flow);
/* The queue pair has stopped sending, so requests that a slow link holds back never leave. */
void outlet_abandon(struct flow *flow);
void outlet_close(struct flow *flow);

enum response {
	RESPONSE_ACK,
	RESPONSE_RNR,
	RESPONSE_INVALID_REQUEST,
	RESPONSE_ACCESS_ERROR,
	RESPONSE_OPERATION_ERROR,
	RESPONSE_NONE,
	RESPONSE_BUSY, /* it never travels: nothing was decided, so offer the request again */
};

/* responder.c: executes a request, with all that a refusal brings about. It is for a connected
 * queue pair, whose receiver's lock the caller holds. */
enum response responder_execute(struct view *view, struct qp *qp, const struct inbound *inbound);

/* replies.c: what an RC responder sends: acknowledgements, and the responses to
 * reads and atomics, which it saves in its extent of the adapter's responder table. */

/* Each takes the place of an acknowledgement that has not left yet. */
void replies_acknowledge(struct flow *flow, enum opcode_operation opcode, uint32_t psn);
void replies_refuse(struct flow *flow, uint32_t psn, enum response response);
void replies_report_gap(struct flow *flow);

/* Whether one more read or atomic would leave those saved that are not yet answered. */
bool replies_have_room(struct flow *flow);
/* Saves a read that has passed its checks, or an executed atomic, in place of the oldest. */
void replies_save(struct flow *flow, const struct packet *request, uint64_t original);
/* Answers a duplicate request. It executes nothing, and needs no lock. */
void replies_repeat(struct flow *flow, const struct packet *request);

static inline bool replies_have_response(const struct flow *flow)
{
	return flow->replies.first_unsent < flow->replies.saved;
}

static inline bool replies_pending(const struct flow *flow)
{
	return replies_have_response(flow) || flow->replies.acknowledgement_due;
}

/* Sends what the pace and the link allow, in order. The caller holds the receiver's lock. */
void replies_send(struct flow *flow);

/* responder.c: puts request packets in sequence and has the responder execute
 * them. Each function returns how many packets are dealt with; the rest must be offered again. */

/* This takes the packets of a connection. The caller holds the receiver's lock. */
uint32_t packet_receiver_take(struct flow *flow, const struct packet *packets, uint32_t count);

uint32_t packet_receiver_take_datagrams(struct flow *flow, const struct packet *packets,
					uint32_t count);

/* loan.c: lends a connection over the wire to the threads of programs. */

/* Makes, renews or ends the loan, and returns whether there is one. */
bool loan_review(struct flow *flow);
/* Follows each run of the requester. Returns when to run it again at the latest. */
uint64_t loan_watch_sender(struct flow *flow, const struct requester *requester);
/* These two enclose the service's work on a receiver that pollers have or may have, under its lock.
 * The second follows the packets that were taken, and sends the replies. */
void loan_take_receiver(struct flow *flow);
void loan_give_receiver(struct flow *flow, const struct packet *packets, uint32_t count);
/* Whether an ACK has waited long enough for an answer. */
bool loan_is_ack_due(struct flow *flow);
/* For a queue pair that is quiesced. */
void loan_send_held_ack(struct qp_extension *extension);

/* notifications.c: congestion marks, and the notifications that answer them. */

/* For a packet with a FECN, a BECN or an ECN mark. */
void notifications_take_marks(struct flow *flow, const struct packet *packet);
void notifications_take_cnp(struct device *device, uint8_t port, const struct packet *cnp);

/* intercept.c: holds or fails the requests of an intercepted queue pair. Only the
 * service does. The caller holds the lock of the side in question. */

/* Notes when requests were posted, so that they are held side by side. */
RARE void intercept_note_posted(struct view *view, struct qp *qp, void *ring);
/* Whether the request that far from the head may start. If it is held, the engine comes back. */
RARE bool intercept_passes(struct view *view, struct qp *qp, void *ring, uint32_t position);
/* Fails a head that did not pass, if that is its outcome, with the effects on the peer. */
RARE enum progress intercept_stop_head(struct view *view, struct qp *qp, void *ring);
/* The send queue is being flushed. */
RARE void intercept_flush(struct view *view, struct qp *qp);
/* What the claimed receive must end with. */
RARE enum ibv_wc_status intercept_receive(struct view *view, struct qp *qp, uint64_t length);
