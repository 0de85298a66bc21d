#include "hca/remote.h"

#include "base/sys.h"
#include "hca/protection.h"

#include <errno.h>

/* Up to here, one call on the descriptor beats process_vm_writev with its guard. */
#define DESCRIPTOR_BEST_BYTES 4096

/* Returns how many bytes were copied. The call names its target by pid, which another program
 * may have by now, through exec, reuse or a different namespace. So its first byte goes to the
 * target's guard page: in any other address space that faults, and the call stops there. */
static uint64_t copy_by_vm_call(struct view *view, const struct remote_batch *batch)
{
	const struct export_entry *target = &view->root->exports[export_index(batch->lease->id)];
	uint8_t guard_byte = 0;
	struct iovec local[REMOTE_BATCH_MAX + 1];
	struct iovec remote[REMOTE_BATCH_MAX + 1];
	uint32_t last = 0;

	local[0] = (struct iovec){ &guard_byte, 1 };
	remote[0] = (struct iovec){ (void *)target->guard, 1 };
	if (!export_alive(view->root, batch->lease->id))
		return 0;
	for (uint32_t i = 0; i < batch->count; i++) {
		const struct remote_piece *piece = &batch->pieces[i];

		local[i + 1] = (struct iovec){ piece->local, piece->length };
		/* Each remote entry pins its pages anew, so join those that touch. */
		if ((uintptr_t)remote[last].iov_base + remote[last].iov_len == piece->remote)
			remote[last].iov_len += piece->length;
		else
			remote[++last] = (struct iovec){ (void *)piece->remote, piece->length };
	}

	const long copied =
		syscall(batch->writing ? SYS_process_vm_writev : SYS_process_vm_readv, target->pid,
			local, batch->count + 1UL, remote, last + 1UL, 0UL);

	if (copied < 0 && errno != ENOMEM)
		batch->lease->vm_calls_refused = true;
	return copied > 0 ? (uint64_t)copied - 1 : 0;
}

static enum copy_result copy_by_descriptor(const struct remote_batch *batch,
					   const struct remote_piece *piece, uint64_t done)
{
	const int fd = batch->lease->fds.fd[LEASE_MEMORY];

	while (done < piece->length) {
		uint8_t *local = (uint8_t *)piece->local + done;
		const size_t rest = piece->length - done;
		const ssize_t copied = batch->writing
					       ? sys_pwrite(fd, local, rest, piece->remote + done)
					       : sys_pread(fd, local, rest, piece->remote + done);

		if (copied == 0)
			return COPY_GONE;
		if (copied < 0 && errno == ENOMEM)
			return COPY_BUSY;
		/* EFAULT speaks of our memory, and EIO of theirs. */
		if (copied < 0)
			return (errno == EFAULT) == batch->writing ? COPY_SOURCE_FAULT
								   : COPY_TARGET_FAULT;
		done += (uint64_t)copied;
	}
	return COPY_DONE;
}

/* The descriptor ignores protection, which is right only for pages that count as pinned. */
static bool is_protected(const struct view *view, const struct remote_batch *batch,
			 const struct remote_piece *piece, uint64_t done)
{
	return piece->on_demand && done < piece->length &&
	       protection_forbids(view->root->exports[export_index(batch->lease->id)].pid,
				  piece->remote + done, piece->length - done, batch->writing);
}

enum copy_result remote_flush(struct view *view, struct remote_batch *batch)
{
	const uint32_t count = batch->count;
	enum copy_result result = COPY_DONE;
	uint64_t done = 0;

	if ((count > 1 || batch->pieces[0].length > DESCRIPTOR_BEST_BYTES ||
	     batch->pieces[0].on_demand) &&
	    !batch->lease->vm_calls_refused)
		done = copy_by_vm_call(view, batch);
	/* The descriptor does the rest, and can tell which side is at fault. */
	for (uint32_t i = 0; i < count && result == COPY_DONE; i++) {
		if (unlikely(is_protected(view, batch, &batch->pieces[i], done)))
			result = batch->writing ? COPY_TARGET_FAULT : COPY_SOURCE_FAULT;
		else
			result = copy_by_descriptor(batch, &batch->pieces[i], done);
		done -= MIN(done, batch->pieces[i].length);
	}
	batch->count = 0;
	return result;
}
