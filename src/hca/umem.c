#include "hca/umem.h"

bool umem_locate(struct view *view, const struct umem *umem, uint64_t address, uint32_t length,
		 struct umem_run *run)
{
	*run = (struct umem_run){ .address = address, .length = length };
	if (unlikely(umem->on_demand))
		return true;

	const struct table *table =
		&((struct hca *)arena_at(&view->arena, umem->hca))->translations;
	const uint64_t page_bytes = UINT64_C(1) << umem->page_order;
	const uint32_t leaf_mask = (1U << table->leaf_order) - 1;
	uint32_t index =
		umem->translation + (uint32_t)((address - umem->first_page) >> umem->page_order);
	const uint64_t *page = table_find(&view->arena, table, index);
	uint64_t together = page_bytes - (address & (page_bytes - 1));

	if (unlikely(!page))
		return false;
	if (*page & TRANSLATION_SHARED)
		run->shared = *page - TRANSLATION_SHARED + (address & (page_bytes - 1));
	for (uint64_t next = *page + page_bytes; together < length; next += page_bytes) {
		index++;
		page = index & leaf_mask ? page + 1 : table_find(&view->arena, table, index);
		if (!page || *page != next)
			break;
		together += page_bytes;
	}
	run->length = (uint32_t)MIN(together, length);
	return true;
}
