#include "core/transport/progress.h"

#include "core/transport/burst.h"
#include "core/transport/completer.h"
#include "core/transport/cwnd.h"
#include "datapath/admission.h"
#include "datapath/requester.h"

/* How long the last packets of an unreliable connection are given to arrive. */
#define STRAGGLER_NS (50 * NS_PER_MS)
#define STRAGGLER_POLL_NS (200 * NS_PER_US)

/* For a datagram, that depends on each one's address. */
static bool needs_packets(const struct requester *requester)
{
	struct qp *qp = requester->qp;
	struct qp *peer = qp->type == IBV_QPT_UD ? NULL : qp_local_peer(requester->view, qp);

	return !peer || !connection_is_direct(requester->view, qp, peer);
}

/* The direct path has declined the request at the head, which now goes from its start. One that
 * was handed back for a retry keeps its counts. On a direct connection it will most likely be
 * refused, and without credits a send spends only one packet on learning that. */
static void take_over(const struct requester *requester)
{
	struct qp_sender *sender = &requester->qp->sender;
	const uint64_t psn = sender->psn;

	sender->placed = 0;
	if (sender->engaged)
		return;
	sender->engaged = true;
	sender->outbound =
		(struct outbound){ .head_psn = psn,
				   .acked_psn = psn,
				   .fresh_psn = psn,
				   .next = { .psn = psn, .first_psn = psn },
				   .credits = needs_packets(requester) ? CREDITS_UNLIMITED : 0,
				   .timeout_ns = TIME_NEVER,
				   .probe_ns = TIME_NEVER };
	cwnd_init(&sender->outbound.cwnd);
}

static enum progress hand_back(const struct requester *requester)
{
	atomic_store(&requester->qp->sender.owner, OWNER_POSTERS);
	atomic_thread_fence(memory_order_seq_cst);
	return PROGRESS_MORE;
}

/* Nothing acknowledges them, and a message on the direct path would overtake them. */
static bool has_stragglers(const struct requester *requester)
{
	struct qp *qp = requester->qp;
	const struct qp *peer = qp->type == IBV_QPT_UC ? qp_local_peer(requester->view, qp) : NULL;

	return peer && peer->receiver.psn != qp->sender.psn &&
	       requester->now_ns < qp->sender.outbound.last_sent_ns + STRAGGLER_NS;
}

/* False if the link did not take all of it. */
static bool transmit(const struct requester *requester, const struct burst *burst)
{
	struct outbound *out = &requester->qp->sender.outbound;
	const uint32_t taken =
		requester->output->transmit(requester->output, burst->packets, burst->count);

	if (!taken)
		return false;
	for (uint64_t i = 0, psn = out->next.psn; i < taken && psn < out->fresh_psn; i++) {
		qp_count_retransmission(requester->view, requester->qp);
		psn = burst->after[i].psn;
	}
	if (burst->after[taken - 1].psn > out->fresh_psn) {
		cwnd_sent(&out->cwnd, out->fresh_psn, requester->now_ns);
		out->fresh_psn = burst->after[taken - 1].psn;
	}
	out->next = burst->after[taken - 1];
	out->last_sent_ns = requester->now_ns;
	requester->qp->sender.psn = (uint32_t)out->fresh_psn & requester->qp->psn_mask;
	if (requester->qp->type == IBV_QPT_RC)
		completer_start_timers(requester);
	return taken == burst->count;
}

/* False if it must be tried again. */
static bool end_unsent(const struct requester *requester, void *ring, enum ibv_wc_status status)
{
	struct send_request request;

	burst_read_request(requester, ring, 0, &request);
	if (status == IBV_WC_SUCCESS && requester->qp->type != IBV_QPT_UD) {
		const bool done = requester_execute_local(&requester->view->executor, requester->qp,
							  &request, &status);

		executor_drop_keys(&requester->view->executor, 0);
		if (!done)
			return false;
	}
	completer_end_unsent(requester, ring, &request, status);
	return true;
}

/* No request is under way, and the next may not go as packets. */
static enum progress rest(const struct requester *requester, uint64_t *due_ns)
{
	if (!has_stragglers(requester))
		return hand_back(requester);
	*due_ns = requester->now_ns + STRAGGLER_POLL_NS;
	return PROGRESS_WAITING;
}

/* From now on a doorbell sends a notice. One that came just before did not. */
static bool stop_watching(const struct requester *requester, void *ring)
{
	struct qp_sender *sender = &requester->qp->sender;

	atomic_store(&sender->owner, OWNER_SERVICE);
	atomic_thread_fence(memory_order_seq_cst);
	return queue_count(&requester->view->executor, &sender->queue, ring) <=
	       requester->qp->sender.outbound.next.position;
}

static enum progress send_burst(const struct requester *requester, void *ring, uint64_t *due_ns)
{
	struct qp *qp = requester->qp;
	struct outbound *out = &requester->qp->sender.outbound;
	const bool may_start = qp_state(qp) == IBV_QPS_RTS && needs_packets(requester);
	struct burst burst;
	const enum burst_end end = burst_fill(&burst, requester, ring, may_start);

	if (burst.count && !transmit(requester, &burst)) {
		*due_ns = requester->now_ns + LINK_RETRY_NS;
		return PROGRESS_WAITING;
	}
	if (end == BURST_FULL || (burst.count && qp->type != IBV_QPT_RC))
		return PROGRESS_MORE;
	if (end == BURST_BUSY)
		return PROGRESS_BLOCKED;
	if (end == BURST_UNSENT && !out->next.position)
		return end_unsent(requester, ring, burst.status) ? PROGRESS_MORE : PROGRESS_BLOCKED;
	if (out->head_psn == out->fresh_psn && (end == BURST_WAITING || !may_start))
		return rest(requester, due_ns);
	return end != BURST_EMPTY || stop_watching(requester, ring) ? PROGRESS_WAITING
								    : PROGRESS_MORE;
}

/* An RNR NAK's time has passed, and none of the request was taken. It may succeed now, and a long
 * one is far quicker by the direct path. */
static enum progress retry_directly(const struct requester *requester)
{
	struct qp_sender *sender = &requester->qp->sender;

	sender->outbound.not_before_ns = 0;
	sender->engaged = true;
	sender->psn = (uint32_t)sender->outbound.head_psn & requester->qp->psn_mask;
	return hand_back(requester);
}

static enum progress step(const struct requester *requester, void *ring, uint64_t *due_ns)
{
	struct qp *qp = requester->qp;
	const struct outbound *out = &requester->qp->sender.outbound;
	/* The unreliable services complete what they have sent. */
	const bool settled =
		qp->type == IBV_QPT_RC || completer_acknowledge(requester, ring, out->next.psn);

	if (!qp_is_sending(requester->qp))
		return hand_back(requester);
	if (!settled || !sender_settle(&requester->view->executor, qp))
		return PROGRESS_BLOCKED;
	if (requester->now_ns < out->not_before_ns) {
		*due_ns = out->not_before_ns;
		return PROGRESS_WAITING;
	}
	if (out->not_before_ns && out->next.psn == out->head_psn && !needs_packets(requester))
		return retry_directly(requester);
	return send_burst(requester, ring, due_ns);
}

enum progress qp_progress(const struct requester *requester, uint64_t *due_ns)
{
	struct qp_sender *sender = &requester->qp->sender;
	void *ring = queue_ring(&requester->view->executor, &sender->queue);
	enum progress progress = PROGRESS_MORE;

	if (!ring)
		return PROGRESS_BLOCKED;
	if (atomic_exchange(&sender->owner, OWNER_SERVICE_WATCHING) == OWNER_POSTERS)
		take_over(requester);
	if (qp_is_sending(requester->qp) && !completer_check_timers(requester, ring))
		return PROGRESS_BLOCKED;
	*due_ns = TIME_NEVER;
	for (uint32_t left = BURSTS_PER_TURN;
	     left && progress == PROGRESS_MORE && atomic_load(&sender->owner) != OWNER_POSTERS;
	     left--)
		progress = step(requester, ring, due_ns);
	*due_ns = MIN(*due_ns, MIN(requester->qp->sender.outbound.timeout_ns,
				   requester->qp->sender.outbound.probe_ns));
	return progress;
}
