#include "core/transport/engine.h"

#include "base/backoff.h"
#include "core/qp.h"
#include "core/transport/flow.h"
#include "core/transport/path.h"
#include "core/transport/progress.h"
#include "datapath/requester.h"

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

	return qp_progress(&requester, due_ns);
}

static enum progress run(struct qp_record *record, uint64_t *due_ns)
{
	struct view *view = resource_view(&record->resource);
	struct qp *qp = record->qp;

	if (qp->xrc == XRC_TARGET)
		return run_target(view, qp);
	if (!lock_take(&view->executor, &qp->sender.lock))
		return PROGRESS_BLOCKED;

	enum progress progress = send_queue_run(view, qp, due_ns);

	if (progress == PROGRESS_PACKETS) {
		progress = run_requester(record, due_ns);
	} else if (progress == PROGRESS_MORE && queue_is_polled(&qp->sender.queue) &&
		   service_is_requested(&qp->service_flags)) {
		*due_ns = clock_now_ns() + HAND_BACK_NS;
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
	timer_arm_after(&registry->loop->timers, &record->resource.work, record->backoff_ns);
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

	record->held_until_ns = TIME_NEVER;

	const uint64_t packets_due_ns = packet_path_attend(record);
	const enum progress progress = run(record, &not_before_ns);
	const uint64_t due_ns = MIN(packets_due_ns, record->held_until_ns);
	const bool settled = settle_receiver(&registry->view, qp);

	/* Receives have no doorbell, and those posted in the error state must flush too. */
	qp_record_set_polled(record, qp_state(qp) == IBV_QPS_ERR && !qp->shares_queue && !qp->xrc);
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
