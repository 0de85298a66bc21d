/* A number finds its object while it is in use, and nothing otherwise. */
#include "base/pool.h"

#include "seeded.h"

#define FIRST 100
#define COUNT 700
#define STEPS 20000
#define NUMBERS (2 * FIRST + COUNT) /* also those on either side of the range */

static void agrees_with_a_table(void **state UNUSED)
{
	static char objects[STEPS];
	void *expected[NUMBERS] = { NULL };
	uint32_t used = 0;
	struct pool pool;

	pool_init(&pool, FIRST, COUNT);
	for (uint32_t step = 0; step < STEPS; step++) {
		uint32_t number = random_below(NUMBERS);

		assert_ptr_equal(pool_find(&pool, number), expected[number]);
		if (expected[number] && random_below(2)) {
			pool_remove(&pool, number);
			expected[number] = NULL;
			used--;
		} else if (pool_add(&pool, &objects[step], &number)) {
			assert_in_range(number, FIRST, FIRST + COUNT - 1);
			assert_null(expected[number]);
			expected[number] = &objects[step];
			used++;
		} else {
			assert_int_equal(used, COUNT);
		}
		assert_int_equal(pool.numbers.used, used);
	}
	assert_null(pool_find(&pool, UINT32_MAX));
	pool_destroy(&pool);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(agrees_with_a_table),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
