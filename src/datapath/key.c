#include "datapath/key.h"

#include "datapath/indirect_key.h"

#include <unistd.h>

inline enum key_fault key_judge(const struct key_entry *entry, const struct key_user *user,
				uint32_t key, uint64_t iova, uint64_t length)
{
	const struct key_range *range = &entry->range;

	if (atomic_load(&entry->valid_key) != key_unflipped(entry, user, key))
		return KEY_UNKNOWN;
	if (unlikely(entry->kind == KEY_NULL))
		return user->access & ~(uint32_t)IBV_ACCESS_LOCAL_WRITE ? KEY_UNKNOWN : KEY_OK;
	/* Windows have no L_Key, and the reserved one is never a program's. */
	if (entry->kind != KEY_REGION && entry->kind != KEY_INDIRECT &&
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

enum key_fault key_judge_list(struct view *view, const struct key_user *user,
			      const struct ibv_sge *sges, uint64_t length)
{
	for (const struct ibv_sge *sge = sges; length && sge < sges + HCA_MAX_SGE; sge++) {
		const struct key_entry *entry = key_find(view, user->hca, sge->lkey);
		const enum key_fault fault = entry && sge->lkey ? key_judge(entry, user, sge->lkey,
									    sge->addr, sge->length)
								: KEY_UNKNOWN;

		if (fault != KEY_OK)
			return fault;
		length -= MIN(length, sge->length);
	}
	return KEY_OK;
}

uint64_t key_reach_by_page(const struct key_entry *entry, const struct key_user *user,
			   uint64_t address)
{
	const struct key_range *range = &entry->range;

	if (!atomic_load(&entry->valid_key) || entry->kind != KEY_REGION || entry->pd != user->pd ||
	    user->access & ~entry->access || !range->length)
		return 0;

	const uint64_t page = (uint64_t)getpagesize();
	const uint64_t end = align_up(range->address + range->length, page);

	return address >= align_down(range->address, page) && address < end ? end - address : 0;
}

static RARE bool may_use_pages(struct view *view, const struct key_user *user, uint32_t key,
			       const struct key_entry *entry, uint64_t iova, uint64_t length)
{
	struct umem *umem = arena_at(&view->arena, entry->range.umem.original);
	struct stale_use use = { user, key, iova, iova - entry->range.iova + entry->range.address,
				 .region = container_of(umem, struct key_entry, range.umem) };
	uint32_t index;

	if (atomic_load(&umem->state) == UMEM_MOVING)
		return true;
	for (uint64_t at = use.address; at < use.address + length; at = use.pages->end) {
		use.pages = umem_search(view, umem, at, &index);
		if (!use.pages || use.pages->end <= at)
			break;
		if (use.pages->loss)
			return SERVICE_STEP(view, report_stale_key, view, &use);
	}
	return true;
}

enum key_fault key_check(struct executor *executor, const struct key_user *user, uint32_t key,
			 uint64_t iova, uint64_t length, struct key_entry **found)
{
	struct key_entry *entry = key_find(executor->view, user->hca, key);

	if (unlikely(!entry || !key))
		return KEY_UNKNOWN;
	executor_hold_key(executor, arena_ref(&executor->view->arena, entry));

	const enum key_fault fault = key_judge(entry, user, key, iova, length);
	const struct key_entry *region = entry;

	*found = entry;
	if (unlikely(fault != KEY_OK))
		return fault;
	/* If the window is invalidated under us, the region's translations must still stay. */
	if (entry->kind != KEY_REGION && entry->kind != KEY_INDIRECT) {
		executor_hold_key(executor, entry->region);
		region = arena_at(&executor->view->arena, entry->region);
	}
	if (unlikely(atomic_load_explicit(&region->range.umem.has_unreported_loss,
					  memory_order_relaxed)) &&
	    !may_use_pages(executor->view, user, key, entry, iova, length))
		return KEY_UNKNOWN;
	return KEY_OK;
}

inline enum key_fault key_translate(struct executor *executor, const struct key_user *user,
				    const struct key_entry *entry, uint64_t iova, uint32_t length,
				    struct spans *spans)
{
	if (unlikely(entry->kind == KEY_INDIRECT))
		return indirect_translate(executor, user, entry, iova, length, spans);
	spans->at[spans->count++] = key_span(entry, user->access, iova, length);
	return KEY_OK;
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
			key_check(executor, user, sge->lkey, sge->addr + offset, part, &entry)
				?: key_translate(executor, user, entry, sge->addr + offset, part,
						 spans);

		if (fault != KEY_OK)
			return fault;
		length -= part;
		offset = 0;
	}
	return KEY_OK;
}

bool key_retire(struct view *view, struct key_entry *entry)
{
	atomic_store(&entry->valid_key, 0);
	key_revise(entry);
	return !executors_hold_key(view, arena_ref(&view->arena, entry));
}

static bool bind_allowed(const struct key_entry *mw, const struct key_user *user,
			 const struct mw_bind *bind)
{
	if (mw->pd != user->pd)
		return false;
	/* o10-37.2.30 and o10-37.2.31: type 2 is invalidated first, and is never empty. */
	if (mw->kind == KEY_MW_2)
		return !atomic_load(&mw->valid_key) && bind->length;
	return mw->kind == KEY_MW_1 && !(bind->access & IBV_ACCESS_ZERO_BASED);
}

enum mw_result mw_bind(struct executor *executor, const struct key_user *user,
		       const struct mw_bind *bind)
{
	struct key_entry *mw = key_find(executor->view, user->hca, bind->mw_key);
	struct key_user binder = *user;
	struct key_entry *region = NULL;

	binder.access = mw_bind_needs(bind);
	if (!mw || !bind_allowed(mw, user, bind) ||
	    (bind->length && key_check(executor, &binder, bind->region_key, bind->iova,
				       bind->length, &region) != KEY_OK))
		return MW_REFUSED;
	if (!key_retire(executor->view, mw))
		return MW_BUSY;
	key_set_tag(mw, bind->new_key);
	if (!region)
		return MW_DONE;

	region->ever_bound = true;
	mw->region = arena_ref(&executor->view->arena, region);
	mw->qpn = user->qpn;
	mw->access = bind->access & ACCESS_REMOTE;
	mw->range = region->range;
	mw->range.address += bind->iova - region->range.iova;
	mw->range.iova = bind->access & IBV_ACCESS_ZERO_BASED ? 0 : bind->iova;
	mw->range.length = bind->length;
	atomic_store(&mw->valid_key, mw->key);
	return MW_DONE;
}

/* While a window is bound, only the queue pair that bound it may invalidate it. */
static bool may_invalidate(const struct key_entry *mw, const struct key_user *user, uint32_t key,
			   enum indirect_flag permission)
{
	if (!mw || mw->pd != user->pd || mw->key != key)
		return false;
	if (mw->kind == KEY_INDIRECT)
		return mw->indirect_flags & permission;
	return mw->kind == KEY_MW_2 && (!atomic_load(&mw->valid_key) || mw->qpn == user->qpn);
}

static enum mw_result invalidate(struct view *view, struct key_entry *mw)
{
	mw->indirect_flags |= INDIRECT_IS_FREE;
	return key_retire(view, mw) ? MW_DONE : MW_BUSY;
}

enum mw_result mw_invalidate_local(struct view *view, const struct key_user *user, uint32_t key)
{
	struct key_entry *mw = key_find(view, user->hca, key);

	return may_invalidate(mw, user, key, INDIRECT_MAY_CHANGE) ? invalidate(view, mw)
								  : MW_REFUSED;
}

enum mw_result mw_invalidate_remote(struct view *view, const struct key_user *user, uint32_t key)
{
	struct key_entry *mw = key_find(view, user->hca, key);

	if (!may_invalidate(mw, user, key, INDIRECT_PEER_MAY_INVALIDATE))
		return MW_REFUSED;
	if (mw->kind == KEY_INDIRECT)
		return invalidate(view, mw);
	atomic_compare_exchange_strong(&mw->valid_key, &key, 0);
	return MW_DONE;
}
