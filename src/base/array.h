/* base/array.h: grows an array whose new entries must be zero. */
#pragma once

#include "base/util.h"

#include <stdlib.h>

/* Returns the array with room for `needed` entries, which is not 0, and updates `capacity`.
 * NULL, with nothing changed, when memory runs out. */
static inline void *array_cover(void *array, uint32_t *capacity, uint32_t needed, size_t size)
{
	if (needed <= *capacity)
		return array;

	const uint32_t count = UINT32_C(1) << log2_ceil(needed);
	char *grown = reallocarray(array, count, size);

	if (grown) {
		memset(grown + *capacity * size, 0, (count - *capacity) * size);
		*capacity = count;
	}
	return grown;
}
