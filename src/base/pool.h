/* base/pool.h: objects, each under a number from a bitmap. */
#pragma once

#include "base/bitmap.h"

/* `numbers.used` of `numbers.count` are in use. */
struct pool {
	struct bitmap numbers;
	void **objects; /* grown on demand */
	uint32_t capacity;
};

void pool_init(struct pool *pool, uint32_t first, uint32_t count);
void pool_destroy(struct pool *pool);

/* False when the pool is full or memory has run out. */
bool pool_add(struct pool *pool, void *object, uint32_t *number);
void pool_remove(struct pool *pool, uint32_t number);

/* NULL for any number that is not in use. */
static inline void *pool_find(const struct pool *pool, uint32_t number)
{
	const uint32_t slot = number - pool->numbers.first;

	return slot < pool->capacity ? pool->objects[slot] : NULL;
}
