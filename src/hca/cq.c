#include "hca/cq.h"

#include "base/sys.h"
#include "hca/explain.h"
#include "hca/qp.h"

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

	while (word >> 32 == event->serial)
		if (atomic_compare_exchange_weak(&cq->events_read, &word,
						 (word & ~(uint64_t)UINT32_MAX) |
							 (uint32_t)(word + 1))) {
			cq_assume_armed(cq);
			return true;
		}
	return false;
}

static __attribute__((noinline)) void send_event(struct view *view, struct cq *cq)
{
	const struct cq_event event = cq_make_event(view, cq);
	/* On hns it passes through the event queue, which the service keeps. */
	const bool by_service = view->is_service || cq->guarded.queue.kind == ADAPTER_HNS;
	struct lease *channel = by_service ? NULL : lease_get(view, cq->channel);
	uint32_t self = view->self;

	if (!channel || sys_write(channel->fds.fd[LEASE_PIPE], &event, sizeof(event)) < 0) {
		atomic_fetch_add(&cq->events_for_service, 1);
		attention_request(view, &cq->attention);
	}
	if (channel)
		lease_put(channel);
	atomic_compare_exchange_strong(&cq->notifier, &self, 0);
}

/* The program arms and then polls; we add and then look at the arming. */
static bool disarm(struct view *view, struct cq *cq, bool solicited)
{
	if (!cq->channel)
		return false;
	atomic_thread_fence(memory_order_seq_cst);
	if (atomic_load(&cq->arming) < (solicited ? CQ_ARMED_SOLICITED : CQ_ARMED_ANY))
		return false;
	atomic_store(&cq->notifier, view->self);
	atomic_store(&cq->arming, CQ_UNARMED);
	return true;
}

static void unlock_and_notify(struct view *view, struct cq *cq, bool notify)
{
	lock_release(&cq->guarded.lock);
	if (notify)
		send_event(view, cq);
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

enum cq_result cq_add(struct view *view, struct cq *cq, struct pending_completion *pending)
{
	struct queue *queue = &cq->guarded.queue;
	void *ring = guarded_queue_lock(view, &cq->guarded);
	enum cq_result result = CQ_ADDED;

	if (unlikely(!ring))
		return CQ_BUSY;

	const bool solicited = pending->solicited || pending->wc.status;

	if (unlikely(stage_phase(&pending->stage) != PHASE_COMPLETED)) {
		/* The dead holder had added it. */
	} else if (likely(!cq->overrun && queue_has_room(view, queue, ring))) {
		guarded_queue_intend(view, &cq->guarded, &pending->stage, PHASE_IDLE);
		if (likely(queue_format(view, queue)
				   ->write_completion(queue, ring, &pending->wc))) {
			guarded_queue_advance(view, &cq->guarded, ring, &pending->stage);
		} else {
			guarded_queue_drop_intent(&cq->guarded);
			result = CQ_BUSY;
		}
	} else {
		if (!cq->overrun)
			report_overrun(view, cq, pending->wc.qp_num);
		cq->overrun = true;
		stage_set(&pending->stage, PHASE_IDLE);
		result = CQ_OVERRUN;
	}
	unlock_and_notify(view, cq, result == CQ_ADDED && disarm(view, cq, solicited));
	return result;
}

void cq_forget_qp(struct view *view, struct cq *cq, uint32_t qpn)
{
	struct queue *queue = &cq->guarded.queue;
	const struct queue_format *format = queue_format(view, queue);
	void *ring = NULL;

	if (!format->count_completions)
		return;
	for (uint32_t tries = 1000; tries; tries--) {
		ring = guarded_queue_lock(view, &cq->guarded);
		if (ring)
			break;
		sched_yield();
	}
	if (!ring)
		return;
	if (queue_count(view, queue, ring))
		queue->seen =
			(queue->seen + format->count_completions(queue, ring, qpn)) & queue->mask;
	lock_release(&cq->guarded.lock);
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

bool cq_repair(struct view *view, struct cq *cq)
{
	if (!guarded_queue_lock(view, &cq->guarded))
		return false;

	/* The dead holder's entry may have deserved an event. */
	const bool inherited = cq->guarded.was_inherited;
	const uint32_t notifier = atomic_load(&cq->notifier);
	const bool interrupted = notifier && !export_alive(view->root, notifier);

	cq->guarded.was_inherited = false;
	if (interrupted)
		atomic_store(&cq->notifier, view->self);
	unlock_and_notify(view, cq, (inherited && disarm(view, cq, true)) || interrupted);
	return true;
}
