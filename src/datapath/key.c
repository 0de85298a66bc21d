#include "datapath/key.h"

inline enum key_fault key_judge(const struct key_entry *entry, const struct key_user *user,
				uint32_t key, uint64_t iova, uint64_t length)
{
	const struct key_range *range = &entry->range;

	if (atomic_load(&entry->valid_key) != key)
		return KEY_UNKNOWN;
	/* Windows have no L_Key, and the reserved one is never a program's. */
	if (entry->kind != KEY_REGION &&
	    (entry->kind == KEY_RESERVED || !(user->access & ACCESS_REMOTE)))
		return KEY_UNKNOWN;
	if (entry->pd != user->pd)
		return KEY_OTHER_PD;
	if (entry->kind == KEY_MW_2 && entry->qpn != user->qpn)
		return KEY_OTHER_QP;
	if (user->access & ~entry->access)
		return KEY_NO_RIGHT;
	if (iova < range->iova || length > range->length ||
	    iova - range->iova > range->length - length)
		return KEY_OUT_OF_BOUNDS;
	return KEY_OK;
}

enum key_fault key_check(struct executor *executor, const struct key_user *user, uint32_t key,
			 uint64_t iova, uint64_t length, struct key_entry **found)
{
	struct key_entry *entry = key_find(executor->view, user->hca, key);

	if (unlikely(!entry || !key))
		return KEY_UNKNOWN;
	executor_hold_key(executor, arena_ref(&executor->view->arena, entry));

	const enum key_fault fault = key_judge(entry, user, key, iova, length);

	/* If the window is invalidated under us, the region's translations must still stay. */
	if (fault == KEY_OK && entry->kind != KEY_REGION)
		executor_hold_key(executor, entry->region);
	*found = entry;
	return fault;
}

void key_translate(const struct key_entry *entry, uint64_t iova, uint32_t length,
		   struct spans *spans)
{
	const struct key_range *range = &entry->range;

	spans->at[spans->count++] = (struct span){ .umem = &range->umem,
						   .address = range->address + (iova - range->iova),
						   .length = length,
						   .process = range->umem.process };
}

enum key_fault key_gather(struct executor *executor, const struct key_user *user,
			  const struct ibv_sge *sge, uint32_t offset, uint32_t length,
			  struct spans *spans)
{
	for (const struct ibv_sge *end = sge + HCA_MAX_SGE; length; sge++) {
		/* A fenced poster may be reading a receive that is being replaced. */
		if (unlikely(sge == end))
			return KEY_OUT_OF_BOUNDS;
		if (offset >= sge->length) {
			offset -= sge->length;
			continue;
		}

		const uint32_t part = MIN(length, sge->length - offset);
		struct key_entry *entry;
		const enum key_fault fault =
			key_check(executor, user, sge->lkey, sge->addr + offset, part, &entry);

		if (fault != KEY_OK)
			return fault;
		key_translate(entry, sge->addr + offset, part, spans);
		length -= part;
		offset = 0;
	}
	return KEY_OK;
}

bool key_retire(struct view *view, struct key_entry *entry)
{
	atomic_store(&entry->valid_key, 0);
	return !executors_hold_key(view, arena_ref(&view->arena, entry));
}
