#include "base/buddy.h"

#include "base/array.h"

#include <assert.h>
#include <stdlib.h>

void buddy_init(struct buddy *buddy, uint8_t order)
{
	assert(order <= BUDDY_MAX_ORDER);
	*buddy = (struct buddy){ .order = order };
}

void buddy_destroy(struct buddy *buddy)
{
	for (unsigned int order = 0; order <= buddy->order; order++)
		free(buddy->levels[order].free_bits);
	buddy_init(buddy, buddy->order);
}

static bool level_cover(struct buddy_level *level, uint32_t extent)
{
	uint64_t *bits =
		array_cover(level->free_bits, &level->word_count, extent / 64 + 1, sizeof(*bits));

	if (bits)
		level->free_bits = bits;
	return bits;
}

static void level_put(struct buddy_level *level, uint32_t extent)
{
	level->free_bits[extent / 64] |= UINT64_C(1) << (extent % 64);
	level->free_count++;
	level->first_word = MIN(level->first_word, extent / 64);
}

static bool level_take(struct buddy_level *level, uint32_t extent)
{
	const uint64_t mask = UINT64_C(1) << (extent % 64);

	if (!(level->free_bits[extent / 64] & mask))
		return false;
	level->free_bits[extent / 64] &= ~mask;
	level->free_count--;
	return true;
}

static uint32_t level_first_free(struct buddy_level *level)
{
	while (!level->free_bits[level->first_word])
		level->first_word++;
	return level->first_word * 64 +
	       (uint32_t)__builtin_ctzll(level->free_bits[level->first_word]);
}

/* The whole range is not kept in a level: it is free exactly when nothing is used. */
bool buddy_alloc(struct buddy *buddy, uint8_t order, uint32_t *start)
{
	unsigned int from = order;

	while (from < buddy->order && !buddy->levels[from].free_count)
		from++;
	if (from > buddy->order || (from == buddy->order && buddy->used))
		return false;
	*start = from == buddy->order ? 0 : level_first_free(&buddy->levels[from]) << from;

	/* Growing the maps here means that freeing cannot fail. */
	for (unsigned int split = order; split < from; split++)
		if (!level_cover(&buddy->levels[split], *start >> split))
			return false;
	if (from < buddy->order)
		level_take(&buddy->levels[from], *start >> from);
	for (unsigned int split = order; split < from; split++)
		level_put(&buddy->levels[split], (*start >> split) + 1);
	buddy->used += 1U << order;
	return true;
}

void buddy_free(struct buddy *buddy, uint8_t order, uint32_t start)
{
	buddy->used -= 1U << order;
	for (; order < buddy->order; order++) {
		if (!level_take(&buddy->levels[order], (start >> order) ^ 1)) {
			level_put(&buddy->levels[order], start >> order);
			return;
		}
	}
}
