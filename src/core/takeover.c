#include "core/takeover.h"

#include "datapath/exchange.h"
#include "datapath/scratch.h"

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

/* A target that lacks the data may have had it, and been overwritten by its program since. Only the
 * poster knows then, so its own send queue waits for it. */
static void settle_landing(struct view *view, struct journal *journal, struct qp *qp, bool has_left)
{
	if (journal->landing.has_landed || (!has_left && is_in_place(view, journal)))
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
	if (journal->landing.kind != LANDING_NONE)
		settle_landing(view, journal, qp, has_left);
	return true;
}

static void attend_to(struct view *view, shm_ref qp)
{
	if (qp)
		service_request_post(view, &qp_at(view, qp)->service_flags);
}

static bool relieve(struct view *view, struct journal *journal, bool has_left)
{
	if (!finish_queue_step(view, journal))
		return false;
	journal->queue.guarded = 0;
	journal->event_cq = 0;
	if (!finish_request(view, journal, has_left))
		return false;
	journal->exchange.is_committed = false;
	journal->landing.kind = LANDING_NONE;
	atomic_store(&journal->is_relieved, true);
	atomic_fetch_add(&journal->epoch, 1);
	attend_to(view, journal->qp);
	attend_to(view, journal->peer);
	return true;
}

bool takeover_relieve(struct view *view, struct journal *journal)
{
	return relieve(view, journal, false);
}

static void clear_slot(struct journal *journal)
{
	for (uint32_t i = 0; i < JOURNAL_MAX_KEYS; i++)
		journal->keys[i] = 0;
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
