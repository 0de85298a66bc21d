#include "hca/queue.h"

#include "hca/cq.h"

void queue_discard(const struct view *view, struct queue *queue, void *ring)
{
	queue_count(view, queue, ring);
	atomic_store(&queue->cursor, queue->seen);
	queue_format(view, queue)->publish_cursor(queue, ring);
}

void *queue_private_ring(struct view *view, const struct queue *queue)
{
	const uint32_t process = queue->place.process;

	if (!process)
		return arena_ring(&view->arena, queue->offset);
	if (process == view->self)
		return view;

	struct lease *lease = lease_get(view, process);

	if (lease)
		lease_put(lease);
	/* A dead owner's ring must not keep anyone waiting: it is empty, and swallows entries. */
	return lease || !export_alive(view->root, process) ? view : NULL;
}

void queue_reset(struct view *view, struct queue *queue)
{
	if (!queue_exists(queue))
		return;

	const struct queue_format *format = queue_format(view, queue);
	void *ring = queue_ring(view, queue);

	if (ring && format->restart) {
		format->restart(queue, ring);
		queue->seen = 0;
		atomic_store(&queue->cursor, 0);
	} else if (ring) {
		queue_discard(view, queue, ring);
	}
}

/* In a private CQ an entry shows as soon as it is written, so the program may have polled the one
 * that a dead holder meant to add. It is written again, and no other takes its place. */
static bool rewrite_completion(struct view *view, struct queue *queue, void *ring,
			       const struct stage *stage)
{
	const struct pending_completion *pending =
		container_of(stage, const struct pending_completion, stage);

	if (!queue_format(view, queue)->write_completion(queue, ring, &pending->wc))
		return false;
	queue_advance(view, queue, ring);
	return true;
}

/* False if the ring cannot be reached just now. */
static bool finish_intent(struct view *view, struct guarded_queue *guarded, void *ring)
{
	const shm_ref ref = atomic_load(&guarded->intent.stage);
	struct queue *queue = &guarded->queue;
	uint32_t word = guarded->intent.stage_word;

	if (!ref)
		return true;
	if (!ring)
		return false;

	struct stage *stage = arena_at(&view->arena, ref);

	if (queue_cursor(queue) == guarded->intent.cursor && queue->role == QUEUE_COMPLETION &&
	    queue->place.process && atomic_load(&stage->word) == word &&
	    !rewrite_completion(view, queue, ring, stage))
		return false;
	if (queue_cursor(queue) != guarded->intent.cursor) {
		/* Once the request has completed, the program may have used its place again. */
		if (!atomic_load(&guarded->intent.is_published))
			queue_format(view, queue)->publish_cursor(queue, ring);
		atomic_store(&guarded->intent.is_published, true);
		atomic_compare_exchange_strong(&stage->word, &word,
					       stage_next(word, guarded->intent.phase));
	}
	atomic_store(&guarded->intent.stage, 0);
	return true;
}

static RARE bool inherit(struct view *view, struct guarded_queue *guarded, void *ring)
{
	guarded->was_inherited = true;
	if (finish_intent(view, guarded, ring))
		return true;
	lock_abandon(&guarded->lock);
	return false;
}

void *guarded_queue_lock(struct view *view, struct guarded_queue *guarded)
{
	const enum lock_result result = lock_take(view, &guarded->lock);

	if (unlikely(result == LOCK_BUSY))
		return NULL;

	void *ring = queue_ring(view, &guarded->queue);

	if (unlikely(result == LOCK_INHERITED) && !inherit(view, guarded, ring))
		return NULL;
	if (unlikely(!ring))
		lock_release(&guarded->lock);
	return ring;
}

void guarded_queue_intend(struct view *view, struct guarded_queue *guarded, struct stage *stage,
			  enum phase phase)
{
	guarded->intent.stage_word = atomic_load_explicit(&stage->word, memory_order_relaxed);
	guarded->intent.cursor = queue_cursor(&guarded->queue);
	guarded->intent.phase = phase;
	atomic_store_explicit(&guarded->intent.is_published, false, memory_order_relaxed);
	atomic_store_explicit(&guarded->intent.stage, arena_ref(&view->arena, stage),
			      memory_order_release);
}

void guarded_queue_advance(struct view *view, struct guarded_queue *guarded, void *ring,
			   struct stage *stage)
{
	queue_advance(view, &guarded->queue, ring);
	atomic_store_explicit(&guarded->intent.is_published, true, memory_order_release);
	stage_set(stage, guarded->intent.phase);
	guarded_queue_drop_intent(guarded);
}
