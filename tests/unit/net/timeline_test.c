#include "net/timeline.h"
#include "seeded.h"

#define EVENTS 3000
#define ROUNDS 40000

static struct timers timers;
static struct timeline *timeline;

static struct probe {
	struct event event;
	uint64_t order; /* in which it was armed */
} probes[EVENTS];
static uint64_t armed, cancelled, fired, last_order, last_ps;

/* Many are due together, in the present bucket, or beyond the wheel. */
static void arm_at_random(struct probe *probe)
{
	static const uint32_t spans[] = { 1, 3, 3000, 100000, 20000000, 90000000 };
	const uint64_t due_ps = timeline_now_ps(timeline) + random_below(spans[random_below(6)]);

	cancelled += event_armed(&probe->event);
	probe->order = ++armed;
	timeline_arm(timeline, &probe->event, random_below(2) ? due_ps : align_up(due_ps, 1 << 22));
}

static void check_order(struct event *event)
{
	struct probe *probe = container_of(event, struct probe, event);

	assert_int_equal(timeline_now_ps(timeline), event->due_ps);
	assert_true(event->due_ps > last_ps ||
		    (event->due_ps == last_ps && probe->order > last_order));
	last_ps = event->due_ps;
	last_order = probe->order;
	if (++fired > ROUNDS)
		return;
	arm_at_random(probe);
	if (!random_below(4))
		arm_at_random(&probes[random_below(EVENTS)]);
}

static void events_fire_once_by_time_and_then_in_the_order_armed(UNUSED void **state)
{
	timeline = timeline_create(&timers, true);
	for (struct probe *probe = probes; probe < probes + EVENTS; probe++) {
		event_init(&probe->event, check_order);
		arm_at_random(probe);
	}
	while (timeline_next_ps(timeline) != TIME_NEVER)
		timeline_run_until(timeline, timeline_next_ps(timeline) + random_below(5000));
	assert_int_equal(fired + cancelled, armed);
}

static uint64_t timer_ps, event_ns;

static void note_timer(UNUSED struct timer *timer)
{
	timer_ps = timeline_now_ps(timeline);
}

static void note_event(UNUSED struct timeline *own, UNUSED void *subject, UNUSED uint32_t value)
{
	event_ns = timers.now_ns;
	fired++;
}

static void a_timed_fabric_has_one_clock(UNUSED void **state)
{
	struct timer timer;

	timers.now_ns = NS_PER_S;
	timeline = timeline_create(&timers, true);
	timer_init(&timer, note_timer);
	timer_arm_after(&timers, &timer, 7);
	timeline_post(timeline, 9500, note_event, &timer, 0);
	assert_int_equal(timeline_next_ps(timeline), 7000);
	timeline_run_until(timeline, PS_PER_US);
	assert_int_equal(timer_ps, 7000);
	assert_int_equal(event_ns, NS_PER_S + 9);
	assert_int_equal(timers.now_ns, NS_PER_S + NS_PER_US);
}

static void an_untimed_network_waits_only_for_distant_events(UNUSED void **state)
{
	timeline = timeline_create(&timers, false);
	timeline_post(timeline, 10 * PS_PER_US, note_event, &timers, 0);
	timeline_post(timeline, 1010 * PS_PER_US, note_event, &timers, 0);
	timers_run(&timers, 0);
	assert_int_equal(fired, 1);
	assert_int_equal(timers_next_ns(&timers), NS_PER_MS);
	timers_run(&timers, NS_PER_MS);
	assert_int_equal(fired, 2);

	timers_run(&timers, 3 * NS_PER_MS);
	timeline_catch_up(timeline);
	assert_int_equal(timeline_now_ps(timeline), 3010 * PS_PER_US);
}

static int tear_down(UNUSED void **state)
{
	timeline_destroy(timeline);
	timers = (struct timers){ 0 };
	fired = 0;
	return 0;
}

#define TEST(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(events_fire_once_by_time_and_then_in_the_order_armed),
		TEST(a_timed_fabric_has_one_clock),
		TEST(an_untimed_network_waits_only_for_distant_events),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
