#include "datapath/queue.h"

#define RING_MISSES_PER_WISH 64

uint32_t queue_peek_count(struct view *view, const struct queue *queue)
{
	void *ring = queue_ring(&view->executor, queue);

	if (!ring)
		return 0;

	const uint32_t ahead =
		queue_format(view, queue)->program_index(queue, ring) - queue_cursor(queue);

	return (queue->role == QUEUE_COMPLETION ? -ahead : ahead) & queue->mask;
}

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
	queue_forget_stamps(queue);
}

/* A mapping that cannot be had is asked for seldom, since the kernel's copies do as well. */
static RARE uint8_t *map_ring(struct executor *executor, uint32_t process, uint64_t offset)
{
	struct peer *peer = &executor->view->peer_cache.peers[export_index(process)];

	return executor->wish.id || peer->ring_misses++ % RING_MISSES_PER_WISH
		       ? NULL
		       : peer_cache_map(executor, process, page_file_number(offset));
}

/* NULL unless a poster has copied those bytes of the ring. */
static uint8_t *mirrored_bytes(const struct queue *queue, struct executor *executor, uint64_t start,
			       uint32_t length)
{
	const uint32_t first = queue_distance(queue, (uint32_t)(start >> queue->slot_order));
	const uint32_t count = queue_distance(queue, queue->mirrored);
	uint8_t *mirror = arena_ring(&executor->view->arena, queue->mirror);

	return mirror && count <= queue->capacity &&
			       first % queue->capacity + ((length - 1) >> queue->slot_order) < count
		       ? mirror + start
		       : NULL;
}

/* Where we can touch those bytes, or NULL. What a fenced poster has found may be anywhere. */
static inline uint8_t *ring_bytes(const struct queue *queue, struct executor *executor,
				  uint64_t address, uint32_t length)
{
	const uint32_t process = queue->place.process;
	const uint64_t start = address - queue->place.entries, shared = queue->place.shared;
	uint8_t *bytes = (uint8_t *)address;

	if (process != executor->view->self) {
		if (start >= queue->bytes || length > queue->bytes - start)
			return NULL;
		if (!shared)
			return queue->mirror ? mirrored_bytes(queue, executor, start, length)
					     : NULL;
		bytes = page_file_mapping(executor->view, process, shared)
				?: map_ring(executor, process, shared);
		if (bytes)
			bytes += shared % PAGE_FILE_MAPPING_BYTES + start;
	}
	atomic_thread_fence(memory_order_acquire);
	return executor_is_fenced(executor) ? NULL : bytes;
}

static struct span span_of_place(const struct queue *queue, uint64_t address, uint32_t length)
{
	return (struct span){ .address = address,
			      .length = length,
			      .process = queue->place.process };
}

/* A format cannot stop halfway, so a poster leaves the rest to the service. */
static enum copy_result checked(struct executor *executor, enum copy_result result)
{
	if (unlikely(result == COPY_BUSY) && !executor->view->steps)
		executor_give_up(executor);
	return result;
}

enum copy_result private_ring_read(const struct queue *queue, struct executor *executor,
				   uint64_t address, void *data, uint32_t length)
{
	const uint8_t *bytes = ring_bytes(queue, executor, address, length);
	enum copy_result result = COPY_DONE;

	/* The program may be storing a record just now, so that is read in one piece. */
	if (likely(bytes) && length == sizeof(uint32_t)) {
		const uint32_t record = __atomic_load_n((const uint32_t *)bytes, __ATOMIC_RELAXED);

		memcpy(data, &record, sizeof(record));
	} else if (likely(bytes)) {
		executor_copy(executor, data, bytes, length);
		result = executor_is_fenced(executor) ? COPY_BUSY : COPY_DONE;
	} else {
		const struct span from = span_of_place(queue, address, length);
		const struct span to = span_of_own(data, length);

		result = memory_copy(executor, &to, &from, length, COPY_ANY_ORDER);
	}
	atomic_thread_fence(memory_order_acquire);
	return checked(executor, result);
}

/* The byte at `last` is the first or the last. */
static inline enum copy_result hand_over(const struct queue *queue, struct executor *executor,
					 uint64_t address, const uint8_t *data, uint32_t length,
					 uint32_t last)
{
	uint8_t *bytes = ring_bytes(queue, executor, address, length);
	const uint32_t rest = !last;

	if (likely(bytes)) {
		executor_copy(executor, bytes + rest, data + rest, length - 1);
		return executor_publish(executor, bytes[last], data[last]) ? COPY_DONE : COPY_BUSY;
	}

	/* Bytes that lie in order take one piece of the call. */
	const uint32_t body = length - rest;
	const struct span to[] = { span_of_place(queue, address + rest, body),
				   span_of_place(queue, address, 1) };
	const struct span from[] = { span_of_own(data + rest, body), span_of_own(data, 1) };

	return memory_copy(executor, to, from, length, COPY_TAIL_LAST);
}

/* A mirror or a mapping of the ring outlives its program, so only the kernel can tell. */
bool private_ring_is_lost(const struct queue *queue, struct executor *executor)
{
	uint8_t byte;
	const struct span from = span_of_place(queue, queue->place.entries, sizeof(byte));
	const struct span to = span_of_own(&byte, sizeof(byte));

	return queue->place.process &&
	       checked(executor, memory_copy(executor, &to, &from, sizeof(byte), COPY_ANY_ORDER)) ==
		       COPY_GONE;
}

enum copy_result private_ring_write(const struct queue *queue, struct executor *executor,
				    uint64_t address, const void *data, uint32_t length)
{
	return checked(executor, hand_over(queue, executor, address, data, length, 0));
}

enum copy_result private_ring_append(const struct queue *queue, struct executor *executor,
				     uint64_t address, const void *data, uint32_t length)
{
	return checked(executor, hand_over(queue, executor, address, data, length, length - 1));
}

void private_ring_restart(const struct queue *queue, void *ring)
{
	static const uint32_t start = 0;

	if (queue->place.doorbell)
		private_ring_write(queue, ring, queue->place.doorbell, &start, sizeof(start));
}
