/* A poller looks often after work, and seldom after silence. */
#include "base/clock.h"

#include "seeded.h"

static void sleeps_longer_as_the_silence_lasts(void **state UNUSED)
{
	struct backoff backoff = { 0 };
	uint64_t now_ns = NS_PER_S, last_ns = backoff_delay_ns(&backoff, true, now_ns);

	assert_int_equal(last_ns, BACKOFF_SHORTEST_NS);
	while (now_ns < 2 * NS_PER_S) {
		const uint64_t delay_ns = backoff_delay_ns(&backoff, false, now_ns += last_ns);

		assert_in_range(delay_ns, last_ns, BACKOFF_LONGEST_NS);
		last_ns = delay_ns;
	}
	assert_int_equal(last_ns, BACKOFF_LONGEST_NS);
	assert_int_equal(backoff_delay_ns(&backoff, true, now_ns), BACKOFF_SHORTEST_NS);
}

static void spins_only_just_after_work(void **state UNUSED)
{
	struct backoff backoff = { .may_spin = true };

	assert_int_equal(backoff_delay_ns(&backoff, true, NS_PER_S), 0);
	assert_true(backoff_delay_ns(&backoff, false, NS_PER_S + BACKOFF_SPIN_NS) > 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(sleeps_longer_as_the_silence_lasts),
					    cmocka_unit_test(spins_only_just_after_work) };

	return cmocka_run_group_tests(tests, NULL, NULL);
}
