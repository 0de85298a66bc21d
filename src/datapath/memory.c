#include "datapath/memory.h"

#include "datapath/page_file.h"
#include "datapath/remote.h"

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
	uint32_t offset;  /* in the span, of what follows the current bytes */
	uint32_t length;  /* of the current bytes, which lie together */
	uint64_t address; /* of those, in the span's process */
	uint8_t *pointer; /* to them, where we can safely touch them; or NULL */
};

static inline enum copy_result flush(struct executor *executor)
{
	struct remote_batch *batch = &journal_scratch(executor->journal)->batch;

	return batch->count ? remote_flush(executor, batch) : COPY_DONE;
}

static inline void end_point_at_shared(struct executor *executor, struct end *end, uint64_t offset)
{
	const uint32_t process = end->span->process;
	const struct peer *peer = &executor->view->peer_cache.peers[export_index(process)];
	const uint32_t number = (uint32_t)(offset / PAGE_FILE_MAPPING_BYTES % PAGE_FILE_MAPPINGS);
	const uint64_t within = offset % PAGE_FILE_MAPPING_BYTES;
	uint8_t *mapping = NULL;

	if (likely(atomic_load(&peer->mapped) == process))
		mapping = atomic_load_explicit(&peer->mappings[number], memory_order_acquire);
	if (unlikely(!mapping))
		mapping = peer_cache_map(executor, process, number);
	if (likely(mapping)) {
		end->pointer = mapping + within;
		end->length = (uint32_t)MIN(end->length, PAGE_FILE_MAPPING_BYTES - within);
	}
}

/* Finds the next bytes, of which `rest` are still to be copied. */
static inline bool end_locate(struct executor *executor, struct end *end, uint32_t rest)
{
	while (end->offset == end->span->length) {
		end->span++;
		end->offset = 0;
	}

	const struct span *span = end->span;
	struct umem_run run = { .address = span->address + end->offset,
				.length = MIN(rest, span->length - end->offset) };

	if (span->umem && !umem_locate(executor->view, span->umem, run.address, run.length, &run))
		return false;
	end->address = run.address;
	end->length = run.length;
	end->pointer = span->process ? NULL : (uint8_t *)run.address;
	if (run.shared && span->process)
		end_point_at_shared(executor, end, run.shared);
	end->offset += end->length;
	/* What a fenced poster has found may be anywhere. */
	return !executor_is_fenced(executor);
}

static inline void end_advance(struct end *end, uint32_t length)
{
	end->length -= length;
	end->address += length;
	if (end->pointer)
		end->pointer += length;
}

/* The bytes as the local side of a system call, or NULL if they are another process's. */
static inline void *end_local(const struct executor *executor, const struct end *end)
{
	return end->pointer
		       ?: end->span->process == executor->view->self ? (void *)end->address
								     : NULL;
}

static inline enum copy_result batch_add(struct executor *executor, const struct end *remote,
					 bool writing, struct iovec local)
{
	struct remote_batch *batch = &journal_scratch(executor->journal)->batch;
	const struct span *span = remote->span;

	if (batch->count && (batch->writing != writing || batch->process != span->process ||
			     batch->count == BATCH_PIECES)) {
		const enum copy_result result = flush(executor);

		if (result != COPY_DONE)
			return result;
	}
	batch->on_demand =
		(batch->count && batch->on_demand) || (span->umem && span->umem->on_demand);
	batch->process = span->process;
	batch->writing = writing;
	batch->local[batch->count] = local;
	batch->remote[batch->count++] = remote->address;
	return COPY_DONE;
}

/* Between two other processes. Changing direction flushes, so one buffer is enough. */
static enum copy_result bounce(struct executor *executor, const struct end *to,
			       const struct end *from, uint32_t length)
{
	static uint8_t buffer[BOUNCE_BYTES];
	const struct iovec local = { buffer, length };

	if (!executor->view->is_service)
		return COPY_BUSY;
	return batch_add(executor, from, false, local) ?: batch_add(executor, to, true, local);
}

/* A copy may store a byte twice, which a tail must not. */
static inline bool store_once(struct executor *executor, uint8_t *to, const uint8_t *from,
			      uint32_t length)
{
	uint64_t word = 0;
	bool stored = true;

	atomic_thread_fence(memory_order_release);
	if (likely(length == 8))
		return fenced_store(executor->fenced, to, *(uint64_t *)memcpy(&word, from, 8), 8);
	if (length == 4)
		return fenced_store(executor->fenced, to, *(uint64_t *)memcpy(&word, from, 4), 4);
	if (length == 2)
		return fenced_store(executor->fenced, to, *(uint64_t *)memcpy(&word, from, 2), 2);
	for (uint32_t i = 0; i < length; i++)
		stored = executor_publish(executor, to[i], from[i]);
	return stored;
}

static inline enum copy_result copy_piece(struct executor *executor, const struct end *to,
					  const struct end *from, uint32_t length, bool is_tail)
{
	const bool is_mapped = from->pointer && to->pointer;

	if (is_tail && (is_mapped || TAIL_NEEDS_OWN_CALL)) {
		const enum copy_result result = flush(executor);

		if (result != COPY_DONE)
			return result;
		if (!is_mapped)
			atomic_thread_fence(memory_order_seq_cst);
	}
	if (is_mapped && is_tail)
		return store_once(executor, to->pointer, from->pointer, length) ? COPY_DONE
										: COPY_BUSY;
	if (is_mapped) {
		executor_copy(executor, to->pointer, from->pointer, length);
		return executor_is_fenced(executor) ? COPY_BUSY : COPY_DONE;
	}

	void *source = end_local(executor, from);
	void *target = end_local(executor, to);

	if (source && !to->pointer)
		return batch_add(executor, to, true, (struct iovec){ source, length });
	if (target)
		return batch_add(executor, from, false, (struct iovec){ target, length });
	return bounce(executor, to, from, length);
}

/* The largest piece at the end that one store can write. */
static uint32_t tail_length(uint32_t length)
{
	return length >= 8 ? 8 : length >= 4 ? 4 : MIN(length, 2);
}

__attribute__((noinline, flatten)) enum copy_result
memory_copy(struct executor *executor, const struct span *to_spans, const struct span *from_spans,
	    uint32_t rest, enum copy_order order)
{
	const uint32_t tail = order == COPY_TAIL_LAST ? tail_length(rest) : 0;
	struct end to = { .span = to_spans }, from = { .span = from_spans };

	journal_scratch(executor->journal)->batch.count = 0;
	while (rest) {
		if ((!from.length && !end_locate(executor, &from, rest)) ||
		    (!to.length && !end_locate(executor, &to, rest)))
			return COPY_BUSY;

		const bool is_tail = rest <= tail;
		uint32_t length = MIN(MIN(from.length, to.length), is_tail ? rest : rest - tail);

		if (!end_local(executor, &from) && !end_local(executor, &to))
			length = MIN(length, BOUNCE_BYTES);

		const enum copy_result result = copy_piece(executor, &to, &from, length, is_tail);

		if (result != COPY_DONE)
			return result;
		end_advance(&from, length);
		end_advance(&to, length);
		rest -= length;
	}
	return flush(executor);
}

enum copy_result memory_land(struct executor *executor, const struct span *to,
			     const struct span *from, uint32_t length, enum landing kind)
{
	struct landing_record *landing = &executor->journal->landing;

	if (!executor_set(executor, landing->has_landed, false))
		return COPY_BUSY;
	landing->length = length;
	executor_publish(executor, landing->kind, kind);

	const enum copy_result result = memory_copy(executor, to, from, length, COPY_TAIL_LAST);

	if (likely(result == COPY_DONE))
		atomic_store_explicit(&landing->has_landed, true, memory_order_release);
	else
		executor_set(executor, landing->kind, LANDING_NONE);
	return result;
}
