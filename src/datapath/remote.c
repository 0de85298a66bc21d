#include "datapath/remote.h"

#include "base/sys.h"
#include "datapath/protection.h"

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

/* Returns how many bytes were copied. The call names its target by pid, which another program
 * may have by now, through exec, reuse or a different namespace. So its first byte goes to the
 * target's guard page: in any other address space that faults, and the call stops there. */
static uint64_t copy_by_vm_call(struct executor *executor, const struct remote_batch *batch)
{
	struct view *view = executor->view;
	const struct export_entry *target = &view->root->exports[export_index(batch->process)];
	_Atomic uint32_t *refuses =
		&view->peer_cache.peers[export_index(batch->process)].refuses_vm_calls;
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
	if (!view->is_service)
		return COPY_BUSY;
	for (; at.piece < batch->count; at = (struct position){ at.piece + 1, 0 })
		if (protection_forbids(view->root->exports[export_index(batch->process)].pid,
				       batch->remote[at.piece] + at.offset,
				       batch->local[at.piece].iov_len - at.offset, batch->writing))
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

__attribute__((noinline, flatten)) enum copy_result remote_flush(struct executor *executor,
								 struct remote_batch *batch)
{
	const enum copy_result result = copy_batch(executor, batch);

	batch->count = 0;
	return result;
}
