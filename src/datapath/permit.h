/* datapath/permit.h: a connection's cached verdicts on the keys of its short RDMA writes.
 * A write that has passed every check vouches for later ones, of any length, to the same pages
 * under the same key. Its permit ends when the region changes, and with the connection's shortcut.
 * The caller is a poster. It holds the sender's lock and that of the peer's receiver, which is
 * ready. */
#pragma once

#include "datapath/qp.h"

/* Beyond this the copy outweighs both the checks and a system call. */
#define SHORT_WRITE_BYTES 4096

/* Whether it is an RDMA write of a few bytes that lie together. */
static inline bool request_is_short_write(const struct send_request *request)
{
	return request->remote.operation == OP_WRITE && request->length - 1 < SHORT_WRITE_BYTES &&
	       !request->prefix_bytes &&
	       (request->is_inline || request->sges->length == request->length);
}

/* Stands in for the checks of one key, and makes `spans` what they would. */
static inline bool permit_use(struct executor *executor, const struct permit *permit,
			      enum kept_key which, struct ibv_sge wanted, struct spans *spans,
			      uint8_t **bytes)
{
	const uint64_t offset = wanted.addr - permit->iova;

	if (unlikely(permit->key != wanted.lkey || offset >= permit->length ||
		     wanted.length > permit->length - offset))
		return false;

	const shm_ref ref = permit->entry;
	const struct key_entry *entry = arena_at(&executor->view->arena, ref);

	executor_keep_key(executor, which, ref);
	if (unlikely(atomic_load(&entry->revision) != permit->revision))
		return false;

	const uint32_t process = permit->process;
	const uint64_t shared = permit->shared;
	uint8_t *mapping = shared ? page_file_mapping(executor->view, process, shared) : NULL;

	spans->count = 1;
	spans->at[0] = (struct span){ &entry->range.umem, permit->address + offset, wanted.length,
				      process };
	*bytes = mapping ? mapping + shared % PAGE_FILE_MAPPING_BYTES + offset : NULL;
	return true;
}

/* Stands in for requester_gather and for the responder's checks of a whole short write, and fills
 * in the scratch's spans. The keys are kept. False if the write has to be checked. */
static inline bool permits_use(struct executor *executor, const struct qp *qp,
			       const struct send_request *request, struct mapped_ends *ends)
{
	const struct write_permits *permits = &qp->sender.permits;
	struct scratch *scratch = journal_scratch(executor->journal);
	const uint32_t length = (uint32_t)request->length;
	const struct ibv_sge target = { request->remote.iova, length, request->remote.rkey };
	uint8_t *from = (uint8_t *)request->inline_data;

	if (!permit_use(executor, &permits->target, KEPT_TARGET, target, &scratch->target,
			&ends->to))
		return false;
	if (request->is_inline) {
		executor_keep_key(executor, KEPT_SOURCE, 0);
		scratch->data.count = 0;
		spans_add_own(&scratch->data, from, length);
	} else if (!permit_use(executor, &permits->source, KEPT_SOURCE, *request->sges,
			       &scratch->data, &from)) {
		return false;
	}
	ends->from = from;
	/* What a fenced poster has found may be anywhere. */
	atomic_thread_fence(memory_order_acquire);
	return !executor_is_fenced(executor);
}

/* Follows the checks of a whole short write, while the scratch has its spans and its keys are held.
 */
void permits_grant(struct executor *executor, struct qp *qp, const struct send_request *request);

static inline void permits_revoke(struct executor *executor, struct qp *qp)
{
	executor_set(executor, qp->sender.permits.source.length, 0);
	executor_set(executor, qp->sender.permits.target.length, 0);
}
