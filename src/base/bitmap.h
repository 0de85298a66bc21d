/* base/bitmap.h: hands out numbers from a range. */
#pragma once

#include "base/util.h"

struct bitmap {
	uint64_t *words; /* grown on demand */
	uint32_t word_count;
	uint32_t first, count; /* the range */
	uint32_t used;
	uint32_t next; /* where the search starts, counted from `first` */
};

void bitmap_init(struct bitmap *bitmap, uint32_t first, uint32_t count);
void bitmap_destroy(struct bitmap *bitmap);

/* Numbers rotate, so that a stale one stays unused for a while, but within twice the number in
 * use, so that tables indexed by them stay small. False when none is left. */
bool bitmap_alloc(struct bitmap *bitmap, uint32_t *number);
void bitmap_free(struct bitmap *bitmap, uint32_t number);
