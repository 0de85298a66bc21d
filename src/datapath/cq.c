#include "datapath/cq.h"

#include "base/clock.h"

#include <sys/syscall.h>

struct cq_event cq_make_event(const struct view *view, const struct cq *cq)
{
	return (struct cq_event){ .user_handle = cq->user_handle,
				  .cq = arena_ref(&view->arena, cq),
				  .serial = (uint32_t)(atomic_load(&cq->events_read) >> 32) };
}

bool cq_accept_event(struct view *view, const struct cq_event *event)
{
	struct cq *cq = arena_at(&view->arena, event->cq);
	uint64_t word = atomic_load(&cq->events_read);

	while (word >> 32 == event->serial && (uint32_t)word != atomic_load(&cq->events_raised))
		if (atomic_compare_exchange_weak(&cq->events_read, &word,
						 (word & ~(uint64_t)UINT32_MAX) |
							 (uint32_t)(word + 1))) {
			cq_assume_armed(cq);
			return true;
		}
	return false;
}

static bool write_event(struct executor *executor, const struct cq *cq)
{
	struct cq_event event = cq_make_event(executor->view, cq);
	/* On some adapters it passes through the context's event queue, which the service keeps. */
	const bool by_service = executor->view->ops->owns_descriptors ||
				cq->channel == CHANNEL_OF_DRIVER ||
				executor->view->adapters[cq->guarded.queue.adapter]->queues_events;
	struct peer_fd *channel =
		by_service ? NULL : peer_fd_get(executor, cq->channel, PEER_FD_IF_CHEAP);

	if (!channel)
		return false;
	executor->journal->call->iov_len = sizeof(event);

	const long written = executor_call(executor, &event, SYS_writev, channel->fd, 1, 0, 0);

	peer_fd_put(channel);
	return written > 0;
}

/* It comes after the lock, since the reader may displace us and want the CQ at once. */
static __attribute__((noinline)) void send_event(struct executor *executor, struct cq *cq)
{
	uint32_t token = executor->token;

	if (!write_event(executor, cq) && !executor_is_fenced(executor)) {
		atomic_fetch_add(&cq->events_for_service, 1);
		service_request_post(executor->view, &cq->service_flags);
	}
	if (executor_publish(executor, executor->journal->event_cq, 0))
		atomic_compare_exchange_strong(&cq->notifier, &token, 0);
}

void cq_count_event(struct executor *executor, struct cq *cq, uint32_t number)
{
	executor_set(executor, cq->arming, CQ_UNARMED);
	if (cq->unreported.count) {
		executor_set(executor, cq->unreported.is_timed, false);
		executor_set(executor, cq->unreported.last_solicited, 0);
		executor_set(executor, cq->unreported.count, 0);
	}
	executor_publish(executor, cq->events_raised, number);
}

static void raise_event(struct executor *executor, struct cq *cq, uint32_t number)
{
	executor_set(executor, cq->notifier, executor->token);
	cq_count_event(executor, cq, number);
}

/* Asking for less does not narrow an earlier request (C11-29.1.1). */
static struct arming parse_record(const struct view *view, const struct cq *cq, uint32_t record,
				  uint32_t events)
{
	struct arming arming = queue_format(view, &cq->guarded.queue)->parse_arming(record, events);

	if (arming.level != CQ_UNARMED && cq->unreported.widened_for == events + 1)
		arming.level = CQ_ARMED_ANY;
	return arming;
}

static struct arming read_record(struct executor *executor, const struct cq *cq)
{
	const struct queue *queue = &cq->guarded.queue;
	uint32_t record;

	if (private_ring_read(queue, executor, arming_record_address(&queue->place), &record,
			      sizeof(record)) != COPY_DONE)
		return (struct arming){ .level = CQ_UNARMED };
	return parse_record(executor->view, cq, record, cq->events_raised);
}

static enum cq_debt debt_under(const struct cq *cq, struct arming arming)
{
	const struct queue *queue = &cq->guarded.queue;
	const uint64_t count = cq->unreported.count, solicited = cq->unreported.last_solicited;
	const uint64_t owed = MIN(count, (queue_cursor(queue) - arming.index) & queue->mask);

	if (!owed || arming.level == CQ_UNARMED ||
	    (arming.level == CQ_ARMED_SOLICITED && count - solicited >= owed))
		return CQ_OWES_NOTHING;
	return cq->moderation.period_us && (!cq->moderation.count || owed < cq->moderation.count)
		       ? CQ_OWES_LATER
		       : CQ_OWES_EVENT;
}

enum cq_debt cq_read_debt(struct executor *executor, const struct cq *cq)
{
	return cq->unreported.count ? debt_under(cq, read_record(executor, cq)) : CQ_OWES_NOTHING;
}

/* A completion's writer counts it and then reads the record, so one of us sees the other. */
void cq_notice_arming(struct view *view, struct cq *cq)
{
	const uint32_t events = cq->events_raised;
	const _Atomic uint32_t *record =
		(const _Atomic uint32_t *)arming_record_address(&cq->guarded.queue.place);
	const struct arming arming = parse_record(view, cq, *record, events);

	if (arming.level == CQ_ARMED_ANY)
		cq->unreported.widened_for = events + 1;
	atomic_thread_fence(memory_order_seq_cst);
	if (debt_under(cq, arming) != CQ_OWES_NOTHING)
		service_request_post(view, &cq->service_flags);
}

enum cq_arming cq_read_arming(struct executor *executor, const struct cq *cq)
{
	return cq_is_armed_in_record(executor->view, cq) ? read_record(executor, cq).level
							 : atomic_load(&cq->arming);
}

static bool is_solicited(const struct pending_completion *pending)
{
	return pending->solicited || pending->wc.status;
}

/* The program arms and then polls; we add and then look at the arming. */
bool cq_is_armed_for(struct executor *executor, const struct cq *cq,
		     const struct pending_completion *pending)
{
	atomic_thread_fence(memory_order_seq_cst);
	return cq_read_arming(executor, cq) >=
	       (is_solicited(pending) ? CQ_ARMED_SOLICITED : CQ_ARMED_ANY);
}

/* Whether the completion that has just been added raises an event. */
static bool takes_event(struct executor *executor, struct cq *cq,
			const struct pending_completion *pending)
{
	struct unreported *unreported = &cq->unreported;

	if (!cq_is_armed_in_record(executor->view, cq))
		return cq_is_armed_for(executor, cq, pending);
	executor_set(executor, unreported->count, unreported->count + 1);
	if (is_solicited(pending))
		executor_set(executor, unreported->last_solicited, unreported->count);
	atomic_thread_fence(memory_order_seq_cst);

	const enum cq_debt debt = cq_read_debt(executor, cq);

	if (debt == CQ_OWES_LATER && !unreported->is_timed)
		service_request_post(executor->view, &cq->service_flags);
	return debt == CQ_OWES_EVENT;
}

/* Returns whether an event is to be sent. */
static __attribute__((noinline)) bool disarm(struct executor *executor, struct cq *cq,
					     const struct pending_completion *pending)
{
	struct journal *journal = executor->journal;

	if (executor_is_fenced(executor))
		return false;
	if (!takes_event(executor, cq, pending)) {
		/* The event that covers this entry is still with a poster, which may be stopped. */
		if (atomic_load(&cq->notifier))
			service_request_post(executor->view, &cq->service_flags);
		return false;
	}
	journal->event_number = cq->events_raised + 1;
	executor_publish(executor, journal->event_cq, arena_ref(&executor->view->arena, cq));
	raise_event(executor, cq, journal->event_number);
	return true;
}

/* A poster only marks the CQ, and leaves the completion for the service to lose. */
static RARE enum cq_result overrun(struct executor *executor, struct cq *cq,
				   struct pending_completion *pending)
{
	executor_set(executor, cq->overrun, true);
	if (!SERVICE_STEP(executor->view, report_overrun, executor->view, cq, pending->wc.qp_num))
		return CQ_BUSY;
	stage_set(executor, &pending->stage, PHASE_IDLE);
	return CQ_OVERRUN;
}

/* It can be repeated: the program finds the same bytes in an entry that it may have polled. */
static inline bool put_entry(struct executor *executor, struct queue *queue, void *ring,
			     struct pending_completion *pending, uint32_t cursor)
{
	if (unlikely(!queue_format(executor->view, queue)
			      ->write_completion(executor, queue, ring, cursor, &pending->wc,
						 queue->has_timestamps ? pending->time_ns : 0)))
		return false;
	queue_set_cursor(executor, queue, ring, queue_after(queue, cursor, 1));
	stage_set(executor, &pending->stage, PHASE_IDLE);
	return true;
}

enum cq_result cq_add(struct executor *executor, struct cq *cq, struct pending_completion *pending)
{
	struct queue *queue = &cq->guarded.queue;
	void *ring = guarded_queue_lock(executor, &cq->guarded);
	const uint32_t cursor = queue_cursor(queue);
	enum cq_result result = CQ_BUSY;
	bool notifies = false;

	if (unlikely(!ring))
		return CQ_BUSY;
	if (unlikely(cq->is_timed) && executor->view->steps && !executor->view->root->is_abandoned)
		pending->time_ns = executor->view->steps->note_completion(executor->view, cq);
	else if (unlikely(queue->has_timestamps))
		executor_set(executor, pending->time_ns, clock_now_ns());
	if (unlikely(cq->notes_deliveries))
		executor_set(executor, cq->deliveries.completions, cq->deliveries.completions + 1);
	if (unlikely(cq->overrun || !queue_has_room(executor, queue, ring))) {
		result = overrun(executor, cq, pending);
	} else if (guarded_queue_begin(executor, &cq->guarded, &pending->stage, cursor)) {
		if (likely(put_entry(executor, queue, ring, pending, cursor))) {
			result = CQ_ADDED;
			notifies = cq->channel && disarm(executor, cq, pending);
		}
		guarded_queue_end(executor);
	}
	lock_release(executor, &cq->guarded.lock);
	if (notifies)
		send_event(executor, cq);
	return result;
}

static void doubt_event(struct view *view, struct cq *cq)
{
	atomic_store(&cq->notifier, 0);
	atomic_store(&cq->event_in_doubt, true);
	service_request_post(view, &cq->service_flags);
}

bool cq_finish_for(struct view *view, struct journal *journal)
{
	struct executor *executor = &view->executor;
	const struct queue_record *record = &journal->queue;

	if (record->guarded) {
		struct cq *cq = arena_at(&view->arena, record->guarded);
		struct pending_completion *pending = arena_at(&view->arena, record->stage);
		void *ring = queue_ring(executor, &cq->guarded.queue);

		if (!ring ||
		    !put_entry(executor, &cq->guarded.queue, ring, pending, record->cursor))
			return false;
		if (journal->event_cq ? cq->events_raised != journal->event_number
				      : cq->channel && takes_event(executor, cq, pending)) {
			raise_event(executor, cq, cq->events_raised + 1);
			doubt_event(view, cq);
		}
	}
	if (journal->event_cq)
		doubt_event(view, arena_at(&view->arena, journal->event_cq));
	return true;
}

void cq_forget_qp(struct view *view, struct cq *cq, uint32_t qpn)
{
	struct queue *queue = &cq->guarded.queue;
	void *ring = queue_ring(&view->executor, queue);

	if (queue_count(&view->executor, queue, ring))
		queue->seen = (queue->seen +
			       queue_format(view, queue)->count_completions(queue, ring, qpn)) &
			      queue->mask;
}

void cq_arm(struct cq *cq, bool solicited_only)
{
	uint32_t unarmed = CQ_UNARMED;

	/* Asking for less does not narrow an earlier request (C11-29.1.1). */
	if (solicited_only)
		atomic_compare_exchange_strong(&cq->arming, &unarmed, CQ_ARMED_SOLICITED);
	else
		atomic_store(&cq->arming, CQ_ARMED_ANY);
	atomic_thread_fence(memory_order_seq_cst);
}

void cq_assume_armed(struct cq *cq)
{
	if (cq->guarded.queue.is_armed_unseen)
		cq_arm(cq, false);
}
