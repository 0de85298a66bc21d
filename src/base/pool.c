#include "base/pool.h"

#include <stdlib.h>
#include <string.h>

void pool_init(struct pool *pool, uint32_t first, uint32_t count)
{
	*pool = (struct pool){ 0 };
	bitmap_init(&pool->numbers, first, count);
}

void pool_destroy(struct pool *pool)
{
	bitmap_destroy(&pool->numbers);
	free(pool->objects);
}

bool pool_add(struct pool *pool, void *object, uint32_t *number)
{
	if (!bitmap_alloc(&pool->numbers, number))
		return false;

	const uint32_t slot = *number - pool->numbers.first;

	if (slot >= pool->capacity) {
		const uint32_t capacity = UINT32_C(1) << log2_ceil(slot + UINT64_C(16));
		void **objects = reallocarray(pool->objects, capacity, sizeof(*objects));

		if (!objects) {
			bitmap_free(&pool->numbers, *number);
			return false;
		}
		memset(objects + pool->capacity, 0, (capacity - pool->capacity) * sizeof(*objects));
		pool->objects = objects;
		pool->capacity = capacity;
	}
	pool->objects[slot] = object;
	return true;
}

void pool_remove(struct pool *pool, uint32_t number)
{
	pool->objects[number - pool->numbers.first] = NULL;
	bitmap_free(&pool->numbers, number);
}
