#include "core/takeover.h"

#include "base/clock.h"
#include "base/scheduling.h"
#include "datapath/direct.h"
#include "datapath/memory.h"
#include "datapath/request.h"
#include "datapath/wire.h"
#include "datapath/write_list.h"

#include <stdio.h>
#include <stdlib.h>

static struct qp *qp_at(struct view *view, shm_ref ref)
{
	return ref ? arena_at(&view->arena, ref) : NULL;
}

static bool finish_queue_step(struct view *view, struct journal *journal)
{
	const struct queue_record *record = &journal->queue;
	struct guarded_queue *guarded = arena_at(&view->arena, record->guarded);

	if (!record->guarded || guarded->queue.role == QUEUE_COMPLETION)
		return cq_finish_for(view, journal);

	void *ring = queue_ring(&view->executor, &guarded->queue);

	if (ring)
		srq_finish_claim(&view->executor, &guarded->queue, ring,
				 arena_at(&view->arena, record->stage), record->cursor);
	return ring;
}

/* Reads what a list of the poster's names. Its pointers are those of the poster's process. */
static bool read_spans(struct view *view, const struct journal *journal, struct spans spans,
		       uint8_t *bytes)
{
	const struct span own = span_of_own(bytes, journal->landing.length);

	for (struct span *span = spans.at; span < spans.at + MIN(spans.count, SPANS_MAX); span++) {
		if (span->umem)
			span->umem = arena_at(&view->arena,
					      (shm_ref)((uintptr_t)span->umem - journal->contexts));
		else
			span->process = journal->last_process;
	}
	return memory_copy(&view->executor, &own, spans.at, own.length, COPY_ANY_ORDER) ==
	       COPY_DONE;
}

static bool write_is_in_place(struct view *view, struct journal *journal)
{
	const struct scratch *scratch = journal_scratch(journal);
	const size_t length = journal->landing.length;
	uint8_t *bytes = malloc(2 * length);
	const bool is_in_place = bytes && read_spans(view, journal, scratch->data, bytes) &&
				 read_spans(view, journal, scratch->target, bytes + length) &&
				 memcmp(bytes, bytes + length, length) == 0;

	free(bytes);
	return is_in_place;
}

static bool atomic_is_in_place(struct view *view, const struct landing_record *landing)
{
	uint64_t found = 0;
	const struct span own = span_of_own(&found, MIN(landing->length, (uint32_t)sizeof(found)));
	const struct span target = { NULL, landing->address, own.length, landing->process };

	return memory_copy(&view->executor, &own, &target, own.length, COPY_ANY_ORDER) ==
		       COPY_DONE &&
	       memcmp(&found, &landing->value, own.length) == 0;
}

/* If the target holds the data, it makes no difference who put it there. */
static bool is_in_place(struct view *view, struct journal *journal)
{
	return journal->landing.kind == LANDING_ATOMIC ? atomic_is_in_place(view, &journal->landing)
						       : write_is_in_place(view, journal);
}

/* Later writes of a list may cover earlier ones, so only its poster knows whether it has landed. */
static void settle_list(struct view *view, struct journal *journal, struct qp *qp, bool has_left)
{
	if (journal->landing.has_landed)
		write_list_mark(&view->executor, qp, journal->landing.list_end);
	else if (!has_left)
		atomic_store(&qp->sender.awaited_slot, journal_slot(view, journal));
}

/* A target that lacks the data may have had it, and been overwritten by its program since. Only the
 * poster knows then, so its own send queue waits for it. */
static void settle_landing(struct view *view, struct journal *journal, struct qp *qp, bool has_left)
{
	if (journal->landing.was_list)
		settle_list(view, journal, qp, has_left);
	else if (journal->landing.has_landed || (!has_left && is_in_place(view, journal)))
		qp->sender.placed = journal->landing.message_length;
	else if (!has_left)
		atomic_store(&qp->sender.awaited_slot, journal_slot(view, journal));
}

static bool finish_request(struct view *view, struct journal *journal, bool has_left)
{
	struct qp *qp = qp_at(view, journal->qp);

	if (journal->exchange.is_committed) {
		void *ring = queue_ring(&view->executor, &qp->sender.queue);

		if (ring)
			exchange_apply(&view->executor, &journal->exchange, qp,
				       qp_at(view, journal->peer), ring);
		return ring;
	}
	journal->landing.was_list = journal->landing.kind == LANDING_LIST;
	if (journal->landing.kind != LANDING_NONE)
		settle_landing(view, journal, qp, has_left);
	return true;
}

/* A poller places a write only where nobody else can have changed the target since. */
static bool finish_wire_step(struct view *view, struct journal *journal)
{
	if (journal->wire_step == WIRE_STEP_PLACING && journal->landing.kind == LANDING_WRITE &&
	    (journal->landing.has_landed || is_in_place(view, journal)))
		journal->wire_step = WIRE_STEP_RECEIVER;
	return !journal->wire_step || wire_finish_step(&view->executor, journal);
}

static void attend_to(struct view *view, shm_ref qp)
{
	if (qp)
		service_request_post(view, &qp_at(view, qp)->service_flags);
}

static bool relieve(struct view *view, struct journal *journal, bool has_left)
{
	/* A capture needs the packets of a write that may have been answered by now. */
	if (journal->landing.kind != LANDING_NONE && !view->root->is_abandoned)
		view->steps->drain_taps(view);
	if (!finish_queue_step(view, journal))
		return false;
	journal->queue.guarded = 0;
	journal->event_cq = 0;
	if (!finish_wire_step(view, journal) || !finish_request(view, journal, has_left))
		return false;
	journal->exchange.is_committed = false;
	journal->landing.kind = LANDING_NONE;
	atomic_store(&journal->is_relieved, true);
	atomic_fetch_add(&journal->epoch, 1);
	attend_to(view, journal->qp);
	attend_to(view, journal->peer);
	return true;
}

/* No store or call of the poster's may be able to take effect any more. It may still be running,
 * and keeps its slot. False if this must be tried again. */
static bool takeover_relieve(struct view *view, struct journal *journal)
{
	return relieve(view, journal, false);
}

static void clear_slot(struct journal *journal)
{
	journal->keys[0] = 0;
	journal->call->iov_base = NULL;
	journal->is_relieved = false;
}

bool takeover_reopen(struct view *view, struct journal *journal)
{
	uint32_t process = atomic_load(&journal->process);

	if (process && export_alive(view->root, process))
		return false;
	atomic_store(&journal->fence.is_raised, true);
	/* One that was killed cannot say how its last store went. */
	if (!journal->is_relieved && !relieve(view, journal, !process))
		return false;

	struct qp *qp = qp_at(view, journal->qp);

	if (qp && qp->sender.awaited_slot == journal_slot(view, journal)) {
		/* To repeat a dead poster's list could put old bytes over newer ones. */
		if (process && journal->landing.was_list && !journal->landing.has_landed)
			qp_fail(view, qp);
		settle_landing(view, journal, qp, true);
		atomic_store(&qp->sender.awaited_slot, 0);
		attend_to(view, journal->qp);
	}
	clear_slot(journal);
	if (process)
		atomic_store(&journal->process, 0);
	atomic_store(&journal->fence.is_raised, false);
	return true;
}

void takeover_service(struct view *view)
{
	struct journal *journal = &view->root->journals[SERVICE_SLOT];

	executor_begin_service(view);
	/* Whatever the service was sending is about to be flushed. */
	journal->landing.kind = LANDING_NONE;
	relieve(view, journal, true);
	clear_slot(journal);
	executor_begin_service(view);
}

/* Short, so that we soon find a thread asleep that only naps. */
#define INTERVAL_NS (130 * NS_PER_US)
/* A step takes far less. Relieving a poster that is only slow does no harm. */
#define STEP_PATIENCE_NS (2 * NS_PER_MS)
/* Where the kernel will not tell us, a thread that has been silent for this long is not running. */
#define BLIND_PATIENCE_NS (20 * NS_PER_MS)
/* A thread in the old freezer looks like one that waits for a page. */
#define PAGE_PATIENCE_NS NS_PER_S
/* Far more processor time than a call takes, even one that finds none of its pages mapped. */
#define CALL_NS (4 * NS_PER_MS)
#define CALL_NS_PER_BYTE 16
/* The kernel refuses such an address before a call takes anything from a socket. */
#define SPOILED_ADDRESS ((void *)UINTPTR_MAX)

static void enter(const struct watchdog *watchdog, struct suspect *suspect, enum suspicion state)
{
	suspect->state = state;
	suspect->since_ns = watchdog->timers->now_ns;
}

static bool has_waited(const struct watchdog *watchdog, const struct suspect *suspect, uint64_t ns)
{
	return watchdog->timers->now_ns - suspect->since_ns >= ns;
}

/* Once we have run on the processor where the thread last did, it has been switched out, and will
 * test its fence again. Its state would not do: a thread shows as stopped before it is off. */
static bool displace(struct view *view, const struct journal *journal)
{
	uint32_t processor = 0;
	const struct span to = span_of_own(&processor, sizeof(processor));
	const struct span from = {
		.address = journal->thread_area + offsetof(struct fence_thread_area, cpu_id),
		.length = sizeof(processor),
		.process = journal->last_process,
	};

	return memory_copy(&view->executor, &to, &from, to.length, COPY_ANY_ORDER) == COPY_DONE &&
	       scheduling_visit(processor);
}

static uint64_t longest_call_ns(const struct journal *journal)
{
	uint64_t bytes = 0;

	for (uint32_t i = 0; i < MIN(journal->call_pieces, JOURNAL_CALL_PIECES); i++)
		bytes += (uint32_t)journal->call[i].iov_len;
	return CALL_NS + bytes * CALL_NS_PER_BYTE;
}

/* A call that the kernel has begun runs to its end, so one that is spoiled is over, or harmless, as
 * soon as the thread has been anywhere else: stopped, asleep, or busy in a signal handler. */
static bool call_is_over(const struct watchdog *watchdog, struct suspect *suspect,
			 struct journal *journal)
{
	void *address = __atomic_load_n(&journal->call->iov_base, __ATOMIC_SEQ_CST);
	const int32_t pid = watchdog->view->root->exports[export_index(journal->last_process)].pid;
	struct thread_status status;

	if (!address ||
	    !__atomic_compare_exchange_n(&journal->call->iov_base, &address, SPOILED_ADDRESS, false,
					 __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
		return true;
	if (address != SPOILED_ADDRESS)
		suspect->tid = scheduling_find_thread(pid, journal->tid);
	if (!suspect->tid)
		return true;
	if (!scheduling_read_status(pid, suspect->tid, &status))
		return has_waited(watchdog, suspect, BLIND_PATIENCE_NS);
	if (address != SPOILED_ADDRESS)
		suspect->ran_ns = status.ran_ns;
	if (status.state == 'D')
		return has_waited(watchdog, suspect, PAGE_PATIENCE_NS);
	return status.state != 'R' ||
	       status.ran_ns >= suspect->ran_ns + status.lag_ns + longest_call_ns(journal);
}

/* Returns whether the slot is to be looked at again. */
static bool review(struct watchdog *watchdog, struct suspect *suspect, struct journal *journal)
{
	struct view *view = watchdog->view;

	if (suspect->state == SUSPICION_WATCHED) {
		if (!fence_is_raised(&journal->fence)) {
			if (!journal->process || journal->steps != suspect->steps)
				return false;
			if (!has_waited(watchdog, suspect, STEP_PATIENCE_NS))
				return true;
		}
		atomic_store(&journal->fence.is_raised, true);
		enter(watchdog, suspect, SUSPICION_FENCED);
	}
	if (takeover_reopen(view, journal))
		return false;
	/* It knows of its fence by now, and will tell us when it leaves. */
	if (journal->is_relieved)
		return false;
	if (suspect->state == SUSPICION_FENCED) {
		if (!displace(view, journal) && !has_waited(watchdog, suspect, BLIND_PATIENCE_NS))
			return true;
		enter(watchdog, suspect, SUSPICION_DISPLACED);
	}
	/* After a relief we look once more, in case it left without having seen its fence. */
	if (call_is_over(watchdog, suspect, journal))
		takeover_relieve(view, journal);
	return true;
}

static void keep_watching(struct watchdog *watchdog)
{
	if (!timer_armed(&watchdog->timer))
		timer_arm_after(watchdog->timers, &watchdog->timer, INTERVAL_NS);
}

static void review_all(struct timer *timer)
{
	struct watchdog *watchdog = container_of(timer, struct watchdog, timer);

	for (uint32_t slot = SERVICE_SLOT + 1; slot < JOURNAL_SLOTS; slot++) {
		struct suspect *suspect = &watchdog->suspects[slot];

		if (suspect->state &&
		    review(watchdog, suspect, &watchdog->view->root->journals[slot]))
			keep_watching(watchdog);
		else
			suspect->state = SUSPICION_NONE;
	}
}

void watchdog_init(struct watchdog *watchdog, struct view *view, struct timers *timers)
{
	watchdog->view = view;
	watchdog->timers = timers;
	timer_init(&watchdog->timer, review_all);
}

void watchdog_stop(struct watchdog *watchdog)
{
	timer_cancel(watchdog->timers, &watchdog->timer);
}

void watchdog_suspect(struct watchdog *watchdog, uint32_t slot)
{
	struct suspect *suspect = &watchdog->suspects[slot];

	if (suspect->state)
		return;
	enter(watchdog, suspect, SUSPICION_WATCHED);
	suspect->steps = watchdog->view->root->journals[slot].steps;
	keep_watching(watchdog);
}

static void reopen(struct watchdog *watchdog, uint32_t slot)
{
	if (takeover_reopen(watchdog->view, &watchdog->view->root->journals[slot]))
		watchdog->suspects[slot].state = SUSPICION_NONE;
	else
		watchdog_suspect(watchdog, slot);
}

void watchdog_reopen(struct watchdog *watchdog, uint32_t slot)
{
	if (slot != SERVICE_SLOT && slot < JOURNAL_SLOTS &&
	    fence_is_raised(&watchdog->view->root->journals[slot].fence))
		reopen(watchdog, slot);
}

void watchdog_bury(struct watchdog *watchdog, uint32_t process)
{
	const struct root *root = watchdog->view->root;

	for (uint32_t slot = SERVICE_SLOT + 1; slot < atomic_load(&root->journal_end); slot++) {
		struct journal *journal = &watchdog->view->root->journals[slot];

		if (process && atomic_load(&journal->process) == process)
			atomic_store(&journal->fence.is_raised, true);
		watchdog_reopen(watchdog, slot);
	}
}
