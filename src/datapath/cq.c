#include "datapath/cq.h"

#include "datapath/explain.h"
#include "datapath/qp.h"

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

static bool write_event(struct worker *worker, const struct cq *cq)
{
	struct cq_event event = cq_make_event(worker->view, cq);
	/* On hns it passes through the event queue, which the service keeps. */
	const bool by_service = worker->view->is_service || cq->guarded.queue.kind == ADAPTER_HNS;
	struct lease *channel = by_service ? NULL : lease_get(worker, cq->channel, LEASE_IF_CHEAP);

	if (!channel)
		return false;
	worker->actor->call->iov_len = sizeof(event);

	const long written = worker_call(worker, &event, SYS_writev, channel->fd, 1, 0, 0);

	lease_put(channel);
	return written > 0;
}

/* It comes after the lock, since the reader may displace us and want the CQ at once. */
static __attribute__((noinline)) void send_event(struct worker *worker, struct cq *cq)
{
	uint32_t token = worker->token;

	if (!write_event(worker, cq) && !worker_is_fenced(worker)) {
		atomic_fetch_add(&cq->events_for_service, 1);
		attention_request(worker->view, &cq->attention);
	}
	if (worker_publish(worker, worker->actor->event_cq, 0))
		atomic_compare_exchange_strong(&cq->notifier, &token, 0);
}

static void raise_event(struct worker *worker, struct cq *cq, uint32_t number)
{
	worker_set(worker, cq->notifier, worker->token);
	worker_set(worker, cq->arming, CQ_UNARMED);
	worker_publish(worker, cq->events_raised, number);
}

/* The program arms and then polls; we add and then look at the arming. */
static bool is_armed_for(const struct cq *cq, const struct pending_completion *pending)
{
	const bool solicited = pending->solicited || pending->wc.status;

	atomic_thread_fence(memory_order_seq_cst);
	return atomic_load(&cq->arming) >= (solicited ? CQ_ARMED_SOLICITED : CQ_ARMED_ANY);
}

/* Returns whether an event is to be sent. */
static __attribute__((noinline)) bool disarm(struct worker *worker, struct cq *cq,
					     const struct pending_completion *pending)
{
	struct actor *actor = worker->actor;

	if (worker_is_fenced(worker))
		return false;
	if (!is_armed_for(cq, pending)) {
		/* The event that covers this entry is still with a poster, which may be stopped. */
		if (atomic_load(&cq->notifier))
			attention_request(worker->view, &cq->attention);
		return false;
	}
	actor->event_number = cq->events_raised + 1;
	worker_publish(worker, actor->event_cq, arena_ref(&worker->view->arena, cq));
	raise_event(worker, cq, actor->event_number);
	return true;
}

static RARE void report_overrun(struct view *view, struct cq *cq, uint32_t qpn)
{
	struct hca *hca = view_hca(view, cq->attention.notice.device);
	const struct qp *qp = qp_find(view, hca, qpn);

	explain(view, EXPLAIN_ERROR, (struct explain_subject){ hca, qp ? qp->pid : 0, qpn },
		"CQ overrun (IBV_EVENT_CQ_ERR): a completion found all %u entries of CQ %u "
		"unpolled, "
		"so it is lost and the queue pair fails; poll sooner, or create a larger CQ",
		cq->guarded.queue.capacity, cq->attention.notice.number);
	attention_raise_event(view, &cq->attention, IBV_EVENT_CQ_ERR);
}

/* A poster only marks the CQ, and leaves the completion for the service to lose. */
static RARE enum cq_result overrun(struct worker *worker, struct cq *cq,
				   struct pending_completion *pending)
{
	worker_set(worker, cq->overrun, true);
	if (!worker->view->is_service)
		return CQ_BUSY;
	if (!cq->overrun_reported)
		report_overrun(worker->view, cq, pending->wc.qp_num);
	cq->overrun_reported = true;
	stage_set(worker, &pending->stage, PHASE_IDLE);
	return CQ_OVERRUN;
}

/* It can be repeated: the program finds the same bytes in an entry that it may have polled. */
static inline bool put_entry(struct worker *worker, struct queue *queue, void *ring,
			     struct pending_completion *pending, uint32_t cursor)
{
	if (unlikely(!queue_format(worker->view, queue)
			      ->write_completion(worker, queue, ring, cursor, &pending->wc)))
		return false;
	queue_set_cursor(worker, queue, ring, queue_after(queue, cursor));
	stage_set(worker, &pending->stage, PHASE_IDLE);
	return true;
}

enum cq_result cq_add(struct worker *worker, struct cq *cq, struct pending_completion *pending)
{
	struct queue *queue = &cq->guarded.queue;
	void *ring = guarded_queue_lock(worker, &cq->guarded);
	const uint32_t cursor = queue_cursor(queue);
	enum cq_result result = CQ_BUSY;
	bool notifies = false;

	if (unlikely(!ring))
		return CQ_BUSY;
	if (unlikely(cq->overrun || !queue_has_room(worker, queue, ring))) {
		result = overrun(worker, cq, pending);
	} else if (guarded_queue_begin(worker, &cq->guarded, &pending->stage, cursor)) {
		if (likely(put_entry(worker, queue, ring, pending, cursor))) {
			result = CQ_ADDED;
			notifies = cq->channel && disarm(worker, cq, pending);
		}
		guarded_queue_end(worker);
	}
	lock_release(worker, &cq->guarded.lock);
	if (notifies)
		send_event(worker, cq);
	return result;
}

static void doubt_event(struct view *view, struct cq *cq)
{
	atomic_store(&cq->notifier, 0);
	atomic_store(&cq->event_in_doubt, true);
	attention_request(view, &cq->attention);
}

bool cq_finish_for(struct view *view, struct actor *actor)
{
	struct worker *worker = &view->worker;
	const struct queue_record *record = &actor->queue;

	if (record->guarded) {
		struct cq *cq = arena_at(&view->arena, record->guarded);
		struct pending_completion *pending = arena_at(&view->arena, record->stage);
		void *ring = queue_ring(worker, &cq->guarded.queue);

		if (!ring || !put_entry(worker, &cq->guarded.queue, ring, pending, record->cursor))
			return false;
		if (actor->event_cq ? cq->events_raised != actor->event_number
				    : cq->channel && is_armed_for(cq, pending)) {
			raise_event(worker, cq, cq->events_raised + 1);
			doubt_event(view, cq);
		}
	}
	if (actor->event_cq)
		doubt_event(view, arena_at(&view->arena, actor->event_cq));
	return true;
}

void cq_forget_qp(struct view *view, struct cq *cq, uint32_t qpn)
{
	struct queue *queue = &cq->guarded.queue;
	void *ring = queue_ring(&view->worker, queue);

	if (queue_count(&view->worker, queue, ring))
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
	if (cq->guarded.queue.kind == ADAPTER_HNS)
		cq_arm(cq, false);
}
