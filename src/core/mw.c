#include "core/mw.h"

static bool bind_allowed(const struct key_entry *window, const struct key_user *user,
			 const struct mw_bind *bind)
{
	if (window->pd != user->pd)
		return false;
	/* o10-37.2.30 and o10-37.2.31: type 2 is invalidated first, and is never empty. */
	if (window->kind == KEY_MW_2)
		return !atomic_load(&window->valid_key) && bind->length;
	return window->kind == KEY_MW_1 && !(bind->access & IBV_ACCESS_ZERO_BASED);
}

enum mw_result mw_bind(struct executor *executor, const struct key_user *user,
		       const struct mw_bind *bind)
{
	struct key_entry *window = key_find(executor->view, user->hca, bind->mw_key);
	struct key_user binder = *user;
	struct key_entry *region = NULL;

	binder.access = mw_bind_needs(bind);
	if (!window || !bind_allowed(window, user, bind) ||
	    (bind->length && key_check(executor, &binder, bind->region_key, bind->iova,
				       bind->length, &region) != KEY_OK))
		return MW_REFUSED;
	if (!key_retire(executor->view, window))
		return MW_BUSY;
	window->key = (window->key & ~KEY_TAG_MASK) | (bind->new_key & KEY_TAG_MASK);
	if (!region)
		return MW_DONE;

	region->ever_bound = true;
	window->region = arena_ref(&executor->view->arena, region);
	window->qpn = user->qpn;
	window->access = bind->access & ACCESS_REMOTE;
	window->range = region->range;
	window->range.address += bind->iova - region->range.iova;
	window->range.iova = bind->access & IBV_ACCESS_ZERO_BASED ? 0 : bind->iova;
	window->range.length = bind->length;
	atomic_store(&window->valid_key, window->key);
	return MW_DONE;
}

/* While a window is bound, only the queue pair that bound it may invalidate it. */
static bool may_invalidate(const struct key_entry *window, const struct key_user *user,
			   uint32_t key)
{
	return window->kind == KEY_MW_2 && window->pd == user->pd && window->key == key &&
	       (!atomic_load(&window->valid_key) || window->qpn == user->qpn);
}

enum mw_result mw_invalidate_local(struct view *view, const struct key_user *user, uint32_t key)
{
	struct key_entry *window = key_find(view, user->hca, key);

	if (!window || !may_invalidate(window, user, key))
		return MW_REFUSED;
	return key_retire(view, window) ? MW_DONE : MW_BUSY;
}

bool mw_invalidate_remote(struct view *view, const struct key_user *user, uint32_t key)
{
	struct key_entry *window = key_find(view, user->hca, key);

	if (!window || !may_invalidate(window, user, key))
		return false;
	atomic_compare_exchange_strong(&window->valid_key, &key, 0);
	return true;
}
