#include "datapath/permit.h"

/* The pages that lie together with that address. False if each access must look for itself. */
static bool find_pages(struct view *view, const struct umem *umem, uint64_t address,
		       struct translation *pages)
{
	const enum umem_state state = atomic_load(&umem->state);
	uint32_t index;
	const struct translation *found =
		state == UMEM_TRANSLATED ? umem_search(view, umem, address, &index) : NULL;

	*pages = found ? *found : (struct translation){ .end = UINT64_MAX };
	return (found || state == UMEM_IN_PLACE) && !pages->loss &&
	       !atomic_load(&umem->has_unreported_loss);
}

/* A key earns its permit at its second use in a row, so that keys which take turns pay little. */
static void grant(struct executor *executor, struct permit *permit, uint32_t key,
		  const struct span *span)
{
	const struct key_entry *entry = span_key(span);
	const struct key_range *range = &entry->range;
	struct translation pages;

	/* The service withdraws a region before it raises the revision, so we do the reverse. */
	const uint32_t revision = atomic_load(&entry->revision);

	if (permit->key == key && permit->revision == revision &&
	    span->address - permit->address < permit->length)
		return;
	executor_set(executor, permit->length, 0);
	if (permit->key != key) {
		executor_set(executor, permit->key, key);
		return;
	}
	/* The span of an indirect key may be that of a region behind it. */
	if (entry->kind != KEY_REGION ||
	    atomic_load(&entry->valid_key) >> KEY_TAG_BITS != key >> KEY_TAG_BITS ||
	    !find_pages(executor->view, &range->umem, span->address, &pages))
		return;

	const uint64_t start = MAX(pages.start, range->address);
	const uint64_t end = MIN(pages.end, range->address + range->length);
	const uint64_t shared = pages.shared ? pages.shared + (start - pages.start) : 0;
	const uint64_t mapped = PAGE_FILE_MAPPING_BYTES - shared % PAGE_FILE_MAPPING_BYTES;

	executor_set(executor, permit->entry, arena_ref(&executor->view->arena, entry));
	executor_set(executor, permit->revision, revision);
	executor_set(executor, permit->process, range->umem.process);
	executor_set(executor, permit->iova, range->iova + (start - range->address));
	executor_set(executor, permit->address, start);
	executor_set(executor, permit->shared, shared);
	executor_publish(executor, permit->length, shared ? MIN(end - start, mapped) : end - start);
}

NOINLINE void permits_grant(struct executor *executor, struct qp *qp,
			    const struct send_request *request)
{
	const struct scratch *scratch = journal_scratch(executor->journal);
	struct write_permits *permits = &qp->sender.permits;

	/* Where each request names its target, the verdict depends on more than the key. */
	if (qp->service.names_srq || qp->service.names_address || scratch->target.count != 1 ||
	    executor_is_fenced(executor))
		return;
	grant(executor, &permits->target, request->remote.rkey, scratch->target.at);
	if (!request->is_inline && scratch->data.count == 1)
		grant(executor, &permits->source, request->sges->lkey, scratch->data.at);
}
