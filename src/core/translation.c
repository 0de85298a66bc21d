#include "core/translation.h"

#include "core/registry.h"

static struct translation *entry_at(struct device *device, uint32_t index)
{
	return heap_fill_table(&device->registry->heap, &device->hca->translations, index);
}

/* A umem has room for a power of two of them. */
static bool allocate(struct device *device, uint32_t count, uint32_t *first)
{
	const uint8_t order = log2_ceil(count);

	if (!buddy_alloc(&device->translations, order, first))
		return false;
	for (uint32_t i = 0; i < UINT32_C(1) << order; i++) {
		if (!entry_at(device, *first + i)) {
			buddy_free(&device->translations, order, *first);
			return false;
		}
	}
	return true;
}

void translations_free(struct device *device, const struct umem *umem)
{
	if (umem->count)
		buddy_free(&device->translations, log2_ceil(umem->count), umem->first);
}

bool translations_create(struct device *device, struct umem *umem, uint64_t start, uint64_t end,
			 const struct shared_runs *shared)
{
	struct translation made[2 * SHARED_RUNS_MAX + 1];
	uint32_t count = 0;

	for (const struct shared_run *run = shared->runs; run < shared->runs + shared->count;
	     run++) {
		if (start < run->address)
			made[count++] = (struct translation){ start, run->address, start, 0 };
		start = run->address + run->length;
		made[count++] =
			(struct translation){ run->address, start, run->address, run->offset };
	}
	if (start < end)
		made[count++] = (struct translation){ start, end, start, 0 };
	if (!allocate(device, count, &umem->first))
		return false;
	for (uint32_t i = 0; i < count; i++)
		*entry_at(device, umem->first + i) = made[i];
	umem->table = arena_ref(&device->registry->view.arena, &device->hca->translations);
	umem->count = count;
	umem->state = shared->count ? UMEM_TRANSLATED : UMEM_IN_PLACE;
	return true;
}

static bool make_room_for_one(struct device *device, struct umem *umem)
{
	uint32_t first;

	if (log2_ceil(umem->count + 1) == log2_ceil(umem->count))
		return true;
	if (!allocate(device, umem->count + 1, &first))
		return false;
	for (uint32_t i = 0; i < umem->count; i++)
		*entry_at(device, first + i) = *entry_at(device, umem->first + i);
	translations_free(device, umem);
	umem->first = first;
	return true;
}

bool translations_cut(struct device *device, struct umem *umem, uint64_t address)
{
	uint32_t index;
	const struct translation *whole =
		umem_search(&device->registry->view, umem, address, &index);

	if (!whole || whole->start == address)
		return true;
	if (!make_room_for_one(device, umem))
		return false;
	for (uint32_t i = umem->count++; i > index; i--)
		*entry_at(device, umem->first + i) = *entry_at(device, umem->first + i - 1);

	struct translation *upper = entry_at(device, umem->first + index + 1);

	entry_at(device, umem->first + index)->end = address;
	upper->address += address - upper->start;
	upper->shared += upper->shared ? address - upper->start : 0;
	upper->start = address;
	return true;
}

void translations_move(struct device *device, const struct umem *umem, const struct page_move *move)
{
	uint32_t index;

	if (!umem_search(&device->registry->view, umem, move->start, &index))
		return;
	for (; index < umem->count; index++) {
		struct translation *moved = entry_at(device, umem->first + index);

		if (moved->start < move->start || moved->end > move->end)
			return;
		moved->address = move->address + (moved->start - move->start);
		if (move->flags & PAGES_UNSHARED)
			moved->shared = 0;
	}
}
