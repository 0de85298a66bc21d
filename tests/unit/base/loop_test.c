/* The loop wakes for timers and descriptors, and never calls a watch that was removed. */
#include "base/loop.h"

#include "seeded.h"

#include <sys/eventfd.h>
#include <unistd.h>

#define COUNT (3 * LOOP_BATCH)

static struct loop loop;
static struct watch watches[COUNT];
static uint32_t remaining;

static void count_down(void)
{
	loop.stopping = !--remaining;
}

static void remove_watch(struct watch *watch)
{
	if (watch->fd < 0)
		return;
	loop_remove(&loop, watch);
	close(watch->fd);
	watch->fd = -1;
	count_down();
}

static void remove_self_and_another(struct watch *watch, uint32_t events)
{
	assert_true(watch->fd >= 0);
	assert_int_equal(events, EPOLLOUT);
	remove_watch(watch);
	remove_watch(&watches[random_below(COUNT)]);
}

static void callbacks_may_remove_any_watch(void **state UNUSED)
{
	assert_int_equal(loop_init(&loop), 0);
	for (remaining = 0; remaining < COUNT; remaining++) {
		struct watch *watch = &watches[remaining];

		*watch = (struct watch){ eventfd(0, 0), remove_self_and_another };
		assert_int_equal(loop_add(&loop, watch, EPOLLIN), 0);
		assert_int_equal(loop_change(&loop, watch, EPOLLOUT), 0);
	}
	loop_run(&loop);
	assert_int_equal(remaining, 0);
	loop_destroy(&loop);
}

static void expire(struct timer *timer)
{
	assert_true(clock_now_ns() >= timer->due_ns);
	if (random_below(2))
		timer_arm_after(&loop.timers, timer, random_below(3) * NS_PER_MS);
	else
		count_down();
}

static void timers_wake_it_and_never_early(void **state UNUSED)
{
	struct timer timers[COUNT];

	assert_int_equal(loop_init(&loop), 0);
	for (remaining = 0; remaining < COUNT; remaining++) {
		timer_init(&timers[remaining], expire);
		timer_arm_after(&loop.timers, &timers[remaining], random_below(20000) * NS_PER_US);
	}
	loop_run(&loop);
	assert_int_equal(timers_next_ns(&loop.timers), TIME_NEVER);
	loop_destroy(&loop);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(callbacks_may_remove_any_watch),
		cmocka_unit_test(timers_wake_it_and_never_early),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
