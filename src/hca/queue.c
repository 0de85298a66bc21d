#include "hca/queue.h"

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

static void finish_intent(struct view *view, struct guarded_queue *guarded, void *ring)
{
	const shm_ref ref = atomic_load(&guarded->intent.stage);
	uint32_t word = guarded->intent.stage_word;

	if (ref && queue_cursor(&guarded->queue) != guarded->intent.cursor) {
		struct stage *stage = arena_at(&view->arena, ref);

		if (ring)
			queue_format(view, &guarded->queue)->publish_cursor(&guarded->queue, ring);
		atomic_compare_exchange_strong(&stage->word, &word,
					       stage_next(word, guarded->intent.phase));
	}
	atomic_store(&guarded->intent.stage, 0);
}

void *guarded_queue_lock(struct view *view, struct guarded_queue *guarded, bool *inherited)
{
	const enum lock_result result = lock_take(view, &guarded->lock);

	if (unlikely(result == LOCK_BUSY))
		return NULL;

	void *ring = queue_ring(view, &guarded->queue);

	if (inherited)
		*inherited = result == LOCK_INHERITED;
	if (unlikely(result == LOCK_INHERITED))
		finish_intent(view, guarded, ring);
	if (unlikely(!ring))
		lock_release(&guarded->lock);
	return ring;
}

void guarded_queue_advance(struct view *view, struct guarded_queue *guarded, void *ring,
			   struct stage *stage, enum phase phase)
{
	guarded->intent.stage_word = atomic_load_explicit(&stage->word, memory_order_relaxed);
	guarded->intent.cursor = queue_cursor(&guarded->queue);
	guarded->intent.phase = phase;
	atomic_store_explicit(&guarded->intent.stage, arena_ref(&view->arena, stage),
			      memory_order_release);
	queue_advance(view, &guarded->queue, ring);
	stage_set(stage, phase);
	atomic_store_explicit(&guarded->intent.stage, 0, memory_order_release);
}
