#include "hca/memory.h"

#include "hca/page_file.h"
#include "hca/remote.h"

#include <stdlib.h>

#define BOUNCE_BYTES (256U * 1024)

/* Only x86 keeps the kernel's stores in order within one call. */
#if defined(__x86_64__)
#define TAIL_NEEDS_OWN_CALL false
#else
#define TAIL_NEEDS_OWN_CALL true
#endif

/* One end of a copy, as it moves along its spans. */
struct end {
	const struct span *span;
	uint32_t offset;
	struct umem_run run; /* the current bytes */
	struct lease *lease; /* of the span's process */
	uint8_t *pointer;    /* to the current bytes, where we can safely touch them */
};

struct copy {
	struct view *view;
	struct end from, to;
	uint8_t *bounce;
	struct remote_batch batch;
};

static enum copy_result flush(struct copy *copy)
{
	return copy->batch.count ? remote_flush(copy->view, &copy->batch) : COPY_DONE;
}

static uint64_t end_address(const struct end *end)
{
	return end->run.address;
}

static enum copy_result end_lease(struct copy *copy, struct end *end)
{
	const uint32_t process = end->span->process;

	if (end->lease) {
		const enum copy_result result = flush(copy);

		if (result != COPY_DONE)
			return result;
		lease_put(end->lease);
	}
	end->lease = lease_get(copy->view, process);
	if (end->lease)
		return COPY_DONE;
	return export_alive(copy->view->root, process) ? COPY_BUSY : COPY_GONE;
}

static void end_point_at_shared(struct end *end, uint32_t *length)
{
	const uint64_t offset = end->run.shared;
	const uint64_t within = offset % PAGE_FILE_WINDOW_BYTES;
	_Atomic(uint8_t *) *slot = &end->lease->windows[offset / PAGE_FILE_WINDOW_BYTES];
	uint8_t *window = atomic_load_explicit(slot, memory_order_acquire);

	if (unlikely(!window))
		window = window_map(slot, end->lease->fds.fd[LEASE_PAGE_FILE], offset - within,
				    PAGE_FILE_WINDOW_BYTES);
	if (window) {
		end->pointer = window + within;
		*length = (uint32_t)MIN(*length, PAGE_FILE_WINDOW_BYTES - within);
	}
}

/* Finds the next bytes, and cuts `length` to as many as lie together. */
static inline enum copy_result end_prepare(struct copy *copy, struct end *end, uint32_t *length)
{
	while (end->offset == end->span->length) {
		end->span++;
		end->offset = 0;
	}
	*length = MIN(*length, end->span->length - end->offset);
	end->run = (struct umem_run){ end->span->address + end->offset, 0, *length };
	if (end->span->umem &&
	    !umem_locate(copy->view, end->span->umem, end->run.address, *length, &end->run))
		return COPY_BUSY;
	*length = end->run.length;
	end->pointer = end->span->process ? NULL : (uint8_t *)end_address(end);
	if (!end->span->process)
		return COPY_DONE;
	if (!end->lease || end->lease->id != end->span->process) {
		const enum copy_result result = end_lease(copy, end);

		if (result != COPY_DONE)
			return result;
	}
	if (end->run.shared && end->lease->windows)
		end_point_at_shared(end, length);
	return COPY_DONE;
}

/* The bytes as the local side of a system call, or NULL if they are another process's. */
static void *end_local(const struct copy *copy, const struct end *end)
{
	if (end->pointer)
		return end->pointer;
	return end->span->process == copy->view->self ? (void *)end_address(end) : NULL;
}

static enum copy_result batch_add(struct copy *copy, const struct end *remote, void *local,
				  uint32_t length)
{
	struct remote_batch *batch = &copy->batch;
	const bool writing = remote == &copy->to;

	if (batch->count && (batch->writing != writing || batch->count == REMOTE_BATCH_MAX)) {
		const enum copy_result result = flush(copy);

		if (result != COPY_DONE)
			return result;
	}
	batch->lease = remote->lease;
	batch->writing = writing;
	batch->pieces[batch->count++] =
		(struct remote_piece){ local, end_address(remote), length,
				       remote->span->umem && remote->span->umem->on_demand };
	return COPY_DONE;
}

/* Between two other processes. Changing direction flushes, so one buffer is enough. */
static enum copy_result bounce(struct copy *copy, uint32_t *length)
{
	if (!copy->bounce)
		copy->bounce = malloc(BOUNCE_BYTES);
	if (!copy->bounce)
		return COPY_BUSY;
	*length = MIN(*length, BOUNCE_BYTES);

	const enum copy_result result = batch_add(copy, &copy->from, copy->bounce, *length);

	return result == COPY_DONE ? batch_add(copy, &copy->to, copy->bounce, *length) : result;
}

/* memcpy may store a byte twice; with a constant size it is one store. */
static void store_once(uint8_t *to, const uint8_t *from, uint32_t length)
{
	atomic_thread_fence(memory_order_release);
	if (length == 8) {
		memcpy(to, from, 8);
	} else if (length == 4) {
		memcpy(to, from, 4);
	} else if (length == 2) {
		memcpy(to, from, 2);
	} else {
		for (uint32_t i = 0; i < length; i++)
			atomic_store_explicit((_Atomic uint8_t *)&to[i], from[i],
					      memory_order_release);
	}
}

static inline enum copy_result copy_piece(struct copy *copy, uint32_t *length, bool is_tail)
{
	if (copy->from.pointer && copy->to.pointer) {
		const enum copy_result result = is_tail ? flush(copy) : COPY_DONE;

		if (!is_tail)
			memmove(copy->to.pointer, copy->from.pointer, *length);
		else if (result == COPY_DONE)
			store_once(copy->to.pointer, copy->from.pointer, *length);
		return result;
	}
	if (is_tail && TAIL_NEEDS_OWN_CALL) {
		const enum copy_result result = flush(copy);

		if (result != COPY_DONE)
			return result;
		atomic_thread_fence(memory_order_seq_cst);
	}

	void *source = end_local(copy, &copy->from);
	void *target = end_local(copy, &copy->to);

	if (source && !copy->to.pointer)
		return batch_add(copy, &copy->to, source, *length);
	if (target)
		return batch_add(copy, &copy->from, target, *length);
	return bounce(copy, length);
}

static inline enum copy_result copy_run(struct copy *copy, uint32_t rest, bool is_tail)
{
	while (rest) {
		uint32_t length = rest;
		enum copy_result result = end_prepare(copy, &copy->from, &length);

		if (result == COPY_DONE)
			result = end_prepare(copy, &copy->to, &length);
		if (result == COPY_DONE)
			result = copy_piece(copy, &length, is_tail);
		if (result != COPY_DONE)
			return result;
		copy->from.offset += length;
		copy->to.offset += length;
		rest -= length;
	}
	return COPY_DONE;
}

/* The largest piece at the end that one store can write. */
static uint32_t tail_length(uint32_t length)
{
	return length >= 8 ? 8 : length >= 4 ? 4 : MIN(length, 2);
}

static __attribute__((noinline)) enum copy_result copy_spans(struct view *view,
							     const struct spans *to,
							     const struct spans *from,
							     uint32_t length, uint32_t tail)
{
	struct copy copy; /* too large to clear for every message */

	copy.view = view;
	copy.from = (struct end){ .span = from->at };
	copy.to = (struct end){ .span = to->at };
	copy.bounce = NULL;
	copy.batch.count = 0;

	enum copy_result result = copy_run(&copy, length - tail, false);

	if (result == COPY_DONE)
		result = copy_run(&copy, tail, true);
	if (result == COPY_DONE)
		result = flush(&copy);
	if (copy.from.lease)
		lease_put(copy.from.lease);
	if (copy.to.lease)
		lease_put(copy.to.lease);
	if (unlikely(copy.bounce))
		free(copy.bounce);
	return result;
}

enum copy_result memory_copy(struct view *view, const struct spans *to, const struct spans *from,
			     uint32_t length, enum copy_order order)
{
	const uint32_t tail = order == COPY_TAIL_LAST ? tail_length(length) : 0;

	if (!length)
		return COPY_DONE;
	return copy_spans(view, to, from, length, tail);
}
