/* Ethernet switches pause, drop and mark, in an untimed fabric whose loop the test moves. */
#include "bare_fabric.h"
#include "net/eth/buffers.h"
#include "seeded.h"

static void start(const char *shape, const struct network_options *network)
{
	static struct fabric_options options;

	options = (struct fabric_options){ .link_layer = &eth_link_layer, .network = *network };
	(void)snprintf(options.topology, sizeof(options.topology), "%s", shape);
	bare_fabric_start(&options);
}

static struct subnet_port *host(uint32_t index)
{
	struct subnet_node *node = fabric->subnet->nodes;

	while (node->kind == NODE_SWITCH || index--)
		node++;
	return &node->ports[1];
}

static void send_to(uint32_t from, uint32_t to, uint8_t traffic_class, uint32_t count)
{
	const struct network_header network = { .dlid = host(to)->lid,
						.traffic_class = traffic_class };

	send_datagrams(host(from), network, 1024, count);
}

static void run_for_ms(uint64_t ms)
{
	const uint64_t end_ns = loop.timers.now_ns + ms * NS_PER_MS;

	while (timers_next_ns(&loop.timers) <= end_ns)
		timers_run(&loop.timers, timers_next_ns(&loop.timers));
}

static struct port_counters totals(void)
{
	struct port_counters sum = { 0 };

	for (uint32_t i = 0; i < fabric->subnet->topology.port_count; i++) {
		struct subnet_port *port = &fabric->subnet->ports[i];

		sum.values[COUNTER_XMIT_DISCARDS] += counter(port, COUNTER_XMIT_DISCARDS);
		for (uint32_t which = 0; which < BUFFER_COUNTERS; which++)
			sum.buffer[which] += subnet_port_counters(port)->buffer[which];
	}
	return sum;
}

static void incast(uint8_t traffic_class)
{
	for (uint32_t from = 1; from <= 4; from++)
		send_to(from, 0, traffic_class, 2000);
	run_for_ms(1000);
}

static void a_pause_takes_the_cable_s_time_and_loses_nothing(UNUSED void **state)
{
	const uint64_t round_trip_bytes = 250000, reserve = ingress_reserve_bytes(100000, 10300000);

	start("leaf-spine:1,1,5", &(struct network_options){ .link_mbps = 100000,
							     .has_link_delay = true,
							     .link_delay_ps = 10000000,
							     .buffers.buffer_bytes = 1 });
	incast(0);
	assert_int_equal(counter(host(0), COUNTER_RCV_PACKETS), 8000);
	assert_true(totals().buffer[BUFFER_PAUSES_SENT] > 0);
	assert_int_equal(totals().buffer[BUFFER_PAUSES_SENT],
			 totals().buffer[BUFFER_PAUSES_RECEIVED]);
	assert_in_range(egress_statistics(host(0)->peer).peak_queue_bytes / 4,
			reserve + round_trip_bytes / 2, reserve + round_trip_bytes);
}

static void too_little_headroom_drops(UNUSED void **state)
{
	start("leaf-spine:1,1,5", &(struct network_options){ .has_link_delay = true,
							     .link_delay_ps = 1000000,
							     .buffers.headroom_bytes = 4096 });
	incast(0);
	assert_true(counter(host(0)->peer, COUNTER_XMIT_DISCARDS) > 0);
}

static void a_lossy_queue_takes_half_of_the_buffer_and_drops_the_rest(UNUSED void **state)
{
	start("leaf-spine:1,1,5",
	      &(struct network_options){
		      .buffers = { .buffer_bytes = 1000000, .pfc_priorities = 1 << 3 } });
	incast(0);

	const uint64_t drops = counter(host(0)->peer, COUNTER_XMIT_DISCARDS);

	assert_int_equal(counter(host(0), COUNTER_RCV_PACKETS) + drops, 8000);
	assert_int_equal(totals().buffer[BUFFER_PAUSES_SENT], 0);
	assert_in_range(egress_statistics(host(0)->peer).peak_queue_bytes, 480000, 500000);
	incast(3 << 5);
	assert_int_equal(counter(host(0)->peer, COUNTER_XMIT_DISCARDS), drops);
}

static void only_packets_that_allow_it_are_marked(UNUSED void **state)
{
	start("leaf-spine:1,1,5", &(struct network_options){ .congestion = CONGESTION_DCQCN });
	incast(0);
	assert_int_equal(totals().buffer[BUFFER_ECN_MARKS], 0);
	incast(ECN_ECT0);
	assert_in_range(totals().buffer[BUFFER_ECN_MARKS], 6000, 7999);
}

static void marks_rise_evenly_between_the_thresholds(UNUSED void **state)
{
	const struct ecn_profile profile = ecn_profile_of(
		&(struct network_options){ .buffers = { .ecn_min_bytes = 1000,
							.ecn_max_bytes = 3000,
							.ecn_max_probability = 0.5 } },
		100000);
	static const uint32_t marks_at[][2] = {
		{ 1000, 0 }, { 2000, 16384 }, { 3000, 32768 }, { 3001, 65536 }
	};

	for (size_t i = 0; i < ARRAY_SIZE(marks_at); i++) {
		uint32_t marks = 0;

		for (uint32_t chance = 0; chance <= UINT16_MAX; chance++)
			marks += ecn_marks(&profile, marks_at[i][0], (uint16_t)chance);
		assert_int_equal(marks, marks_at[i][1]);
	}
}

static void deadlock_a_ring(enum toggle watchdog)
{
	start("ring:5", &(struct network_options){ .buffers.watchdog = watchdog });
	for (uint32_t i = 0; i < 5; i++)
		send_to(i, (i + 2) % 5, 0, 2000);
	run_for_ms(150);
	assert_true(fabric->subnet->switching->has_deadlock);
	assert_int_equal(totals().values[COUNTER_XMIT_DISCARDS], 0);
	run_for_ms(5000);
}

static void the_watchdog_ends_a_deadlock_in_counted_drops(UNUSED void **state)
{
	uint64_t arrived = 0;

	deadlock_a_ring(TOGGLE_DEFAULT);
	for (uint32_t i = 0; i < 5; i++)
		arrived += counter(host(i), COUNTER_RCV_PACKETS);
	assert_true(totals().buffer[BUFFER_PFC_STORMS] > 0);
	assert_int_equal(arrived + totals().values[COUNTER_XMIT_DISCARDS], 10000);

	const uint64_t before = counter(host(2), COUNTER_RCV_PACKETS);

	send_to(0, 2, 0, 10);
	run_for_ms(100);
	assert_int_equal(counter(host(2), COUNTER_RCV_PACKETS), before + 10);
}

static void without_the_watchdog_a_deadlock_lasts(UNUSED void **state)
{
	deadlock_a_ring(TOGGLE_OFF);
	assert_true(fabric->subnet->switching->has_deadlock);
	assert_int_equal(totals().values[COUNTER_XMIT_DISCARDS], 0);
}

#define TEST(name) cmocka_unit_test_teardown(name, bare_fabric_stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_pause_takes_the_cable_s_time_and_loses_nothing),
		TEST(too_little_headroom_drops),
		TEST(a_lossy_queue_takes_half_of_the_buffer_and_drops_the_rest),
		TEST(only_packets_that_allow_it_are_marked),
		cmocka_unit_test(marks_rise_evenly_between_the_thresholds),
		TEST(the_watchdog_ends_a_deadlock_in_counted_drops),
		TEST(without_the_watchdog_a_deadlock_lasts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
