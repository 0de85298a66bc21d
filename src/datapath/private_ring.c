#include "datapath/private_ring.h"

static struct span span_of_place(const struct queue *queue, const struct worker *worker,
				 uint64_t address, uint32_t length)
{
	const uint32_t process = queue->place.process;

	return (struct span){ .address = address,
			      .length = length,
			      .process = process == worker->view->self ? 0 : process };
}

/* A format cannot stop halfway, so a poster leaves the rest to the service. */
static enum copy_result checked(struct worker *worker, enum copy_result result)
{
	if (unlikely(result == COPY_BUSY) && !worker->view->is_service)
		worker_give_up(worker);
	return result;
}

enum copy_result private_ring_read(const struct queue *queue, struct worker *worker,
				   uint64_t address, void *data, uint32_t length)
{
	const struct span from = span_of_place(queue, worker, address, length);
	const struct span to = span_of_own(data, length);
	const enum copy_result result = memory_copy(worker, &to, &from, length, COPY_ANY_ORDER);

	atomic_thread_fence(memory_order_acquire);
	return checked(worker, result);
}

enum copy_result private_ring_write(const struct queue *queue, struct worker *worker,
				    uint64_t address, const void *data, uint32_t length)
{
	const struct span to[] = { span_of_place(queue, worker, address + 1, length - 1),
				   span_of_place(queue, worker, address, 1) };
	const struct span from[] = { span_of_own((const uint8_t *)data + 1, length - 1),
				     span_of_own(data, 1) };

	return checked(worker, memory_copy(worker, to, from, length, COPY_TAIL_LAST));
}
