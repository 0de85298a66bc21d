/* Numbers are unique, stay in range and rotate. */
#include "base/pool.h"

#include "seeded.h"

#define FIRST 17
#define COUNT_MAX 1000
#define ROTATION 256U

static void churn(uint32_t count)
{
	bool taken[COUNT_MAX] = { false };
	uint32_t live[COUNT_MAX] = { 0 };
	uint32_t used = 0;
	struct bitmap bitmap;

	bitmap_init(&bitmap, FIRST, count);
	for (uint32_t step = 0; step < 20000; step++) {
		const bool filling = step / 5000 % 2 == 0;
		uint32_t number;

		if (used && random_below(4) < (filling ? 1U : 3U)) {
			uint32_t *victim = &live[random_below(used)];

			bitmap_free(&bitmap, *victim);
			taken[*victim - FIRST] = false;
			*victim = live[--used];
		} else if (bitmap_alloc(&bitmap, &number)) {
			assert_true(number - FIRST < count);
			assert_true(number - FIRST < MAX(ROTATION, 2 * used));
			assert_false(taken[number - FIRST]);
			taken[number - FIRST] = true;
			live[used++] = number;
		} else {
			assert_int_equal(used, count);
		}
		assert_int_equal(bitmap.used, used);
	}
	bitmap_destroy(&bitmap);
}

static void agrees_with_a_table(void **state UNUSED)
{
	static const uint32_t counts[] = { 0, 1, 63, 64, 65, 256, 257, COUNT_MAX };

	for (size_t i = 0; i < sizeof(counts) / sizeof(counts[0]); i++)
		churn(counts[i]);
}

static void a_freed_number_rests(void **state UNUSED)
{
	struct bitmap bitmap;
	uint32_t number;

	bitmap_init(&bitmap, FIRST, COUNT_MAX);
	for (uint32_t i = 0; i < 3 * ROTATION; i++) {
		assert_true(bitmap_alloc(&bitmap, &number));
		assert_int_equal(number, FIRST + i % ROTATION);
		bitmap_free(&bitmap, number);
	}
	bitmap_destroy(&bitmap);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(agrees_with_a_table),
		cmocka_unit_test(a_freed_number_rests),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
