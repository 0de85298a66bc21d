#include "datapath/memory.h"

#include "base/delivery.h"
#include "base/sys.h"
#include "datapath/indirect_key.h"
#include "datapath/request.h"
#include "datapath/umem.h"

#include <errno.h>

/* Up to here, the descriptor beats process_vm_writev with its guard. */
#define DESCRIPTOR_BEST_BYTES 4096
#define DESCRIPTOR_BEST_PIECES 2

/* How far a batch has come. */
struct position {
	uint32_t piece;
	uint64_t offset;
};

static void advance(const struct remote_batch *batch, struct position *at, uint64_t bytes)
{
	at->offset += bytes;
	while (at->piece < batch->count && at->offset >= batch->local[at->piece].iov_len)
		at->offset -= batch->local[at->piece++].iov_len;
}

static bool follows(const struct remote_batch *batch, uint32_t piece)
{
	return batch->remote[piece - 1] + batch->local[piece - 1].iov_len == batch->remote[piece];
}

/* It holds the process's id once the kernel has refused us that process. */
static _Atomic uint32_t *vm_call_refusal(struct view *view, uint32_t process)
{
	return &view->peer_cache.peers[export_index(process)].refuses_vm_calls;
}

/* Returns how many bytes were copied. The call names its target by pid, which another program
 * may have by now, through exec, reuse or a different namespace. So its first byte goes to the
 * target's guard page: in any other address space that faults, and the call stops there. */
static uint64_t copy_by_vm_call(struct executor *executor, const struct remote_batch *batch)
{
	struct view *view = executor->view;
	const struct export_entry *target = &view->root->exports[export_index(batch->process)];
	_Atomic uint32_t *refuses = vm_call_refusal(view, batch->process);
	struct iovec *local = executor->journal->call;
	struct iovec *remote = journal_scratch(executor->journal)->remote;
	const int32_t pid = target->pid;
	uint8_t guard_byte = 0;
	uint32_t last = 0;

	local[0].iov_len = 1;
	remote[0] = (struct iovec){ (void *)target->guard, 1 };
	if (*refuses == batch->process || !export_alive(view->root, batch->process))
		return 0;
	for (uint32_t i = 0; i < batch->count; i++) {
		local[i + 1] = batch->local[i];
		/* Each remote entry pins its pages anew, so join those that touch. */
		if (i && follows(batch, i))
			remote[last].iov_len += batch->local[i].iov_len;
		else
			remote[++last] =
				(struct iovec){ (void *)batch->remote[i], batch->local[i].iov_len };
	}

	const long copied =
		executor_call(executor, &guard_byte,
			      batch->writing ? SYS_process_vm_writev : SYS_process_vm_readv, pid,
			      batch->count + 1UL, (uintptr_t)remote, last + 1UL);

	if (copied < 0 && copied != -ENOMEM && !executor_is_fenced(executor))
		*refuses = batch->process;
	return copied > 0 ? (uint64_t)copied - 1 : 0;
}

/* The descriptor ignores protection, which is right only for pages that count as pinned. */
static RARE enum copy_result check_protection(const struct view *view,
					      const struct remote_batch *batch, struct position at)
{
	if (!view->steps)
		return COPY_BUSY;
	for (; at.piece < batch->count; at = (struct position){ at.piece + 1, 0 })
		if (view->steps->page_forbids(view->root->exports[export_index(batch->process)].pid,
					      batch->remote[at.piece] + at.offset,
					      batch->local[at.piece].iov_len - at.offset,
					      batch->writing))
			return batch->writing ? COPY_TARGET_FAULT : COPY_SOURCE_FAULT;
	return COPY_DONE;
}

static enum copy_result copy_by_descriptor(struct executor *executor,
					   const struct remote_batch *batch, int fd,
					   struct position at)
{
	struct iovec *call = executor->journal->call;

	while (at.piece < batch->count) {
		const struct iovec *first = &batch->local[at.piece];
		uint32_t count = 1;

		call[0].iov_len = first->iov_len - at.offset;
		for (; at.piece + count < batch->count && follows(batch, at.piece + count); count++)
			call[count] = first[count];

		const long copied = executor_call(executor, (uint8_t *)first->iov_base + at.offset,
						  batch->writing ? SYS_pwritev : SYS_preadv, fd,
						  count, batch->remote[at.piece] + at.offset, 0);

		if (copied == 0)
			return COPY_GONE;
		if (copied < 0 && (copied == -ENOMEM || executor_is_fenced(executor)))
			return COPY_BUSY;
		/* EFAULT speaks of our memory, and EIO of theirs. */
		if (copied < 0)
			return (copied == -EFAULT) == batch->writing ? COPY_SOURCE_FAULT
								     : COPY_TARGET_FAULT;
		advance(batch, &at, (uint64_t)copied);
	}
	return COPY_DONE;
}

static bool is_small(const struct remote_batch *batch)
{
	return batch->count <= DESCRIPTOR_BEST_PIECES && !batch->on_demand &&
	       batch->local[0].iov_len + (batch->count > 1 ? batch->local[1].iov_len : 0) <=
		       DESCRIPTOR_BEST_BYTES;
}

static enum copy_result copy_batch(struct executor *executor, const struct remote_batch *batch)
{
	struct view *view = executor->view;
	struct peer_fd *peer_fd =
		is_small(batch) ? peer_fd_get(executor, batch->process, PEER_FD_IF_CHEAP) : NULL;
	struct position at = { 0 };

	/* The descriptor does the rest, and can tell which side is at fault. */
	if (!peer_fd) {
		advance(batch, &at, copy_by_vm_call(executor, batch));
		if (at.piece == batch->count)
			return COPY_DONE;

		const enum copy_result verdict =
			batch->on_demand ? check_protection(view, batch, at) : COPY_DONE;

		if (verdict != COPY_DONE)
			return verdict;
		peer_fd = peer_fd_get(executor, batch->process, PEER_FD_NEEDED);
	}
	if (!peer_fd)
		return export_alive(view->root, batch->process) ? COPY_BUSY : COPY_GONE;

	const enum copy_result result = copy_by_descriptor(executor, batch, peer_fd->fd, at);

	peer_fd_put(peer_fd);
	return result;
}

static __attribute__((noinline, flatten)) enum copy_result remote_flush(struct executor *executor,
									struct remote_batch *batch)
{
	const enum copy_result result = copy_batch(executor, batch);

	batch->count = 0;
	return result;
}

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
	const uint64_t within = offset % PAGE_FILE_MAPPING_BYTES;
	uint8_t *mapping = page_file_mapping(executor->view, process, offset);

	if (unlikely(!mapping))
		mapping = peer_cache_map(executor, process, page_file_number(offset));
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

static inline void batch_append(struct executor *executor, const struct end *remote, bool writing,
				struct iovec local)
{
	struct remote_batch *batch = &journal_scratch(executor->journal)->batch;
	const struct span *span = remote->span;

	batch->on_demand =
		(batch->count && batch->on_demand) || (span->umem && span->umem->on_demand);
	batch->process = span->process;
	batch->writing = writing;
	batch->local[batch->count] = local;
	batch->remote[batch->count++] = remote->address;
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
	batch_append(executor, remote, writing, local);
	return COPY_DONE;
}

/* A copy between two other processes passes through us. Changing direction flushes, so one buffer
 * is enough. */
static enum copy_result bounce(struct executor *executor, const struct end *to,
			       const struct end *from, uint32_t length)
{
	if (!executor->view->steps)
		return COPY_BUSY;

	const struct iovec local = { executor->view->steps->bounce_buffer, length };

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

/* A timed fabric stops its clock for a thread that spins on these bytes. */
static RARE enum copy_result flush_and_tell(struct executor *executor, const struct span *to)
{
	const enum copy_result result = flush(executor);

	if (to->process)
		delivered_in_memory(executor->view->root->exports[export_index(to->process)].pid,
				    WAKE_BYTES);
	return result;
}

__attribute__((noinline, flatten)) enum copy_result
memory_copy(struct executor *executor, const struct span *to_spans, const struct span *from_spans,
	    uint32_t total, enum copy_order order)
{
	const uint32_t tail = order == COPY_TAIL_LAST ? tail_length(total) : 0;
	struct end to = { .span = to_spans }, from = { .span = from_spans };

	journal_scratch(executor->journal)->batch.count = 0;
	for (uint32_t rest = total; rest;) {
		if ((!from.length && !end_locate(executor, &from, rest)) ||
		    (!to.length && !end_locate(executor, &to, rest)))
			return indirect_copy(executor, to_spans, from_spans, total, order);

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
	return unlikely(delivery_listener) && total ? flush_and_tell(executor, to_spans)
						    : flush(executor);
}

static inline bool landing_begin(struct executor *executor, uint32_t length, enum landing kind)
{
	struct landing_record *landing = &executor->journal->landing;

	if (!executor_set(executor, landing->has_landed, false))
		return false;
	landing->length = length;
	executor_publish(executor, landing->kind, kind);
	return true;
}

static inline enum copy_result landing_end(struct executor *executor, enum copy_result result)
{
	struct landing_record *landing = &executor->journal->landing;

	if (likely(result == COPY_DONE))
		atomic_store_explicit(&landing->has_landed, true, memory_order_release);
	else
		executor_set(executor, landing->kind, LANDING_NONE);
	return result;
}

enum copy_result memory_land(struct executor *executor, const struct span *to,
			     const struct span *from, uint32_t length, enum landing kind)
{
	if (!landing_begin(executor, length, kind))
		return COPY_BUSY;
	return landing_end(executor, memory_copy(executor, to, from, length, COPY_TAIL_LAST));
}

enum copy_result memory_land_mapped(struct executor *executor, struct mapped_ends ends,
				    uint32_t length)
{
	const uint32_t tail = tail_length(length), body = length - tail;

	if (!landing_begin(executor, length, LANDING_WRITE))
		return COPY_BUSY;
	if (body)
		executor_copy(executor, ends.to, ends.from, body);
	return landing_end(executor, store_once(executor, ends.to + body, ends.from + body, tail)
					     ? COPY_DONE
					     : COPY_BUSY);
}

bool memory_list_add(struct executor *executor, const struct span *to_span,
		     const struct span *from_span, uint32_t length)
{
	const struct remote_batch *batch = &journal_scratch(executor->journal)->batch;
	const uint32_t process = to_span->process, tail = tail_length(length), body = length - tail;
	struct end to = { .span = to_span }, from = { .span = from_span };

	if (TAIL_NEEDS_OWN_CALL || *vm_call_refusal(executor->view, process) == process ||
	    (batch->count && batch->process != process) || !end_locate(executor, &to, length) ||
	    to.pointer || !end_locate(executor, &from, length) ||
	    MIN(to.length, from.length) < length)
		return false;

	uint8_t *source = end_local(executor, &from);

	if (!source)
		return false;
	if (body)
		batch_append(executor, &to, true, (struct iovec){ source, body });
	end_advance(&to, body);
	batch_append(executor, &to, true, (struct iovec){ source + body, tail });
	return true;
}

uint64_t memory_list_copy(struct executor *executor)
{
	return copy_by_vm_call(executor, &journal_scratch(executor->journal)->batch);
}
