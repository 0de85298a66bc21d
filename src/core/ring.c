#include "core/ring.h"

#include "core/registry.h"

#include <errno.h>

bool queue_create(struct device *device, struct queue *queue)
{
	const struct queue_format *format = &device_adapter(device)->format;
	struct registry *registry = device->registry;

	queue->adapter = device->identity.adapter;
	queue->mask = MAX(queue->mask, 1U);

	const uint32_t asked = queue->mask;

	format->shape(queue);
	queue->capacity = queue->capacity ?: queue->is_tight ? asked : queue->mask;

	void *ring = queue->place.process
			     ? queue_ring(&registry->view.executor, queue)
			     : heap_alloc_ring(&registry->heap, queue->bytes, &queue->offset);

	/* A queue works without its mirror too. */
	if (queue->is_stamped && queue->place.process &&
	    !heap_alloc_ring(&registry->heap, queue->bytes, &queue->mirror))
		queue->mirror = 0;
	if (!ring)
		queue->offset = 0;
	else if (format->initialize)
		format->initialize(queue, ring);
	return ring != NULL;
}

void queue_destroy(struct device *device, struct queue *queue)
{
	if (queue->offset)
		heap_free_ring(&device->registry->heap, queue->bytes, queue->offset);
	if (queue->mirror)
		heap_free_ring(&device->registry->heap, queue->bytes, queue->mirror);
	queue->offset = queue->mirror = 0;
	queue->place.process = 0;
}

/* The provider copies what is waiting, and both sides step over the entry that ends the old ring.
 */
static int continue_in_place(struct device *device, struct queue *queue, void *ring,
			     struct queue *resized)
{
	const struct queue_format *format = &device_adapter(device)->format;
	const uint32_t cursor = queue_cursor(queue);

	if (!queue_has_room(&device->registry->view.executor, queue, ring))
		return decline(device, EINVAL,
			       "the CQ is full, and resizing takes an entry; poll it first");
	if (!format->end_ring(queue, ring, cursor))
		return -EINPROGRESS;
	resized->adapter = queue->adapter;
	format->shape(resized);
	resized->cursor = queue_after(queue, cursor, 1);
	resized->seen = queue_after(queue, queue->seen, 1);
	return 0;
}

static int move_to_new_ring(struct device *device, struct queue *queue, void *ring,
			    struct queue *resized)
{
	const struct queue_format *format = &device_adapter(device)->format;

	if (!queue_create(device, resized))
		return -ENOMEM;
	if (format->move)
		format->move(resized, arena_ring(&device->registry->view.arena, resized->offset),
			     queue, ring);
	queue_destroy(device, queue);
	return 0;
}

int queue_resize(struct device *device, struct queue *queue, void *ring, uint32_t entries,
		 const struct ring_place *place)
{
	struct queue resized = { .role = queue->role,
				 .mask = entries,
				 .max_sge = queue->max_sge,
				 .is_tight = queue->is_tight,
				 .late_completions = queue->late_completions };

	if (queue->place.process && !place)
		return decline(device, EOPNOTSUPP,
			       "this adapter cannot resize a queue; create a larger one");
	if (place)
		resized.place = *place;
	resized.place.shared = 0;

	const uint32_t count = queue_count(&device->registry->view.executor, queue, ring);

	if (count > entries)
		return decline(device, EINVAL,
			       "%u entries wait in the queue, more than the new size of %u; ask "
			       "for more, or empty it first",
			       count, entries);

	const int status = place ? continue_in_place(device, queue, ring, &resized)
				 : move_to_new_ring(device, queue, ring, &resized);

	if (!status)
		*queue = resized;
	return status;
}
