#include "datapath/queue.h"

void queue_discard(struct view *view, struct queue *queue)
{
	void *ring = queue_ring(&view->executor, queue);

	if (!ring)
		return;
	queue_count(&view->executor, queue, ring);
	queue_set_cursor(&view->executor, queue, ring, queue->seen);
}

void queue_reset(struct view *view, struct queue *queue)
{
	if (!queue_exists(queue))
		return;

	const struct queue_format *format = queue_format(view, queue);

	if (format->restart) {
		format->restart(queue, queue_ring(&view->executor, queue));
		queue->seen = 0;
		atomic_store(&queue->cursor, 0);
	} else {
		queue_discard(view, queue);
	}
}
