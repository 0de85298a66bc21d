/* base/buddy.h: hands out aligned power-of-two extents of a range, and merges them again. */
#pragma once

#include "base/util.h"

#define BUDDY_MAX_ORDER 30

struct buddy {
	uint8_t order; /* the range has 2^order units */
	uint32_t used; /* units */
	struct buddy_level {
		uint64_t *free_bits; /* one for each extent of this order; grown on demand */
		uint32_t word_count;
		uint32_t free_count;
		uint32_t first_word; /* no word before this one has a free bit */
	} levels[BUDDY_MAX_ORDER + 1];
};

void buddy_init(struct buddy *buddy, uint8_t order);
void buddy_destroy(struct buddy *buddy);

/* Finds 2^order units. False when no such extent is free. */
bool buddy_alloc(struct buddy *buddy, uint8_t order, uint32_t *start);
void buddy_free(struct buddy *buddy, uint8_t order, uint32_t start);
