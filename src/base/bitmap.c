#include "base/bitmap.h"

#include "base/array.h"

#include <assert.h>
#include <stdlib.h>

#define MIN_ROTATION 256U

void bitmap_init(struct bitmap *bitmap, uint32_t first, uint32_t count)
{
	*bitmap = (struct bitmap){ .first = first, .count = count };
}

void bitmap_destroy(struct bitmap *bitmap)
{
	free(bitmap->words);
	bitmap->words = NULL;
}

static bool cover(struct bitmap *bitmap, uint32_t bits)
{
	uint64_t *words =
		array_cover(bitmap->words, &bitmap->word_count, (bits + 63) / 64, sizeof(*words));

	if (words)
		bitmap->words = words;
	return words;
}

/* The first clear bit from `bit` on, or a value of at least `end`. */
static uint32_t find_clear(const struct bitmap *bitmap, uint32_t bit, uint32_t end)
{
	while (bit < end) {
		const uint64_t clear = ~bitmap->words[bit / 64] >> (bit % 64);

		if (clear)
			return bit + (uint32_t)__builtin_ctzll(clear);
		bit = (bit | 63) + 1;
	}
	return end;
}

bool bitmap_alloc(struct bitmap *bitmap, uint32_t *number)
{
	const uint32_t end = MIN(bitmap->count, MAX(MIN_ROTATION, 2 * bitmap->used));

	if (bitmap->used == bitmap->count || !cover(bitmap, end))
		return false;

	uint32_t bit = find_clear(bitmap, bitmap->next, end);

	if (bit >= end)
		bit = find_clear(bitmap, 0, end);
	bitmap->words[bit / 64] |= UINT64_C(1) << (bit % 64);
	bitmap->used++;
	bitmap->next = bit + 1;
	*number = bitmap->first + bit;
	return true;
}

void bitmap_free(struct bitmap *bitmap, uint32_t number)
{
	const uint32_t bit = number - bitmap->first;
	const uint64_t mask = UINT64_C(1) << (bit % 64);

	assert(bitmap->words[bit / 64] & mask);
	bitmap->words[bit / 64] &= ~mask;
	bitmap->used--;
}
