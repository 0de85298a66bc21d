/* Every change of a watched word rings once, and nothing else rings. */
#include "preload/verbs/poller.h"

#include "seeded.h"

#include <stdalign.h>

#define COUNT 300

static alignas(4096) uint32_t words[1024];
static uint32_t rings[COUNT];

static void count_ring(const struct doorbell *doorbell)
{
	rings[doorbell->handle]++;
}

static void ring_exactly_the_changed_words(void **state UNUSED)
{
	const struct file file = { 0 };
	struct doorbells set = { 0 };
	bool watched[COUNT] = { false };
	uint32_t wanted[COUNT] = { 0 };

	for (uint32_t step = 0; step < 20000; step++) {
		const uint32_t toggled = (uint32_t)random_below(COUNT);
		const uint32_t stored = (uint32_t)random_below(COUNT);
		const struct doorbell doorbell = { &file, toggled, count_ring, NULL };

		if (watched[toggled])
			doorbells_remove(&set, &file, &toggled);
		else
			assert_int_equal(doorbells_add(&set, &words[toggled], &doorbell), 0);
		watched[toggled] = !watched[toggled];
		words[stored]++;
		wanted[stored] += watched[stored];
		assert_int_equal(doorbells_ring_changed(&set), watched[stored]);
	}
	assert_memory_equal(rings, wanted, sizeof(wanted));
	doorbells_remove(&set, &file, NULL);
	assert_int_equal(set.count, 0);
	free(set.blocks);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(ring_exactly_the_changed_words) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
