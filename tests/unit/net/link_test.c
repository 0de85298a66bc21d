/* Numbered datagrams cross the link under fault rules, in simulated time. */
#include "core/address.h"
#include "core/qp.h"
#include "core/ucontext.h"
#include "fault/faults.h"
#include "mgmt/mad/mad.h"
#include "mgmt/stack.h"
#include "net/eth/eth.h"
#include "net/transit.h"
#include "seeded.h"

#include <unistd.h>

#define MANY 4000

struct arrivals {
	uint32_t count;
	uint32_t numbers[MANY];
};

static struct loop loop;
static struct fabric *fabric;
static struct device *a, *b, *c;
static struct arrivals at_b;

static void note(UNUSED void *owner, const struct gsi_datagram *datagram)
{
	if (datagram->device == b)
		at_b.numbers[at_b.count++] = field_get32(datagram->mad, MAD_MODIFIER);
}

static int set_up(UNUSED void **state)
{
	assert_int_equal(loop_init(&loop), 0);
	fabric = &stack_create(&loop, &(struct fabric_options){ 0 }, NULL)->fabric;
	a = fabric_add_node(fabric, "a", NULL)->devices[0];
	b = fabric_add_node(fabric, "b", NULL)->devices[0];
	c = fabric_add_node(fabric, "c", NULL)->devices[0];
	gsi_set_handler(fabric, MAD_CLASS_CM, note, NULL);
	at_b = (struct arrivals){ 0 };
	return 0;
}

static int tear_down(UNUSED void **state)
{
	stack_destroy(stack_of(fabric));
	loop_destroy(&loop);
	return 0;
}

static void wait_ns(uint64_t ns)
{
	const uint64_t end_ns = loop.timers.now_ns + ns;

	do
		timers_run(&loop.timers, MIN(timers_next_ns(&loop.timers), end_ns));
	while (loop.timers.now_ns < end_ns || timers_next_ns(&loop.timers) <= end_ns);
}

static struct fault *add(const char *text, uint64_t seed)
{
	struct rule rule;

	assert_int_equal(rule_parse(text, &rule, NULL), 0);
	return faults_add(faults_of(fabric), &rule, seed, NULL);
}

static struct ibv_ah_attr vector_to(const struct device *to)
{
	return (struct ibv_ah_attr){ .grh.dgid = to->hca->ports[0].gids[0].gid,
				     .is_global = true,
				     .port_num = 1 };
}

static void send_numbers(struct device *from, const struct device *to, uint32_t first, uint32_t end)
{
	const struct gsi_address address = { vector_to(to), GSI_QPN, GSI_QKEY, 0 };
	uint8_t mad[MAD_SIZE] = { MAD_BASE_VERSION_IB, MAD_CLASS_CM };

	for (uint32_t number = first; number < end; number++) {
		field_set((struct writable_bytes){ mad, sizeof(mad) }, MAD_MODIFIER, number);
		assert_int_equal(gsi_send(from, 1, &address, mad, sizeof(mad)), 0);
	}
}

static void expect(const char *digits)
{
	wait_ns(0);
	assert_int_equal(at_b.count, strlen(digits));
	for (uint32_t i = 0; digits[i]; i++)
		assert_int_equal(at_b.numbers[i], digits[i] - '0');
}

static uint64_t counter(const struct device *device, enum port_counter which)
{
	return device_port_counters(device, 1)->values[which];
}

static void a_flood_arrives_in_order_over_many_turns(UNUSED void **state)
{
	send_numbers(a, b, 0, MANY);
	assert_int_equal(at_b.count, 0);
	timers_run(&loop.timers, loop.timers.now_ns);
	assert_in_range(at_b.count, 1, QUEUE_PACKETS);
	wait_ns(0);
	for (uint32_t i = 0; i < MANY; i++)
		assert_int_equal(at_b.numbers[i], i);
	assert_int_equal(counter(a, COUNTER_XMIT_PACKETS), MANY);
	assert_int_equal(counter(b, COUNTER_RCV_BYTES), counter(a, COUNTER_XMIT_BYTES));
}

static void a_full_link_refuses_and_strays_are_counted(UNUSED void **state)
{
	struct packet packet = { .network = { FRAMING_ROCE_IPV6, vector_to(a).grh.dgid,
					      vector_to(b).grh.dgid },
				 .opcode = OPCODE_RC | OPCODE_SEND_ONLY,
				 .dest_qpn = 99 };
	uint32_t taken = 0;

	for (uint32_t i = 0; i < MANY; i++)
		taken += fabric_operations(fabric)->transmit(fabric, a, 1, &packet, 1);
	assert_int_equal(taken, QUEUE_PACKETS);
	wait_ns(0);
	assert_int_equal(b->hca->ports[0].hw_counters[HW_UNKNOWN_QP], taken);
	packet.network.dgid.raw[9] ^= 1;
	assert_int_equal(fabric_operations(fabric)->transmit(fabric, a, 1, &packet, 1), 1);
	assert_int_equal(counter(a, COUNTER_XMIT_DISCARDS), 1);
}

static void each_action_does_what_it_says(UNUSED void **state)
{
	add("drop nth=2", 0);
	add("duplicate nth=3", 0);
	add("corrupt nth=4", 0);
	add("reorder nth=5", 0);
	add("delay nth=7 time=2ms", 0);
	send_numbers(a, b, 1, 9);
	wait_ns(2 * NS_PER_MS - 1);
	expect("133658");
	wait_ns(1);
	expect("1336587");
	assert_int_equal(b->hca->ports[0].hw_counters[HW_BAD_CRC], 1);
	assert_int_equal(counter(b, COUNTER_RCV_ERRORS), 1);
}

static void reordering_everything_swaps_pairs_and_loses_none(UNUSED void **state)
{
	add("reorder", 0);
	send_numbers(a, b, 1, 6);
	expect("2143");
	wait_ns(NS_PER_MS);
	expect("21435");
}

static void clearing_lets_held_packets_go(UNUSED void **state)
{
	add("delay time=1h", 0);
	send_numbers(a, b, 1, 4);
	expect("");
	faults_clear(faults_of(fabric));
	send_numbers(a, b, 4, 5);
	expect("1234");
}

static void packets_from_the_wire_meet_each_rule_once(UNUSED void **state)
{
	const uint8_t mad[MAD_SIZE] = { MAD_BASE_VERSION_IB, MAD_CLASS_CM };
	const struct packet packet = { .network.dgid = vector_to(b).grh.dgid,
				       .opcode = OPCODE_UD | OPCODE_SEND_ONLY,
				       .pkey = PKEY_DEFAULT,
				       .dest_qpn = GSI_QPN,
				       .qkey = GSI_QKEY,
				       .payload = mad,
				       .payload_bytes = sizeof(mad) };
	const struct fault *fault = add("duplicate node=b", 0);

	ethernet_receive(fabric, &packet, 1);
	expect("00");
	assert_int_equal(fault->fired, 1);
}

static struct arrivals survivors(uint64_t seed, bool with_other_traffic)
{
	faults_clear(faults_of(fabric));
	at_b = (struct arrivals){ 0 };
	if (with_other_traffic)
		add("duplicate to=c rate=50%", seed);
	add("drop rate=10%", seed);
	for (uint32_t i = 0; i < MANY; i++) {
		send_numbers(a, c, 0, with_other_traffic ? random_below(3) : 0);
		send_numbers(a, b, i, i + 1);
	}
	wait_ns(0);
	assert_in_range(at_b.count, 3500, 3700);
	return at_b;
}

static void choices_follow_the_seed_and_not_other_flows(UNUSED void **state)
{
	const struct arrivals alone = survivors(7, false);
	const struct arrivals crowded = survivors(7, true);
	const struct arrivals reseeded = survivors(8, false);

	assert_memory_equal(&alone, &crowded, sizeof(alone));
	assert_memory_not_equal(&alone, &reseeded, sizeof(alone));
}

static enum verdict verdict_of(struct device *from, struct path *path)
{
	return path_route(&fabric->registry->view, from->hca, path).verdict;
}

/* Only as much of a queue pair as routing reads. */
static struct qp *connect_qp(struct ucontext *context, const struct device *to, uint32_t peer)
{
	struct qp_record *record = resource_create(context, RESOURCE_QP, sizeof(*record), NULL);
	struct qp *qp = resource_entry(&record->resource);
	const struct ibv_ah_attr vector = vector_to(to);

	record->qp = qp;
	qp->type = IBV_QPT_RC;
	qp->number = record->resource.number;
	qp->attr.dest_qp_num = peer;
	path_set(context->device, &qp->path, &vector);
	resource_free(&record->resource);
	return qp;
}

static void only_flows_that_a_rule_could_touch_leave_the_direct_path(UNUSED void **state)
{
	static const char *const elsewhere[] = { "drop node=c",	       "drop node=unborn",
						 "drop qp=501",	       "drop qp=1",
						 "drop qp=500 node=a", "drop opcode=UD_SEND_ONLY" };
	static const char *const here[] = { "drop", "drop from=b opcode=ack",
					    "drop node=b qp=500" };
	struct ucontext *context;

	close(ucontext_open(a, 1, getpid(), &context));

	struct path *path = &connect_qp(context, b, 500)->path;

	for (size_t i = 0; i < ARRAY_SIZE(elsewhere); i++)
		add(elsewhere[i], 0);
	for (size_t i = 0; i < ARRAY_SIZE(here); i++) {
		assert_int_equal(verdict_of(a, path), VERDICT_DIRECT);

		struct fault *fault = add(here[i], 0);

		assert_int_equal(verdict_of(a, path), VERDICT_CARRIED);
		fault_remove(fault);
	}
	add("drop after=1s for=1s", 0);
	assert_int_equal(verdict_of(a, path), VERDICT_DIRECT);
	wait_ns(NS_PER_S);
	assert_int_equal(verdict_of(a, path), VERDICT_CARRIED);
	wait_ns(NS_PER_S);
	assert_int_equal(verdict_of(a, path), VERDICT_DIRECT);
	assert_int_equal(ucontext_close(context), 0);
}

static void lent_room_is_kept_while_a_packet_waits_in_it(void **state UNUSED)
{
	static struct packet_queue queue;
	const struct packet *waiting;

	packet_queue_init(&queue);

	uint8_t *room = packet_queue_lend(&queue, QUEUE_LENDABLE_BYTES);

	assert_true(
		packet_queue_push(&queue, &(struct packet){ .payload = room, .payload_bytes = 8 }));
	assert_int_equal(packet_queue_peek(&queue, &waiting), 1);
	assert_ptr_equal(waiting->payload, room);
	packet_queue_reclaim(&queue);
	assert_null(packet_queue_lend(&queue, 1));
	packet_queue_pop(&queue, 1);
	packet_queue_reclaim(&queue);
	assert_ptr_equal(packet_queue_lend(&queue, 1), room);
}

#define LINK_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		LINK_TEST(a_flood_arrives_in_order_over_many_turns),
		LINK_TEST(a_full_link_refuses_and_strays_are_counted),
		cmocka_unit_test(lent_room_is_kept_while_a_packet_waits_in_it),
		LINK_TEST(each_action_does_what_it_says),
		LINK_TEST(reordering_everything_swaps_pairs_and_loses_none),
		LINK_TEST(clearing_lets_held_packets_go),
		LINK_TEST(packets_from_the_wire_meet_each_rule_once),
		LINK_TEST(choices_follow_the_seed_and_not_other_flows),
		LINK_TEST(only_flows_that_a_rule_could_touch_leave_the_direct_path),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
