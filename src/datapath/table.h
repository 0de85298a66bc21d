/* datapath/table.h: a two-level table of contexts in shared memory.
 * The service adds leaves on demand and never takes one away, so a stale number always leads to
 * an entry of the right type. */
#pragma once

#include "datapath/arena.h"

struct table {
	shm_ref directory; /* of _Atomic shm_ref, one for each leaf */
	uint32_t capacity;
	uint32_t entry_bytes;
	uint32_t leaf_order;
};

/* NULL for an index that is out of range, or in a leaf that was never needed. */
static inline void *table_find(struct arena *arena, const struct table *table, uint32_t index)
{
	if (unlikely(index >= table->capacity))
		return NULL;

	_Atomic shm_ref *directory = arena_at(arena, table->directory);
	const shm_ref leaf =
		atomic_load_explicit(&directory[index >> table->leaf_order], memory_order_acquire);

	if (unlikely(!leaf))
		return NULL;
	return arena_at(arena,
			leaf + (index & ((1U << table->leaf_order) - 1)) * table->entry_bytes);
}
