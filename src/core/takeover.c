#include "core/takeover.h"

#include "datapath/exchange.h"
#include "datapath/scratch.h"

#include <stdlib.h>

static struct qp *qp_at(struct view *view, shm_ref ref)
{
	return ref ? arena_at(&view->arena, ref) : NULL;
}

static bool finish_queue_step(struct view *view, struct actor *actor)
{
	const struct queue_record *record = &actor->queue;
	struct guarded_queue *guarded = arena_at(&view->arena, record->guarded);

	if (!record->guarded || guarded->queue.role == QUEUE_COMPLETION)
		return cq_finish_for(view, actor);

	void *ring = queue_ring(&view->worker, &guarded->queue);

	if (ring)
		srq_finish_claim(&view->worker, &guarded->queue, ring,
				 arena_at(&view->arena, record->stage), record->cursor);
	return ring;
}

/* Reads what a list of the poster's names. Its pointers are those of the poster's process. */
static bool read_spans(struct view *view, const struct actor *actor, struct spans spans,
		       uint8_t *bytes)
{
	const struct span own = span_of_own(bytes, actor->landing.length);

	for (struct span *span = spans.at; span < spans.at + MIN(spans.count, SPANS_MAX); span++) {
		if (span->umem)
			span->umem = arena_at(&view->arena,
					      (shm_ref)((uintptr_t)span->umem - actor->contexts));
		else
			span->process = actor->last_process;
	}
	return memory_copy(&view->worker, &own, spans.at, own.length, COPY_ANY_ORDER) == COPY_DONE;
}

static bool write_is_in_place(struct view *view, struct actor *actor)
{
	const struct scratch *scratch = actor_scratch(actor);
	const size_t length = actor->landing.length;
	uint8_t *bytes = malloc(2 * length);
	const bool is_in_place = bytes && read_spans(view, actor, scratch->data, bytes) &&
				 read_spans(view, actor, scratch->target, bytes + length) &&
				 memcmp(bytes, bytes + length, length) == 0;

	free(bytes);
	return is_in_place;
}

static bool atomic_is_in_place(struct view *view, const struct landing_record *landing)
{
	uint64_t found = 0;
	const struct span own = span_of_own(&found, MIN(landing->length, (uint32_t)sizeof(found)));
	const struct span target = { NULL, landing->address, own.length, landing->process };

	return memory_copy(&view->worker, &own, &target, own.length, COPY_ANY_ORDER) == COPY_DONE &&
	       memcmp(&found, &landing->value, own.length) == 0;
}

/* If the target holds the data, it makes no difference who put it there. */
static bool is_in_place(struct view *view, struct actor *actor)
{
	return actor->landing.kind == LANDING_ATOMIC ? atomic_is_in_place(view, &actor->landing)
						     : write_is_in_place(view, actor);
}

/* A target that lacks the data may have had it, and been overwritten by its program since. Only the
 * poster knows then, so its own send queue waits for it. */
static void settle_landing(struct view *view, struct actor *actor, struct qp *qp, bool has_left)
{
	if (actor->landing.has_landed || (!has_left && is_in_place(view, actor)))
		qp->sender.placed = actor->landing.message_length;
	else if (!has_left)
		atomic_store(&qp->sender.awaited_slot, actor_slot(view, actor));
}

static bool finish_request(struct view *view, struct actor *actor, bool has_left)
{
	struct qp *qp = qp_at(view, actor->qp);

	if (actor->exchange.is_committed) {
		void *ring = queue_ring(&view->worker, &qp->sender.queue);

		if (ring)
			exchange_apply(&view->worker, &actor->exchange, qp,
				       qp_at(view, actor->peer), ring);
		return ring;
	}
	if (actor->landing.kind != LANDING_NONE)
		settle_landing(view, actor, qp, has_left);
	return true;
}

static void attend_to(struct view *view, shm_ref qp)
{
	if (qp)
		attention_request(view, &qp_at(view, qp)->attention);
}

static bool relieve(struct view *view, struct actor *actor, bool has_left)
{
	if (!finish_queue_step(view, actor))
		return false;
	actor->queue.guarded = 0;
	actor->event_cq = 0;
	if (!finish_request(view, actor, has_left))
		return false;
	actor->exchange.is_committed = false;
	actor->landing.kind = LANDING_NONE;
	atomic_store(&actor->is_relieved, true);
	atomic_fetch_add(&actor->epoch, 1);
	attend_to(view, actor->qp);
	attend_to(view, actor->peer);
	return true;
}

bool takeover_relieve(struct view *view, struct actor *actor)
{
	return relieve(view, actor, false);
}

static void clear_slot(struct actor *actor)
{
	for (uint32_t i = 0; i < ACTOR_MAX_KEYS; i++)
		actor->keys[i] = 0;
	actor->call->iov_base = NULL;
	actor->is_relieved = false;
}

bool takeover_reopen(struct view *view, struct actor *actor)
{
	uint32_t process = atomic_load(&actor->process);

	if (process && export_alive(view->root, process))
		return false;
	atomic_store(&actor->fence.is_raised, true);
	/* One that was killed cannot say how its last store went. */
	if (!actor->is_relieved && !relieve(view, actor, !process))
		return false;

	struct qp *qp = qp_at(view, actor->qp);

	if (qp && qp->sender.awaited_slot == actor_slot(view, actor)) {
		settle_landing(view, actor, qp, true);
		atomic_store(&qp->sender.awaited_slot, 0);
		attend_to(view, actor->qp);
	}
	clear_slot(actor);
	if (process)
		atomic_store(&actor->process, 0);
	atomic_store(&actor->fence.is_raised, false);
	return true;
}

void takeover_service(struct view *view)
{
	struct actor *actor = &view->root->actors[SERVICE_SLOT];

	worker_begin_service(view);
	/* Whatever the service was sending is about to be flushed. */
	actor->landing.kind = LANDING_NONE;
	relieve(view, actor, true);
	clear_slot(actor);
	worker_begin_service(view);
}
