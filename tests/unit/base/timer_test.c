/* Timers expire once, on time and in order, whatever their callbacks do. */
#include "base/loop.h"

#include "seeded.h"

#define COUNT 100

static struct timers timers;
static uint64_t turns;
static struct entry {
	struct timer timer;
	uint64_t due_ns;
	uint64_t turn; /* 0 while not armed */
} entries[COUNT];
static uint64_t turns_before_run;

static const struct entry *earliest(void)
{
	const struct entry *best = NULL;

	for (const struct entry *entry = entries; entry < entries + COUNT; entry++)
		if (entry->turn && (!best || entry->due_ns < best->due_ns ||
				    (entry->due_ns == best->due_ns && entry->turn < best->turn)))
			best = entry;
	return best;
}

static void arm_or_cancel_one(void)
{
	struct entry *entry = &entries[random_below(COUNT)];
	const uint64_t due_ns = timers.now_ns - 5 + random_below(60);

	assert_int_equal(timer_armed(&entry->timer), entry->turn != 0);
	if (random_below(4)) {
		timer_arm(&timers, &entry->timer, due_ns);
		entry->due_ns = MAX(due_ns, timers.now_ns);
		entry->turn = ++turns;
	} else {
		timer_cancel(&timers, &entry->timer);
		entry->turn = 0;
	}
}

static void expire(struct timer *timer)
{
	struct entry *entry = container_of(timer, struct entry, timer);

	assert_ptr_equal(entry, earliest());
	assert_true(entry->due_ns <= timers.now_ns && entry->turn <= turns_before_run);
	entry->turn = 0;
	arm_or_cancel_one();
}

static void agree_with_a_list(void **state UNUSED)
{
	timers.now_ns = 1000;
	for (size_t i = 0; i < COUNT; i++)
		timer_init(&entries[i].timer, expire);
	assert_int_equal(timers_next_ns(&timers), TIME_NEVER);
	for (uint32_t step = 0; step < 10000; step++) {
		for (uint32_t i = random_below(8); i > 0; i--)
			arm_or_cancel_one();
		turns_before_run = turns;
		timers_run(&timers, timers.now_ns + random_below(4));

		const struct entry *next = earliest();

		assert_int_equal(timers_next_ns(&timers), next ? next->due_ns : TIME_NEVER);
		assert_true(!next || next->due_ns > timers.now_ns || next->turn > turns_before_run);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(agree_with_a_list),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
