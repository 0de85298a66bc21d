#include "core/transport/send_queue.h"

#include "base/clock.h"
#include "check/inspection.h"
#include "core/transport/intercept.h"
#include "datapath/direct.h"
#include "datapath/requester.h"
#include "datapath/scratch.h"

/* Small, so that other queue pairs get their turns, and a program that keeps posting soon takes its
 * queue back. Each request counts as at least REQUEST_BYTES. */
#define TURN_BYTES (UINT32_C(512) << 10)
#define STEP_BYTES (UINT32_C(256) << 10)
#define REQUEST_BYTES (UINT32_C(32) << 10)

/* Each request ends before the next begins, so a fence has nothing to wait for. */
static enum progress run_head(struct view *view, struct qp *qp, void *ring, uint64_t *due_ns)
{
	if (unlikely(qp_is_intercepted(qp))) {
		intercept_note_posted(view, qp, ring);
		if (!sender_has_begun(qp) && !intercept_passes(view, qp, ring, 0))
			return intercept_stop_head(view, qp, ring);
	}
	if (unlikely(qp->watch.held_until_ns)) {
		*due_ns = qp->watch.held_until_ns;
		if (clock_now_ns() < *due_ns)
			return PROGRESS_WAITING;
		inspect_held(view, qp, ring);
	}
	if (qp->sender.awaited_slot)
		return PROGRESS_IDLE;

	const enum direct_result result = direct_send(&view->executor, qp, ring, STEP_BYTES);

	if (result == DIRECT_ADVANCED)
		return PROGRESS_MORE;
	return result == DIRECT_BUSY ? PROGRESS_BLOCKED : PROGRESS_PACKETS;
}

static enum progress flush(struct view *view, struct qp *qp, enum ibv_qp_state state)
{
	bool done = sender_flush(&view->executor, qp);

	qp->watch.held_until_ns = 0;
	intercept_flush(view, qp);
	if (state == IBV_QPS_ERR) {
		if (receiver_lock(&view->executor, qp, qp->number) != RECEIVER_LOCKED)
			return PROGRESS_BLOCKED;
		done &= receiver_flush(view, qp);
		receiver_unlock(&view->executor, qp);
	}
	return done ? PROGRESS_IDLE : PROGRESS_BLOCKED;
}

enum progress send_queue_run(struct view *view, struct qp *qp, uint64_t *due_ns)
{
	struct executor *executor = &view->executor;
	const struct send_request *last = &journal_scratch(executor->journal)->request;
	void *ring = queue_ring(executor, &qp->sender.queue);
	enum progress progress = PROGRESS_MORE;

	if (atomic_load(&qp->sender.owner) != OWNER_POSTERS)
		return PROGRESS_PACKETS;
	for (uint64_t spent = 0; progress == PROGRESS_MORE && spent < TURN_BYTES;
	     spent += MIN(MAX(last->length, REQUEST_BYTES), STEP_BYTES)) {
		if (unlikely(!ring))
			return queue_exists(&qp->sender.queue) ? PROGRESS_BLOCKED : PROGRESS_IDLE;
		if (unlikely(!sender_settle(executor, qp)))
			return PROGRESS_BLOCKED;

		const enum ibv_qp_state state = qp_state(qp);

		if (state == IBV_QPS_ERR || state == IBV_QPS_SQE)
			return flush(view, qp, state);
		if (state == IBV_QPS_SQD && !sender_has_begun(qp)) {
			requester_drained(view, qp);
			return PROGRESS_IDLE;
		}
		if (state < IBV_QPS_RTS || !queue_has_request(executor, &qp->sender.queue, ring))
			return PROGRESS_IDLE;
		progress = run_head(view, qp, ring, due_ns);
	}
	return progress;
}

/* It needs no lock, since a poster does not move `seen` while the queue is gated. */
void send_queue_admit(struct view *view, struct qp *qp, bool accepts)
{
	struct queue *queue = &qp->sender.queue;
	const struct queue_format *format = queue_format(view, queue);
	void *ring = queue_ring(&view->executor, queue);

	queue->is_gated = true;
	if (ring && accepts)
		queue->seen = format->program_index(queue, ring) & queue->mask;
	else if (ring)
		format->withdraw(queue, ring);
}
