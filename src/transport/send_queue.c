#include "transport/send_queue.h"

#include "base/clock.h"
#include "hca/control/migration.h"
#include "transport/diagnosis/diagnosis.h"
#include "transport/direct.h"
#include "transport/inspection.h"
#include "transport/operation.h"
#include "transport/screen.h"

#include <errno.h>

static enum progress wait_for(struct attempt *attempt, uint64_t delay_ns)
{
	attempt->not_before_ns = time_after(clock_now_ns(), delay_ns);
	return PROGRESS_WAITING;
}

/* The responder's timer code would travel in its NAK. */
static uint64_t responder_delay_ns(struct view *view, struct qp *qp)
{
	const struct route route = atomic_load(&qp->path.route);
	const struct qp *peer = qp_find(view, view_hca(view, route.device), qp->attr.dest_qp_num);

	return peer ? rnr_delay_ns(peer->attr.min_rnr_timer) : 0;
}

static enum progress progress_without(enum answer answer)
{
	return answer == ANSWER_BUSY ? PROGRESS_BLOCKED : PROGRESS_PACKETS;
}

/* Each of these returns PROGRESS_MORE once the request has its `status`. */
static enum progress try_connected(struct worker *worker, struct qp *qp,
				   const struct send_request *request, enum ibv_wc_status *status)
{
	struct attempt *attempt = &qp->sender.attempt;
	const enum answer answer =
		attempt->retries_spent ? ANSWER_NONE : direct_send_connected(worker, qp, request);

	if (unlikely(answer == ANSWER_BUSY || answer == ANSWER_NEEDS_PACKETS))
		return progress_without(answer);
	if (unlikely(answer == ANSWER_NONE && !attempt->retries_spent)) {
		/* The last try, too, fails only when its time is up. */
		attempt->retries_spent = attempt->retries++ == qp->attr.retry_cnt;
		if (!attempt->retries_spent && qp->attr.timeout) {
			qp_count_incident(worker->view, qp, INCIDENT_RETRY);
			qp_count_retransmission(worker->view, qp);
		}
		return wait_for(attempt, ack_timeout_ns(qp->attr.timeout));
	}
	if (unlikely(answer == ANSWER_NOT_READY) && (qp->attr.rnr_retry == RNR_RETRY_FOREVER ||
						     attempt->rnr_retries++ < qp->attr.rnr_retry)) {
		attempt->retries = 0;
		qp_count_retransmission(worker->view, qp);
		return wait_for(attempt, responder_delay_ns(worker->view, qp));
	}
	if (unlikely(answer == ANSWER_NONE) && migration_is_armed(worker->view, qp))
		return migration_switch_sender(worker->view, qp) ? wait_for(attempt, 0)
								 : PROGRESS_BLOCKED;
	/* Only the service can say where a route ends. */
	if (unlikely(answer == ANSWER_NONE) && !worker->view->is_service)
		return PROGRESS_BLOCKED;
	if (unlikely(answer == ANSWER_NONE || answer == ANSWER_NOT_READY))
		qp_count_incident(worker->view, qp,
				  answer == ANSWER_NONE ? INCIDENT_RETRIES_EXCEEDED
							: INCIDENT_RNR_RETRIES_EXCEEDED);
	*status = requester_status(answer);
	return PROGRESS_MORE;
}

static enum progress try_request(struct worker *worker, struct qp *qp, struct send_request *request,
				 enum ibv_wc_status *status)
{
	*status = requester_check(qp, request);
	if (unlikely(*status != IBV_WC_SUCCESS))
		return PROGRESS_MORE;
	if (unlikely(operation_rules[request->remote.operation].local))
		return requester_execute_local(worker, qp, request, status) ? PROGRESS_MORE
									    : PROGRESS_BLOCKED;
	if (qp->type != IBV_QPT_UD)
		return try_connected(worker, qp, request, status);

	const enum answer answer = direct_send_datagram(worker, qp, request, status);

	return likely(answer == ANSWER_ACK) ? PROGRESS_MORE : progress_without(answer);
}

/* Each request ends before the next begins, so a fence has nothing to wait for. */
static enum progress run_head(struct worker *worker, struct qp *qp, void *ring)
{
	struct attempt *attempt = &qp->sender.attempt;
	struct send_request request;
	enum ibv_wc_status status;

	if (unlikely(qp_is_screened(qp))) {
		screen_note_posted(worker->view, qp, ring);
		if (!attempt->started && !screen_passes(worker->view, qp, ring, 0))
			return screen_stop_head(worker->view, qp, ring);
	}
	if (unlikely(attempt->not_before_ns)) {
		if (clock_now_ns() < attempt->not_before_ns)
			return PROGRESS_WAITING;
		if (qp->watch.holding)
			inspect_held(worker, qp, ring);
	}
	attempt->started = true;
	sender_read(worker->view, qp, ring, queue_cursor(&qp->sender.queue), &request);

	const enum progress progress = try_request(worker, qp, &request, &status);

	worker_drop_keys(worker, 0);
	if (unlikely(progress == PROGRESS_MORE && status != IBV_WC_SUCCESS))
		diagnose_send(worker->view, qp, &request, status, qp->sender.psn);
	if (likely(progress == PROGRESS_MORE))
		sender_complete(worker->view, qp, ring, &request, status);
	return progress;
}

static enum progress flush(struct view *view, struct qp *qp, enum ibv_qp_state state)
{
	bool done = sender_flush(view, qp);

	screen_flush(view, qp);
	if (state == IBV_QPS_ERR) {
		if (receiver_lock(view, qp, qp->number) != RECEIVER_LOCKED)
			return PROGRESS_BLOCKED;
		done &= receiver_flush(view, qp);
		lock_release(&qp->receiver.lock);
	}
	return done ? PROGRESS_IDLE : PROGRESS_BLOCKED;
}

static enum queue_owner owner_of(const struct qp *qp)
{
	return atomic_load_explicit(&qp->sender.owner, memory_order_relaxed);
}

enum progress send_queue_run(struct worker *worker, struct qp *qp, uint32_t budget)
{
	struct view *view = worker->view;
	struct qp_sender *sender = &qp->sender;
	void *ring = queue_ring(view, &sender->queue);
	enum progress progress = PROGRESS_MORE;

	if (unlikely(owner_of(qp) != OWNER_POSTERS))
		return PROGRESS_PACKETS;
	while (progress == PROGRESS_MORE && budget--) {
		if (unlikely(!ring || qp_paused(view, qp) || !sender_settle(view, qp)))
			return PROGRESS_BLOCKED;

		const enum ibv_qp_state state = qp_state(qp);

		if (unlikely(state != IBV_QPS_RTS)) {
			if (state == IBV_QPS_ERR || state == IBV_QPS_SQE)
				return flush(view, qp, state);
			if (state != IBV_QPS_SQD)
				return PROGRESS_IDLE;
			if (!sender->attempt.started) {
				requester_drained(view, qp);
				return PROGRESS_IDLE;
			}
		}
		if (!queue_has_request(view, &sender->queue, ring))
			return PROGRESS_IDLE;
		progress = run_head(worker, qp, ring);
	}
	return progress;
}

static int ring_locked(struct worker *worker, struct qp *qp)
{
	struct qp_sender *sender = &qp->sender;
	const uint64_t not_before_ns = sender->attempt.not_before_ns;

	if (unlikely(qp_state(qp) < IBV_QPS_RTS)) {
		void *ring = queue_ring(worker->view, &sender->queue);

		if (ring)
			queue_discard(worker->view, &sender->queue, ring);
		return -EINVAL;
	}

	/* The budget keeps other threads' posts from holding this one for ever. */
	const enum progress progress = send_queue_run(worker, qp, sender->queue.mask + 2);

	/* What is left was posted since, so a polled doorbell has changed and will ring again,
	 * unless its 16 bits can have come full circle. */
	if (unlikely(progress == PROGRESS_MORE) && queue_is_polled(&sender->queue) &&
	    sender->queue.mask < INT16_MAX)
		return 0;
	/* The service already has a timer for a wait that has not changed. */
	if (unlikely(progress != PROGRESS_IDLE) &&
	    (progress != PROGRESS_WAITING || sender->attempt.not_before_ns != not_before_ns))
		attention_request(worker->view, &qp->attention);
	return 0;
}

/* A request that is refused must be gone before the program can change the state. */
static enum lock_result lock_for_doorbell(struct view *view, struct qp *qp)
{
	enum lock_result result = LOCK_BUSY;

	if (likely(qp_state(qp) >= IBV_QPS_RTS))
		return lock_take_or_ask(view, &qp->sender.lock);
	for (uint32_t tries = 1000; tries && result == LOCK_BUSY; tries--) {
		result = lock_take(view, &qp->sender.lock);
		if (result == LOCK_BUSY)
			sched_yield();
	}
	return result;
}

/* It takes no lock, which the service needs for every acknowledgement. The fence pairs with the
 * service's, between ceasing to watch and its last look at the ring. */
static RARE int ring_for_service(struct view *view, struct qp *qp)
{
	atomic_thread_fence(memory_order_seq_cst);
	if (owner_of(qp) != OWNER_SERVICE_WATCHING)
		attention_request(view, &qp->attention);
	return 0;
}

/* As calls, the thirty small functions below a doorbell would cost a third of its time. */
__attribute__((flatten)) int send_queue_ring(struct view *view, struct qp *qp)
{
	const uint32_t qpn = atomic_load_explicit(&qp->number, memory_order_relaxed);
	int status = qp_state(qp) < IBV_QPS_RTS ? -EINVAL : 0;
	struct worker worker;
	bool asked = true;

	if (unlikely(owner_of(qp) != OWNER_POSTERS))
		return ring_for_service(view, qp);
	if (unlikely(!worker_begin(&worker, view))) {
		attention_request(view, &qp->attention);
		return status;
	}
	for (uint32_t rounds = 0; asked && rounds < 16; rounds++) {
		const enum lock_result lock = lock_for_doorbell(view, qp);

		asked = false;
		if (lock == LOCK_BUSY)
			break;
		if (likely(qp->number == qpn)) {
			/* A process that shared this queue died in the middle of a request. */
			if (unlikely(lock == LOCK_INHERITED))
				qp_fail_with_event(view, qp, IBV_EVENT_QP_FATAL);
			status = ring_locked(&worker, qp);
		}
		asked = lock_release_asked(&qp->sender.lock);
	}
	if (unlikely(asked))
		attention_request(view, &qp->attention);
	worker_end(&worker);
	return status;
}

void send_queue_admit(struct view *view, struct qp *qp, bool accepts)
{
	struct queue *queue = &qp->sender.queue;
	void *ring = queue_ring(view, queue);
	const uint64_t deadline_ns = clock_now_ns() + NS_PER_S;
	bool is_locked;

	while (!(is_locked = sender_lock(view, qp)) && clock_now_ns() < deadline_ns)
		sched_yield();
	queue->is_gated = false;
	if (!is_locked)
		return;
	if (ring && accepts)
		queue_count(view, queue, ring);
	else if (ring)
		queue_format(view, queue)->withdraw(queue, ring);
	queue->is_gated = true;
	sender_unlock(view, qp);
}
