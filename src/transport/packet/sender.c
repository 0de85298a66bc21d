#include "transport/packet/sender.h"

#include "transport/packet/burst.h"
#include "transport/packet/completer.h"
#include "transport/requester.h"

/* How long the last packets of an unreliable connection are given to arrive. */
#define STRAGGLER_NS (50 * NS_PER_MS)
#define STRAGGLER_POLL_NS (200 * NS_PER_US)

static void take_over(struct flow *flow)
{
	struct qp_sender *sender = &flow->qp->sender;
	const uint64_t psn = sender->psn;

	flow->outbound = (struct outbound){ .head_psn = psn,
					    .acked_psn = psn,
					    .fresh_psn = psn,
					    .next = { .psn = psn, .first_psn = psn },
					    .credits = CREDITS_UNLIMITED,
					    .retries = sender->attempt.retries,
					    .rnr_retries = sender->attempt.rnr_retries,
					    .timeout_ns = TIME_NEVER,
					    .probe_ns = TIME_NEVER };
	window_init(&flow->outbound.window);
	sender->attempt.not_before_ns = 0;
}

static enum progress hand_back(struct flow *flow)
{
	atomic_store(&flow->qp->sender.owner, OWNER_POSTERS);
	atomic_thread_fence(memory_order_seq_cst);
	return PROGRESS_MORE;
}

static bool path_needs_packets(struct view *view, struct qp *qp)
{
	return path_route(view, qp_hca(view, qp), &qp->path).verdict == VERDICT_PACKET;
}

/* Datagrams decide one by one. */
static bool needs_packets(const struct flow *flow)
{
	if (flow->qp->type == IBV_QPT_UD || path_needs_packets(flow->view, flow->qp))
		return true;

	const struct qp_record *peer = flow->qp->type == IBV_QPT_RC ? flow_local_peer(flow) : NULL;

	return peer && qp_state(peer->qp) >= IBV_QPS_RTR &&
	       path_needs_packets(flow->view, peer->qp);
}

/* Nothing acknowledges them, and a message on the direct path would overtake them. */
static bool has_stragglers(const struct flow *flow)
{
	const struct qp_record *peer = flow->qp->type == IBV_QPT_UC ? flow_local_peer(flow) : NULL;

	return peer && peer->qp->receiver.psn != flow->qp->sender.psn &&
	       flow_now_ns(flow) < flow->outbound.last_sent_ns + STRAGGLER_NS;
}

/* False if the link did not take all of it. */
static bool transmit(struct flow *flow, const struct burst *burst)
{
	struct outbound *out = &flow->outbound;
	const uint32_t taken = flow_transmit(flow, burst->packets, burst->count);

	if (!taken)
		return false;
	for (uint64_t i = 0, psn = out->next.psn; i < taken && psn < out->fresh_psn; i++) {
		qp_count_retransmission(flow->view, flow->qp);
		psn = burst->after[i].psn;
	}
	if (burst->after[taken - 1].psn > out->fresh_psn) {
		window_sent(&out->window, out->fresh_psn, flow_now_ns(flow));
		out->fresh_psn = burst->after[taken - 1].psn;
	}
	out->next = burst->after[taken - 1];
	out->last_sent_ns = flow_now_ns(flow);
	flow->qp->sender.psn = (uint32_t)out->fresh_psn & flow->qp->psn_mask;
	flow->record->backoff_ns = 0;
	if (flow->qp->type == IBV_QPT_RC)
		completer_start_timers(flow);
	return taken == burst->count;
}

/* False if it must be tried again. */
static bool end_unsent(struct worker *worker, struct flow *flow, void *ring,
		       enum ibv_wc_status status)
{
	struct send_request request;

	burst_read_request(flow, ring, 0, &request);
	if (status == IBV_WC_SUCCESS && flow->qp->type != IBV_QPT_UD) {
		const bool done = requester_execute_local(worker, flow->qp, &request, &status);

		worker_drop_keys(worker, 0);
		if (!done)
			return false;
	}
	completer_end_unsent(flow, ring, &request, status);
	return true;
}

/* No request is under way, and the next may not go as packets. */
static enum progress rest(struct flow *flow, uint64_t *due_ns)
{
	if (!has_stragglers(flow))
		return hand_back(flow);
	*due_ns = flow_now_ns(flow) + STRAGGLER_POLL_NS;
	return PROGRESS_WAITING;
}

/* From now on a doorbell sends a notice. One that came just before did not. */
static bool stop_watching(struct flow *flow, void *ring)
{
	struct qp_sender *sender = &flow->qp->sender;

	atomic_store(&sender->owner, OWNER_SERVICE);
	atomic_thread_fence(memory_order_seq_cst);
	return queue_count(flow->view, &sender->queue, ring) <= flow->outbound.next.position;
}

static enum progress send_burst(struct worker *worker, struct flow *flow, void *ring,
				uint64_t *due_ns)
{
	struct qp *qp = flow->qp;
	struct outbound *out = &flow->outbound;
	const bool may_start = qp_state(qp) == IBV_QPS_RTS && needs_packets(flow);
	struct burst burst;
	const enum burst_end end = burst_fill(&burst, worker, flow, ring, may_start);

	if (burst.count && !transmit(flow, &burst)) {
		*due_ns = flow_now_ns(flow) + LINK_RETRY_NS;
		return PROGRESS_WAITING;
	}
	if (end == BURST_FULL || (burst.count && qp->type != IBV_QPT_RC))
		return PROGRESS_MORE;
	if (end == BURST_BUSY)
		return PROGRESS_BLOCKED;
	if (end == BURST_UNSENT && !out->next.position)
		return end_unsent(worker, flow, ring, burst.status) ? PROGRESS_MORE
								    : PROGRESS_BLOCKED;
	if (out->head_psn == out->fresh_psn && (end == BURST_WAITING || !may_start))
		return rest(flow, due_ns);
	return end != BURST_EMPTY || stop_watching(flow, ring) ? PROGRESS_WAITING : PROGRESS_MORE;
}

static enum progress step(struct worker *worker, struct flow *flow, void *ring, uint64_t *due_ns)
{
	struct qp *qp = flow->qp;
	const struct outbound *out = &flow->outbound;
	/* The unreliable services complete what they have sent. */
	const bool settled =
		qp->type == IBV_QPT_RC || completer_acknowledge(flow, ring, out->next.psn);

	if (!flow_is_sending(flow))
		return hand_back(flow);
	if (!settled || !sender_settle(flow->view, qp))
		return PROGRESS_BLOCKED;
	if (flow_now_ns(flow) >= out->not_before_ns)
		return send_burst(worker, flow, ring, due_ns);
	*due_ns = out->not_before_ns;
	return PROGRESS_WAITING;
}

enum progress packet_sender_run(struct worker *worker, struct qp_record *record, uint64_t *due_ns)
{
	struct qp_sender *sender = &record->qp->sender;
	struct flow *flow = flow_get(record);
	void *ring = queue_ring(worker->view, &sender->queue);
	enum progress progress = PROGRESS_MORE;

	if (!flow || !ring)
		return PROGRESS_BLOCKED;
	if (atomic_exchange(&sender->owner, OWNER_SERVICE_WATCHING) == OWNER_POSTERS)
		take_over(flow);
	if (flow_is_sending(flow) && !completer_check_timers(flow, ring))
		return PROGRESS_BLOCKED;
	*due_ns = TIME_NEVER;
	for (uint32_t left = BURSTS_PER_TURN;
	     left && progress == PROGRESS_MORE && atomic_load(&sender->owner) != OWNER_POSTERS;
	     left--)
		progress = step(worker, flow, ring, due_ns);
	*due_ns = MIN(*due_ns, MIN(flow->outbound.timeout_ns, flow->outbound.probe_ns));
	return progress;
}
