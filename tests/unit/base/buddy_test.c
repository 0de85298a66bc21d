/* Extents are aligned and disjoint, and one is refused only when none is free. */
#include "base/pool.h"

#include "seeded.h"

#include <string.h>

#define ORDER 10
#define UNITS (1U << ORDER)

static uint8_t taken[UNITS];

static bool is_free(uint32_t start, uint8_t order)
{
	return !memchr(taken + start, 1, 1U << order);
}

static void try_to_allocate(struct buddy *buddy, uint8_t order, uint8_t *order_at)
{
	uint32_t start;

	if (!buddy_alloc(buddy, order, &start)) {
		for (start = 0; start < UNITS; start += 1U << order)
			assert_false(is_free(start, order));
		return;
	}
	assert_true(start < UNITS && start % (1U << order) == 0 && is_free(start, order));
	memset(taken + start, 1, 1U << order);
	order_at[start] = order;
}

static void free_if_allocated(struct buddy *buddy, uint32_t start, uint8_t *order_at)
{
	if (order_at[start] > ORDER)
		return;
	buddy_free(buddy, order_at[start], start);
	memset(taken + start, 0, 1U << order_at[start]);
	order_at[start] = UINT8_MAX;
}

static void agrees_with_a_table(void **state UNUSED)
{
	uint8_t order_at[UNITS];
	struct buddy buddy;

	memset(order_at, UINT8_MAX, sizeof(order_at));
	buddy_init(&buddy, ORDER);
	for (uint32_t round = 0; round < 40; round++) {
		for (uint32_t step = 0; step < 1000; step++) {
			try_to_allocate(&buddy, (uint8_t)random_below(1 + round % (ORDER + 1)),
					order_at);
			for (uint32_t i = 0; i < round % 8; i++)
				free_if_allocated(&buddy, random_below(UNITS), order_at);
		}
		for (uint32_t start = 0; start < UNITS; start++)
			free_if_allocated(&buddy, start, order_at);
		assert_int_equal(buddy.used, 0);
	}
	buddy_destroy(&buddy);
}

static void the_largest_range_merges_again(void **state UNUSED)
{
	struct buddy buddy;
	uint32_t unit;
	uint32_t whole;

	buddy_init(&buddy, BUDDY_MAX_ORDER);
	assert_false(buddy_alloc(&buddy, BUDDY_MAX_ORDER + 1, &whole));
	assert_true(buddy_alloc(&buddy, 0, &unit));
	assert_false(buddy_alloc(&buddy, BUDDY_MAX_ORDER, &whole));
	buddy_free(&buddy, 0, unit);
	assert_true(buddy_alloc(&buddy, BUDDY_MAX_ORDER, &whole));
	assert_false(buddy_alloc(&buddy, 0, &unit));
	buddy_destroy(&buddy);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(agrees_with_a_table),
		cmocka_unit_test(the_largest_range_merges_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
