#include "providers/usnic/program_direct.h"

#include "datapath/direct.h"
#include "proto/ib/headers.h"
#include "proto/roce/ip.h"
#include "providers/usnic/rings.h"

#include <sched.h>

#define HEADERS_BYTES (ETHERNET_BYTES + IPV4_BYTES + UDP_BYTES)

/* One try at the frame at the head. */
struct attempt {
	struct executor *executor;
	struct qp *qp, *peer;
	uint32_t peer_qpn;
	uint8_t *frame;
	uint32_t length;
	struct usnic_step sent;
};

/* Finds the frame's receiver, and gives the frame the headers that the link would. */
static NOINLINE bool address_frame(struct attempt *attempt)
{
	struct view *view = attempt->executor->view;
	struct network_header network;
	struct bytes payload;

	if (network_decode_frame((struct bytes){ attempt->frame, attempt->sent.length }, &network,
				 &payload))
		return false;

	struct hca *to = frame_direct_target(view, qp_hca(view, attempt->qp), &network);
	_Atomic uint32_t *ports = to ? usnic_udp_ports(view, to) : NULL;

	if (!ports)
		return false;
	attempt->peer_qpn = ports[network.plain_port];
	attempt->peer = qp_find(view, to, attempt->peer_qpn);
	attempt->length = HEADERS_BYTES + (uint32_t)payload.length;
	ethernet_encode(&network, attempt->frame);
	network_encode(&network, (uint32_t)payload.length, attempt->frame + ETHERNET_BYTES);
	return attempt->peer;
}

static void count(struct executor *executor, struct qp *qp, struct traffic *counter,
		  uint32_t length)
{
	qp_will_count(executor, qp);
	executor_set(executor, counter->packets, counter->packets + 1);
	executor_set(executor, counter->bytes, counter->bytes + length - ETHERNET_BYTES);
}

/* Until the step is committed, the service may send the frame again, into the same buffers. */
static bool deliver(const struct attempt *attempt)
{
	struct executor *executor = attempt->executor;
	struct qp *qp = attempt->qp, *peer = attempt->peer;
	const struct usnic_ring_state *state = usnic_state(executor, peer, QUEUE_RECV);
	struct usnic_step received = { .psn = peer->receiver.psn };

	if (!state || state->has_frames_in_transit ||
	    (qp_state(peer) != IBV_QPS_RTR && qp_state(peer) != IBV_QPS_RTS) ||
	    usnic_place_frame(executor, peer, attempt->frame, attempt->length, &received) ==
		    USNIC_BUSY)
		return false;

	struct exchange_record *record = &executor->journal->exchange;

	record->completes_send = attempt->sent.completes;
	record->completes_receive = received.completes;
	record->is_tapped = false;
	record->sender_psn = attempt->sent.psn;
	record->receiver_psn = received.psn;
	record->receiver_msn = peer->receiver.msn;
	record->cursor = queue_cursor(&qp->sender.queue);
	if (!exchange_commit(executor, qp, peer, NULL))
		return false;
	receiver_settle(executor, peer);
	count(executor, qp, &qp->sender.counters.sent, attempt->length);
	count(executor, peer, &peer->receiver.counters.received, attempt->length);
	if (!received.completes)
		receiver_tally(executor, peer, HW_NO_BUFFER);
	return true;
}

static bool send_frame(struct executor *executor, struct qp *qp)
{
	struct scratch *scratch = journal_scratch(executor->journal);
	struct attempt attempt = { executor, qp, .frame = scratch->frame };

	executor_step(executor);
	if (usnic_read_frame(executor, qp, attempt.frame, sizeof(scratch->frame), &attempt.sent) !=
		    USNIC_DONE ||
	    attempt.sent.length > sizeof(scratch->frame) || !address_frame(&attempt) ||
	    receiver_lock(executor, attempt.peer, attempt.peer_qpn) != RECEIVER_LOCKED)
		return false;

	const bool is_delivered = deliver(&attempt);

	receiver_unlock(executor, attempt.peer);
	return is_delivered && sender_settle(executor, qp);
}

static bool may_send(struct executor *executor, struct qp *qp)
{
	const struct usnic_ring_state *state = usnic_state(executor, qp, QUEUE_SEND);

	return state && !state->has_frames_in_transit && qp_state(qp) == IBV_QPS_RTS &&
	       !qp->sender.lock.is_reserved && !executor_is_fenced(executor) &&
	       stage_phase(&qp->sender.pending.stage) == PHASE_IDLE;
}

/* Returns false if something is left for the service. */
static bool run_ring(struct executor *executor, struct qp *qp)
{
	/* The first test spares a wait for the service, which holds the lock while it sends. */
	if (!may_send(executor, qp) || !lock_take(executor, &qp->sender.lock))
		return false;

	/* The budget keeps other threads' posts from holding this one for ever. */
	uint32_t budget = USNIC_RING_MAX;
	bool has_sends = usnic_has_sends(executor->view, qp);

	while (has_sends && budget-- && may_send(executor, qp) && send_frame(executor, qp))
		has_sends = usnic_has_sends(executor->view, qp);
	lock_release(executor, &qp->sender.lock);
	return !has_sends;
}

static NOINLINE bool run_as_executor(struct view *view, struct qp *qp, struct peer_wish *wish)
{
	struct executor executor;

	if (!executor_begin(&executor, view))
		return false;
	executor.journal->qp = arena_ref(&view->arena, qp);

	const bool is_done = run_ring(&executor, qp);

	executor_end(&executor);
	*wish = executor.wish;
	return is_done;
}

void usnic_ring_doorbell(struct view *view, struct qp *qp)
{
	struct peer_wish wish = { 0 };

	if (!run_as_executor(view, qp, &wish)) {
		qp->sender.rung_on = (uint16_t)sched_getcpu();
		service_request_post(view, &qp->service_flags);
	}
	if (unlikely(wish.id))
		peer_cache_fetch(view, wish);
}
