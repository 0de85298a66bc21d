/* Packets cross a ring of three switches that forward clockwise, in simulated time. */
#include "bare_fabric.h"
#include "net/subnet/tables.h"
#include "seeded.h"
#include "topology/topology.h"

#define HOSTS 3
#define LOOPING_LID 9
#define UD_SEND_ONLY 100

static struct subnet_port *host(uint32_t index)
{
	return &fabric->subnet->nodes[index % HOSTS].ports[1];
}

static struct subnet_node *switch_of(uint32_t index)
{
	return host(index)->peer->node;
}

static struct subnet_port *clockwise(uint32_t index)
{
	struct subnet_port *port = &switch_of(index)->ports[1];

	while (!port->peer || port->peer->node != switch_of(index + 1))
		port++;
	return port;
}

static uint64_t total(enum port_counter which)
{
	uint64_t sum = 0;

	for (uint32_t i = 0; i < fabric->subnet->topology.port_count; i++)
		sum += counter(&fabric->subnet->ports[i], which);
	return sum;
}

static void make_ring(const struct fabric_options *options)
{
	bare_fabric_start(options);
	for (uint32_t i = 0; i < fabric->subnet->topology.port_count; i++) {
		struct subnet_port *port = &fabric->subnet->ports[i];

		port->state = IBV_PORT_ACTIVE;
		port->operational_vls = 4;
		port->neighbor_mtu = IBV_MTU_4096;
	}
	for (uint32_t i = 0; i < HOSTS; i++) {
		uint8_t ports[LINEAR_BLOCK];

		host(i)->lid = i + 1;
		memset(ports, clockwise(i)->number, sizeof(ports));
		ports[i + 1] = host(i)->peer->number;
		switch_of(i)->tables->linear_top = LOOPING_LID;
		assert_int_equal(switch_write_linear(switch_of(i), 0, ports), 0);
	}
}

static int set_up(UNUSED void **state)
{
	make_ring(&(struct fabric_options){ .topology = "ring:3" });
	return 0;
}

static void send_to(uint32_t from, uint32_t lid, uint8_t sl, uint32_t count)
{
	const struct network_header network = {
		.framing = FRAMING_IB_LOCAL, .slid = from + 1, .dlid = lid, .sl = sl
	};

	/* With its headers, a packet has 16 units of weight. */
	send_datagrams(host(from), network, 992, count);
}

static void take_turns(uint32_t count)
{
	while (count--)
		timers_run(&loop.timers, loop.timers.now_ns);
}

static void run_until_idle(void)
{
	for (uint32_t i = 0; timers_next_ns(&loop.timers) != TIME_NEVER; i++) {
		assert_true(i < 100000);
		timers_run(&loop.timers, timers_next_ns(&loop.timers));
	}
}

static void a_packet_crosses_in_one_turn_and_counts_on_its_route(UNUSED void **state)
{
	send_to(0, 3, 0, 1);
	take_turns(1);
	assert_int_equal(counter(host(2), COUNTER_RCV_PACKETS), 1);
	assert_int_equal(counter(clockwise(1), COUNTER_XMIT_BYTES), 1024);
	assert_int_equal(total(COUNTER_XMIT_PACKETS), 4);
	assert_true(timers_next_ns(&loop.timers) == TIME_NEVER);
}

static void traffic_and_discards_count_under_the_lane_of_each_link(UNUSED void **state)
{
	struct subnet_port *remapped = clockwise(1);

	for (uint8_t in = 0; in <= switch_of(1)->port_count; in++)
		port_write_sl_to_vl(remapped, in, UINT64_C(0x5555555555555555));
	send_to(0, 3, 2, 3);
	run_until_idle();
	assert_int_equal(lane_share(clockwise(0), 2, LANE_XMIT_PACKETS, 3), 3);
	assert_int_equal(lane_share(remapped, 5, LANE_XMIT_PACKETS, 3), 3);
	assert_int_equal(lane_share(remapped->peer, 5, LANE_RCV_PACKETS, 3), 3);

	remapped->neighbor_mtu = IBV_MTU_512;
	subnet_port_changed(remapped);
	send_to(0, 3, 2, 1);
	run_until_idle();
	assert_int_equal(counter(remapped, COUNTER_XMIT_DISCARDS), 1);
	assert_int_equal(lane_share(remapped, 5, LANE_XMIT_DISCARDS, 1), 1);
}

/* How many packets host 0 gets through the shared link for each hundred of host 1. */
static uint64_t share_of_first(uint8_t first_sl, uint8_t second_sl)
{
	uint64_t sent[2];

	send_to(0, 3, first_sl, 8000);
	send_to(1, 3, second_sl, 8000);
	take_turns(40);
	for (uint32_t i = 0; i < 2; i++)
		sent[i] = counter(host(i), COUNTER_XMIT_PACKETS);
	take_turns(150);
	for (uint32_t i = 0; i < 2; i++)
		sent[i] = counter(host(i), COUNTER_XMIT_PACKETS) - sent[i];
	run_until_idle();
	assert_int_equal(counter(host(2), COUNTER_RCV_PACKETS), 16000);
	assert_true(counter(host(1), COUNTER_XMIT_WAIT) > 0);
	return 100 * sent[0] / sent[1];
}

static void arbitrate(const struct arbitration_entry *low, const struct arbitration_entry *high)
{
	for (uint8_t in = 0; in <= switch_of(1)->port_count; in++)
		port_write_sl_to_vl(clockwise(1), in, UINT64_C(0x0123456701234567));
	port_write_arbitration(clockwise(1), ARBITRATION_LOW, low);
	port_write_arbitration(clockwise(1), ARBITRATION_HIGH, high);
}

typedef struct arbitration_entry table[ARBITRATION_CAPACITY];

static void lanes_share_a_link_by_weight(UNUSED void **state)
{
	arbitrate((table){ { 0, 192 }, { 1, 64 } }, (table){ 0 });
	assert_in_range(share_of_first(0, 1), 290, 310);
}

static void the_high_limit_leaves_room_for_low_priority(UNUSED void **state)
{
	arbitrate((table){ { 1, 64 } }, (table){ { 0, 64 } });
	clockwise(1)->vl_high_limit = 1;
	assert_in_range(share_of_first(0, 1), 390, 510);
}

static void inputs_share_a_lane_evenly(UNUSED void **state)
{
	assert_in_range(share_of_first(0, 0), 90, 110);
}

static void a_loop_ends_in_a_counted_drop(UNUSED void **state)
{
	send_to(0, LOOPING_LID, 0, 1);
	run_until_idle();
	assert_int_equal(total(COUNTER_XMIT_DISCARDS), 1);
}

static void a_credit_deadlock_ends_in_counted_drops(UNUSED void **state)
{
	uint64_t arrived = 0;

	for (uint32_t i = 0; i < HOSTS; i++)
		send_to(i, host(i + 2)->lid, 0, 2000);
	run_until_idle();
	for (uint32_t i = 0; i < HOSTS; i++)
		arrived += counter(host(i), COUNTER_RCV_PACKETS);
	assert_true(total(COUNTER_XMIT_DISCARDS) > 0);
	assert_int_equal(arrived + total(COUNTER_XMIT_DISCARDS), 6000);
}

/* No arbitration entry serves lane 0 of one link, so ten packets stay in it. */
static void block_lane(uint8_t hoq_life, uint8_t stall_count, uint8_t switch_life)
{
	arbitrate((table){ { 1, 64 } }, (table){ 0 });
	clockwise(1)->hoq_life = hoq_life;
	clockwise(1)->vl_stall_count = stall_count;
	switch_of(1)->tables->life_time = switch_life;
	send_to(1, 3, 0, 10);
}

static uint64_t discards_after_ms(uint32_t ms)
{
	for (; ms; ms--)
		timers_run(&loop.timers, loop.timers.now_ns + NS_PER_MS);
	return counter(clockwise(1), COUNTER_XMIT_DISCARDS);
}

static void heads_expire_until_the_lane_stalls(UNUSED void **state)
{
	block_lane(15, 3, 20); /* 134 ms */
	assert_int_equal(discards_after_ms(100), 0);
	assert_int_equal(discards_after_ms(100), 1);
	assert_int_equal(discards_after_ms(130), 2);
	assert_int_equal(discards_after_ms(130), 10);
}

static void the_switch_lifetime_empties_a_lane(UNUSED void **state)
{
	block_lane(20, 7, 18); /* 1,074 ms */
	assert_int_equal(discards_after_ms(1000), 0);
	assert_int_equal(discards_after_ms(100), 10);
}

static void unlimited_lifetimes_keep_packets(UNUSED void **state)
{
	block_lane(20, 7, 20);
	assert_int_equal(discards_after_ms(20000), 0);
}

static void multicast_follows_the_tables(UNUSED void **state)
{
	for (uint32_t i = 0; i < HOSTS; i++) {
		const uint16_t masks[MULTICAST_BLOCK] = { (
			uint16_t)(1 << host(i)->peer->number | (i < 2) << clockwise(i)->number) };

		assert_int_equal(switch_write_multicast(switch_of(i), 0, 0, masks), 0);
	}
	send_to(0, LID_MULTICAST_FIRST, 0, 500);
	run_until_idle();
	for (uint32_t i = 0; i < HOSTS; i++)
		assert_int_equal(counter(host(i), COUNTER_MULTICAST_RCV_PACKETS), i ? 500 : 0);
}

static void send_empty(uint32_t slid, uint32_t source_qpn, uint32_t dest_qpn)
{
	const struct packet packet = {
		.network = { .framing = FRAMING_IB_LOCAL, .slid = slid, .dlid = 2 },
		.opcode = UD_SEND_ONLY,
		.pkey = PKEY_DEFAULT,
		.source_qpn = source_qpn,
		.dest_qpn = dest_qpn,
	};

	subnet_transmit_one(host(0), &packet);
	run_until_idle();
}

static uint64_t header_bytes(enum opa_header forced, uint32_t slid, uint32_t dest_qpn)
{
	const uint64_t before = counter(clockwise(0), COUNTER_XMIT_BYTES);

	fabric->subnet->opa.header = forced;
	send_empty(slid, 9, dest_qpn);
	return counter(clockwise(0), COUNTER_XMIT_BYTES) - before - BTH_BYTES - DETH_BYTES -
	       ICRC_BYTES;
}

static void omni_path_chooses_a_header_and_counts_it(UNUSED void **state)
{
	fabric->subnet->traits = opa_link_layer.subnet;
	assert_int_equal(header_bytes(OPA_HEADER_NONE, 0xbfff, 17), 9);
	assert_int_equal(header_bytes(OPA_HEADER_NONE, 0xc000, 17), 16);
	assert_int_equal(header_bytes(OPA_HEADER_8B, 1, 17), 8);
	assert_int_equal(header_bytes(OPA_HEADER_10B, 0xc000, 17), 10);
	assert_int_equal(header_bytes(OPA_HEADER_16B, 1, 17), 16);
	assert_int_equal(header_bytes(OPA_HEADER_8B, 1, 1), 9);
	assert_int_equal(header_bytes(OPA_HEADER_10B, 0xc000, 1), 16);
}

static void entropy_spreads_flows_over_a_port_group(UNUSED void **state)
{
	const uint64_t both_ways[PORT_SET_BLOCK] = { 0x6 };
	const uint8_t first_set[LINEAR_BLOCK] = { 0 };

	fabric->subnet->traits = opa_link_layer.subnet;
	fabric->subnet->opa.header = OPA_HEADER_16B;
	assert_int_equal(switch_write_port_sets(switch_of(0), 0, 0, both_ways), 0);
	assert_int_equal(switch_write_lid_sets(switch_of(0), 0, first_set), 0);
	for (uint32_t i = 0; i < 64; i++)
		send_empty(1, 9, 17);

	const uint64_t of_one_flow = counter(clockwise(0), COUNTER_XMIT_PACKETS);

	assert_true(of_one_flow == 0 || of_one_flow == 64);
	for (uint32_t i = 0; i < 64; i++)
		send_empty(1, 9 + i, 17);
	assert_in_range(counter(clockwise(0), COUNTER_XMIT_PACKETS) - of_one_flow, 16, 48);
}

/* At 100 Gb/s: a packet of send_to with its VCRC and delimiters, and a switch. */
#define PACKET_PS (UINT64_C(1028) * 80)
#define SWITCH_PS UINT64_C(100000)
#define CABLE_PS UINT64_C(2000000)

static void make_timed_ring(struct switch_options switches)
{
	make_ring(&(struct fabric_options){ .topology = "ring:3",
					    .network = { .is_timed = true,
							 .link_mbps = 100000,
							 .has_link_delay = true,
							 .link_delay_ps = CABLE_PS,
							 .switches = switches } });
}

/* The time at which the last frame has left the network. */
static uint64_t run_until_empty(void)
{
	while (fabric->subnet->switching->frames.parcel_count)
		timeline_run_until(fabric->timeline, timeline_next_ps(fabric->timeline));
	switching_update_counters(fabric->subnet->switching);
	return timeline_now_ps(fabric->timeline);
}

static void a_lone_flow_cuts_through_and_never_lacks_credit(UNUSED void **state)
{
	make_timed_ring((struct switch_options){ 0 });
	send_to(0, 3, 0, 2000);
	assert_int_equal(run_until_empty(), 2000 * PACKET_PS + 4 * CABLE_PS + 3 * SWITCH_PS);
	assert_int_equal(total(COUNTER_XMIT_WAIT), 0);
	assert_int_equal(egress_statistics(clockwise(1)).bytes, 2000 * 1024);
}

static void a_switch_that_stores_sends_each_packet_anew(UNUSED void **state)
{
	make_timed_ring(
		(struct switch_options){ .has_latency = true, .stores_and_forwards = TOGGLE_ON });
	send_to(0, 3, 0, 1);
	assert_int_equal(run_until_empty(), 4 * (PACKET_PS + CABLE_PS));
}

static void a_faster_link_waits_for_the_tail(UNUSED void **state)
{
	make_timed_ring((struct switch_options){ 0 });
	host(0)->lanes = 1;
	send_to(0, 3, 0, 1);
	assert_int_equal(run_until_empty(), 4 * PACKET_PS + 4 * CABLE_PS + 3 * SWITCH_PS);
}

static void a_small_buffer_is_filled_once_in_each_round_trip(UNUSED void **state)
{
	const uint64_t round_trip_ps = 2 * CABLE_PS + SWITCH_PS + PACKET_PS;

	make_timed_ring((struct switch_options){ .lane_buffer_bytes = UINT64_C(10) * 1088 });
	send_to(0, 3, 0, 1000);
	assert_int_equal(run_until_empty(),
			 99 * round_trip_ps + 10 * PACKET_PS + 4 * CABLE_PS + 3 * SWITCH_PS);

	/* A tick is the time of a byte on one of four lanes. */
	const uint64_t ticks = egress_statistics(host(0)).stopped_ps / 320;

	assert_true(ticks > 0);
	assert_in_range(counter(host(0), COUNTER_XMIT_WAIT), ticks * 98 / 100, ticks);
}

static void an_incast_keeps_the_last_link_busy_and_its_queue_bounded(UNUSED void **state)
{
	make_timed_ring((struct switch_options){ 0 });
	send_to(0, 3, 0, 2000);
	send_to(1, 3, 0, 2000);
	assert_int_equal(run_until_empty(), 4000 * PACKET_PS + 3 * CABLE_PS + 2 * SWITCH_PS);
	assert_int_equal(counter(host(2), COUNTER_RCV_PACKETS), 4000);
	assert_in_range(egress_statistics(clockwise(1)).peak_queue_bytes, 64 << 10, 256 << 10);
}

static void packets_on_their_way_obey_a_new_table(UNUSED void **state)
{
	uint8_t no_routes[LINEAR_BLOCK];

	make_timed_ring((struct switch_options){ 0 });
	send_to(0, 3, 0, 5);
	memset(no_routes, NO_PORT, sizeof(no_routes));
	assert_int_equal(switch_write_linear(switch_of(1), 0, no_routes), 0);
	run_until_empty();
	assert_int_equal(counter(clockwise(0)->peer, COUNTER_RCV_SWITCH_RELAY_ERRORS), 5);
}

static void a_link_that_fails_loses_its_packets_and_no_credit(UNUSED void **state)
{
	make_timed_ring((struct switch_options){ 0 });
	send_to(0, 3, 0, 500);
	send_to(1, 3, 0, 500);
	timeline_run_until(fabric->timeline, 200 * PACKET_PS);
	subnet_port_plug(clockwise(1), false);
	run_until_empty();
	timeline_run_until(fabric->timeline, TIME_NEVER);
	assert_int_equal(counter(host(2), COUNTER_RCV_PACKETS) + total(COUNTER_XMIT_DISCARDS),
			 1000);
	for (uint32_t i = 0; i < 2; i++)
		assert_int_equal(lane_find(clockwise(i), 0)->held_bytes, 0);
}

#define TIMED_TEST(name) cmocka_unit_test_teardown(name, bare_fabric_stop)
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, bare_fabric_stop)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_packet_crosses_in_one_turn_and_counts_on_its_route),
		TEST(traffic_and_discards_count_under_the_lane_of_each_link),
		TEST(lanes_share_a_link_by_weight),
		TEST(the_high_limit_leaves_room_for_low_priority),
		TEST(inputs_share_a_lane_evenly),
		TEST(a_loop_ends_in_a_counted_drop),
		TEST(a_credit_deadlock_ends_in_counted_drops),
		TEST(heads_expire_until_the_lane_stalls),
		TEST(the_switch_lifetime_empties_a_lane),
		TEST(unlimited_lifetimes_keep_packets),
		TEST(multicast_follows_the_tables),
		TEST(omni_path_chooses_a_header_and_counts_it),
		TEST(entropy_spreads_flows_over_a_port_group),
		TIMED_TEST(a_lone_flow_cuts_through_and_never_lacks_credit),
		TIMED_TEST(a_switch_that_stores_sends_each_packet_anew),
		TIMED_TEST(a_faster_link_waits_for_the_tail),
		TIMED_TEST(a_small_buffer_is_filled_once_in_each_round_trip),
		TIMED_TEST(an_incast_keeps_the_last_link_busy_and_its_queue_bounded),
		TIMED_TEST(packets_on_their_way_obey_a_new_table),
		TIMED_TEST(a_link_that_fails_loses_its_packets_and_no_credit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
