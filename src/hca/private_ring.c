#include "hca/private_ring.h"

static void add_place(struct spans *spans, const struct queue *queue, const struct view *view,
		      uint64_t address, uint32_t length)
{
	const uint32_t process = queue->place.process;

	spans->at[spans->count++] = (struct span){ .address = address,
						   .length = length,
						   .process = process == view->self ? 0 : process };
}

enum copy_result private_ring_read(const struct queue *queue, void *ring, uint64_t address,
				   void *data, uint32_t length)
{
	struct spans from, to;

	from.count = 0;
	add_place(&from, queue, ring, address, length);
	spans_set_own(&to, data, length);

	const enum copy_result result = memory_copy(ring, &to, &from, length, COPY_ANY_ORDER);

	atomic_thread_fence(memory_order_acquire);
	return result;
}

enum copy_result private_ring_write(const struct queue *queue, void *ring, uint64_t address,
				    const void *data, uint32_t length)
{
	struct spans from, to;

	to.count = 0;
	add_place(&to, queue, ring, address + 1, length - 1);
	add_place(&to, queue, ring, address, 1);
	spans_set_own(&from, (const uint8_t *)data + 1, length - 1);
	spans_add_own(&from, data, 1);
	return memory_copy(ring, &to, &from, length, COPY_TAIL_LAST);
}
