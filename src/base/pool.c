#include "base/pool.h"

#include "base/array.h"

#include <stdlib.h>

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
	void **objects = array_cover(pool->objects, &pool->capacity, slot + 1, sizeof(*objects));

	if (!objects) {
		bitmap_free(&pool->numbers, *number);
		return false;
	}
	pool->objects = objects;
	pool->objects[slot] = object;
	return true;
}

void pool_remove(struct pool *pool, uint32_t number)
{
	pool->objects[number - pool->numbers.first] = NULL;
	bitmap_free(&pool->numbers, number);
}
