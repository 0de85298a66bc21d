/* Rings and contexts are zeroed, never overlap, and never cross a mapping's end. */
#include "core/heap.h"

#include "seeded.h"

#include <unistd.h>

#define LIVE_MAX 64
#define PAGE_BYTES 65536 /* a multiple of any machine's */

struct ring {
	uint8_t *start;
	uint64_t offset;
	uint32_t bytes;
};

static struct arena arena;
static struct heap heap;

static int set_up(UNUSED void **state)
{
	assert_int_equal(arena_open(&arena, heap_create_file()), 0);
	heap_init(&heap, &arena, 1);
	return 0;
}

static int tear_down(UNUSED void **state)
{
	const int fd = arena.fd;

	heap_destroy(&heap);
	arena_close(&arena);
	return close(fd);
}

static struct ring take_ring(uint32_t bytes, const struct ring *live, uint32_t count)
{
	struct ring ring = { .bytes = bytes };

	ring.start = heap_alloc_ring(&heap, bytes, &ring.offset);
	assert_non_null(ring.start);
	assert_in_range(ring.offset, ARENA_CONTEXT_BYTES, ARENA_BYTES - bytes);
	assert_int_equal(ring.offset / ARENA_MAPPING_BYTES,
			 (ring.offset + bytes - 1) / ARENA_MAPPING_BYTES);
	assert_int_equal(ring.start[0] | ring.start[bytes - 1], 0);
	ring.start[0] = ring.start[bytes - 1] = 1;
	for (uint32_t i = 0; i < count; i++)
		assert_true(live[i].offset + live[i].bytes <= ring.offset ||
			    ring.offset + bytes <= live[i].offset);
	return ring;
}

static void rings_are_zeroed_apart_and_used_again(UNUSED void **state)
{
	static const uint32_t sizes[] = { PAGE_BYTES, 3 * PAGE_BYTES, 257 * PAGE_BYTES,
					  ARENA_MAPPING_BYTES / 2 + PAGE_BYTES,
					  ARENA_MAPPING_BYTES };
	struct ring live[LIVE_MAX];
	uint32_t count = 0;

	for (uint32_t step = 0; step < 4000; step++) {
		if (random_below(LIVE_MAX) >= count) {
			live[count] =
				take_ring(sizes[random_below(ARRAY_SIZE(sizes))], live, count);
			count++;
			continue;
		}

		struct ring *victim = &live[random_below(count)];

		assert_int_equal(victim->start[0] + victim->start[victim->bytes - 1], 2);
		heap_free_ring(&heap, victim->bytes, victim->offset);
		*victim = live[--count];
	}
	assert_true(ARENA_BYTES - heap.rings_start <= 3 * LIVE_MAX * ARENA_MAPPING_BYTES);
}

static void contexts_follow_each_other_until_the_room_ends(UNUSED void **state)
{
	uint64_t end = 1;

	for (;;) {
		const uint32_t bytes = 1 + random_below(ARENA_GROWTH >> random_below(20));
		const uint64_t start = heap_alloc(&heap, bytes);

		if (!start)
			break;
		assert_true(start >= end && start % CACHE_LINE == 0);
		end = start + bytes;
		assert_int_equal(start / ARENA_GROWTH, (end - 1) / ARENA_GROWTH);
	}
	assert_in_range(end, ARENA_CONTEXT_BYTES - ARENA_GROWTH, ARENA_CONTEXT_BYTES);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(rings_are_zeroed_apart_and_used_again),
		cmocka_unit_test(contexts_follow_each_other_until_the_room_ends),
	};

	return cmocka_run_group_tests(tests, set_up, tear_down);
}
