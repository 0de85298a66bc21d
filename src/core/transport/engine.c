#include "core/transport/engine.h"

#include "base/clock.h"
#include "check/check.h"
#include "core/qp.h"
#include "core/transport/flow.h"
#include "datapath/direct.h"
#include "datapath/qp.h"
#include "datapath/request.h"
#include "datapath/requester.h"

/* Small, so that other queue pairs get their turns, and a program that keeps posting soon takes its
 * queue back. Each request counts as at least REQUEST_BYTES. */
#define TURN_BYTES (UINT32_C(512) << 10)
#define STEP_BYTES (UINT32_C(256) << 10)
#define REQUEST_BYTES (UINT32_C(32) << 10)

static bool is_held(struct view *view, struct qp *qp, void *ring, uint64_t *due_ns)
{
	if (likely(!qp->sender.held_until_ns) || !ring)
		return false;
	*due_ns = qp->sender.held_until_ns;
	if (qp_state(qp) == IBV_QPS_RTS && registry_now_ns(registry_of(view)) < *due_ns)
		return true;
	inspect_held(view, qp, ring);
	return false;
}

/* Each request ends before the next begins, so a fence has nothing to wait for. */
static enum progress run_head(struct view *view, struct qp *qp, void *ring, uint64_t *due_ns)
{
	if (unlikely(qp_is_intercepted(qp))) {
		intercept_note_posted(view, qp, ring);
		if (!sender_has_begun(qp) && !intercept_passes(view, qp, ring, 0))
			return intercept_stop_head(view, qp, ring);
	}
	if (is_held(view, qp, ring, due_ns))
		return PROGRESS_WAITING;
	if (qp->sender.awaited_slot)
		return PROGRESS_IDLE;
	if (unlikely(qp->checked) && qp->sender.engaged && !qp->sender.placed)
		inspect_stalled(view, qp, ring);

	const enum direct_result result = direct_send(&view->executor, qp, ring, STEP_BYTES);

	if (result == DIRECT_ADVANCED)
		return PROGRESS_MORE;
	if (unlikely(qp->checked) && result == DIRECT_DECLINED && !sender_has_begun(qp))
		inspect_stalled(view, qp, ring);
	return result == DIRECT_BUSY ? PROGRESS_BLOCKED : PROGRESS_PACKETS;
}

static enum progress flush(struct view *view, struct qp *qp, enum ibv_qp_state state)
{
	struct flow *flow = flow_of(qp_record_of(view, qp));
	bool done = sender_flush(&view->executor, qp);

	if (flow)
		outlet_abandon(flow);
	queue_forget_stamps(&qp->sender.queue);
	qp->sender.held_until_ns = 0;
	intercept_flush(view, qp);
	if (state == IBV_QPS_ERR) {
		if (receiver_lock(&view->executor, qp, qp->number) != RECEIVER_LOCKED)
			return PROGRESS_BLOCKED;
		done &= receiver_flush(view, qp);
		receiver_unlock(&view->executor, qp);
	}
	return done ? PROGRESS_IDLE : PROGRESS_BLOCKED;
}

/* Does one turn's worth. Sets `*due_ns` for PROGRESS_WAITING. The caller holds the sender's lock.
 */
static enum progress send_queue_run(struct view *view, struct qp *qp, uint64_t *due_ns)
{
	struct executor *executor = &view->executor;
	const struct send_request *last = &journal_scratch(executor->journal)->request;
	struct queue *queue = &qp->sender.queue;
	void *ring = queue_ring(executor, queue);
	enum progress progress = PROGRESS_MORE;

	if (atomic_load(&qp->sender.owner) != OWNER_POSTERS)
		return is_held(view, qp, ring, due_ns) ? PROGRESS_WAITING : PROGRESS_PACKETS;
	for (uint64_t spent = 0; progress == PROGRESS_MORE && spent < TURN_BYTES;
	     spent += MIN(MAX(last->length, REQUEST_BYTES), STEP_BYTES)) {
		if (unlikely(!ring))
			return queue_exists(queue) ? PROGRESS_BLOCKED : PROGRESS_IDLE;
		if (unlikely(!sender_settle(executor, qp)))
			return PROGRESS_BLOCKED;

		const enum ibv_qp_state state = qp_state(qp);

		if (state == IBV_QPS_ERR || state == IBV_QPS_SQE)
			return flush(view, qp, state);
		if (state == IBV_QPS_SQD && !sender_has_begun(qp)) {
			requester_drained(view, qp);
			return PROGRESS_IDLE;
		}
		if (state_precedes_rts(state) ||
		    !(queue->is_stamped ? queue_count_released(queue)
					: queue_has_request(executor, queue, ring)))
			return PROGRESS_IDLE;
		progress = run_head(view, qp, ring, due_ns);
	}
	return progress;
}

/* A polling thread copies once where we copy twice, but needs this long to find the queue free. */
#define HAND_BACK_NS (200 * NS_PER_US)
#define FIRST_BACKOFF_NS (20 * NS_PER_US)
#define BLOCKED_BACKOFF_NS (4 * NS_PER_MS)
#define POLL_BACKOFF_NS (20 * NS_PER_MS)
#define POLL_SPACING_NS (200 * NS_PER_US) /* between polls of all queue pairs together */

/* Having no send queue, it has only its changes of state to finish. */
static enum progress run_target(struct view *view, struct qp *qp)
{
	if (receiver_lock(&view->executor, qp, qp->number) != RECEIVER_LOCKED)
		return PROGRESS_BLOCKED;
	if (qp_state(qp) == IBV_QPS_SQD)
		requester_drained(view, qp);

	const bool done = qp_state(qp) != IBV_QPS_ERR || receiver_flush(view, qp);

	receiver_unlock(&view->executor, qp);
	return done ? PROGRESS_IDLE : PROGRESS_BLOCKED;
}

static enum progress run_requester(struct qp_record *record, uint64_t *due_ns)
{
	struct flow *flow = flow_get(record);

	if (!flow)
		return PROGRESS_BLOCKED;

	const struct requester requester = flow_requester(flow);

	handover_begin_turn(flow);

	const enum progress progress = qp_progress(&requester, due_ns);

	*due_ns = MIN(*due_ns, loan_watch_sender(flow, &requester));
	return progress;
}

static enum progress run(struct qp_record *record, uint64_t *due_ns)
{
	struct view *view = resource_view(&record->resource);
	struct qp *qp = record->qp;

	if (!qp->service.sends)
		return run_target(view, qp);
	handover_await_arrival(record);
	if (!lock_take(&view->executor, &qp->sender.lock))
		return PROGRESS_BLOCKED;

	enum progress progress = send_queue_run(view, qp, due_ns);

	if (progress == PROGRESS_PACKETS) {
		progress = run_requester(record, due_ns);
	} else if (progress == PROGRESS_MORE && qp->sender.queue.is_polled &&
		   service_is_requested(&qp->service_flags)) {
		*due_ns = registry_now_ns(registry_of(view)) + HAND_BACK_NS;
		progress = PROGRESS_WAITING;
	}
	lock_release(&view->executor, &qp->sender.lock);
	return progress;
}

/* Delivers a receive's completion that found its CQ busy, or whose poster was relieved. */
static bool settle_receiver(struct view *view, struct qp *qp)
{
	if (stage_phase(&qp->receiver.pending.stage) != PHASE_COMPLETED)
		return true;
	if (receiver_lock(&view->executor, qp, qp->number) != RECEIVER_LOCKED)
		return false;
	receiver_unlock(&view->executor, qp);
	return true;
}

static void back_off(struct registry *registry, struct qp_record *record, uint64_t limit_ns)
{
	record->backoff_ns = backoff_double(record->backoff_ns, FIRST_BACKOFF_NS, limit_ns);
	timer_arm_poll(&registry->loop->timers, &record->resource.work, record->backoff_ns);
}

void engine_attend_qp(struct timer *timer)
{
	struct qp_record *record = container_of(timer, struct qp_record, resource.work);
	struct registry *registry = resource_registry(&record->resource);
	struct qp *qp = record->qp;
	const uint32_t received = queue_cursor(&qp->own_queue.guarded.queue);
	uint64_t not_before_ns = TIME_NEVER;

	if (resource_report_events(&record->resource))
		record->backoff_ns = 0;

	if (record->endpoint && record->endpoint->attend)
		record->endpoint->attend(record->endpoint);
	record->held_until_ns = TIME_NEVER;

	const uint64_t packets_due_ns = packet_path_attend(record);
	const enum progress progress = run(record, &not_before_ns);
	const uint64_t due_ns = MIN(packets_due_ns, record->held_until_ns);
	const bool settled = settle_receiver(&registry->view, qp);

	/* Receives have no doorbell, and those posted in the error state must flush too. */
	qp_record_set_polled(record, qp_state(qp) == IBV_QPS_ERR && qp->srq && !qp->shares_queue);
	if (received != queue_cursor(&qp->own_queue.guarded.queue))
		record->backoff_ns = 0;
	if (progress == PROGRESS_MORE || timer_armed(timer))
		timer_arm_after(&registry->loop->timers, timer, 0);
	else if (progress == PROGRESS_BLOCKED || !settled)
		back_off(registry, record, BLOCKED_BACKOFF_NS);
	else if (progress == PROGRESS_WAITING && not_before_ns != TIME_NEVER)
		timer_arm(&registry->loop->timers, timer, not_before_ns);
	else if (record->polled)
		back_off(registry, record,
			 MAX(POLL_BACKOFF_NS, registry->polled_qps * POLL_SPACING_NS));
	if (due_ns < (timer_armed(timer) ? timer->due_ns : TIME_NEVER))
		timer_arm(&registry->loop->timers, timer, due_ns);
}
