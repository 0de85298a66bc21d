/* A manager on the first host of a ring sends SMPs of its own, in simulated time. */
#include "core/counters.h"
#include "core/registry.h"
#include "mgmt/mad/mad.h"
#include "mgmt/sma/sma.h"
#include "mgmt/stack.h"
#include "net/subnet/subnet.h"
#include "proto/mad/directed.h"
#include "proto/mad/smp.h"
#include "seeded.h"

#define HOST 0 /* hops from the manager */
#define SWITCH 1
#define HOST_LID 1
#define SWITCH_LID 2
#define NO_ANSWER 0xffff
#define KEY 0x1234
#define REPEAT_NS (UINT64_C(4096) << 18)

static struct loop loop;
static struct fabric *fabric;
static struct subnet_port *host;
static struct subnet_node *hub;
static struct mad_agent *managers[2];
static uint64_t m_key;
static uint16_t status;
static uint8_t block[SMP_DATA_SIZE], trap[MAD_SIZE];
static uint32_t trap_count;
static const struct bytes got = { block, sizeof(block) };
static const struct writable_bytes put = { block, sizeof(block) };

static void note(UNUSED void *owner, const struct mad_datagram *datagram,
		 const struct mad_request *request)
{
	if (request) {
		status = field_get16(datagram->mad, DIRECTED_STATUS);
		memcpy(block, smp_data(datagram->mad.data).data, sizeof(block));
	} else {
		memcpy(trap, datagram->mad.data, sizeof(trap));
		trap_count++;
	}
}

static void pass(uint64_t ns)
{
	const uint64_t end_ns = loop.timers.now_ns + ns;

	while (timers_next_ns(&loop.timers) <= end_ns)
		timers_run(&loop.timers, MAX(timers_next_ns(&loop.timers), loop.timers.now_ns));
	timers_run(&loop.timers, end_ns);
}

static uint16_t ask(uint8_t version, uint8_t method, uint8_t hops, uint16_t attribute,
		    uint32_t modifier)
{
	static uint32_t transaction;
	uint8_t smp[MAD_SIZE] = { MAD_BASE_VERSION_IB, MAD_CLASS_SUBNET_DIRECTED, version, method };
	const struct writable_bytes to = { smp, sizeof(smp) };
	const struct mad_request request = { .to.lid = LID_PERMISSIVE,
					     .mad = { smp, sizeof(smp) },
					     .timeout_ms = 1 };

	field_set(to, MAD_TRANSACTION_ID, ++transaction);
	field_set(to, MAD_ATTRIBUTE, attribute);
	field_set(to, MAD_MODIFIER, modifier);
	field_set(to, SMP_M_KEY, m_key);
	field_set(to, DIRECTED_HOP_COUNT, hops);
	field_set(to, DIRECTED_SLID, LID_PERMISSIVE);
	field_set(to, DIRECTED_DLID, LID_PERMISSIVE);
	field_set_bytes(to, DIRECTED_INITIAL_PATH, (uint8_t[]){ 0, 1 }, 2);
	memcpy(smp_writable_data(smp).data, block, sizeof(block));
	status = NO_ANSWER;
	assert_int_equal(mad_agent_send(managers[1], &request), 0);
	pass(2 * NS_PER_MS);
	return status;
}

#define GET(node, name, modifier) ask(1, MAD_METHOD_GET, node, SMP_ATTRIBUTE_##name, modifier)
#define SET(node, name, modifier) ask(1, MAD_METHOD_SET, node, SMP_ATTRIBUTE_##name, modifier)
#define CHECK_FIELD(field, value) assert_int_equal(field_get(got, field), value)
#define CHECK_TRAP(field, value) assert_int_equal(field_get(smp_data(trap), field), value)

static uint16_t change_port(uint8_t node, uint32_t modifier, struct field field, uint64_t value)
{
	assert_int_equal(GET(node, PORT_INFO, modifier), 0);
	field_set(put, PORT_INFO_STATE, 0);
	field_set(put, PORT_INFO_PHYS_STATE, 0);
	field_set(put, field, value);
	return SET(node, PORT_INFO, modifier);
}

static void repress(void)
{
	const struct mad_address to = { .lid = field_get32(smp_data(trap), NOTICE_ISSUER_LID) };

	field_set((struct writable_bytes){ trap, sizeof(trap) }, MAD_METHOD,
		  MAD_METHOD_TRAP_REPRESS);
	assert_int_equal(
		mad_send(mad_port_of_subnet(host), &to, (struct bytes){ trap, sizeof(trap) }), 0);
	pass(NS_PER_MS);
}

static void expect_trap(enum trap_number number)
{
	pass(NS_PER_MS);
	assert_int_equal(trap_count, 1);
	CHECK_TRAP(NOTICE_TRAP_NUMBER, number);
	repress();
	trap_count = 0;
}

static void start(enum forwarding forwarding)
{
	static const struct mad_client client = { .receive = note };
	struct mad_registration wish = { .class = MAD_CLASS_SUBNET,
					 .class_version = 1,
					 .methods = { 1 << MAD_METHOD_TRAP },
					 .client = &client };

	assert_int_equal(loop_init(&loop), 0);
	fabric = &stack_create(&loop,
			       &(struct fabric_options){ .topology = "ring:3",
							 .link_layer = &ib_link_layer,
							 .manager = MANAGER_NONE,
							 .forwarding = forwarding },
			       NULL)
			  ->fabric;
	host = &fabric->subnet->nodes[0].ports[1];
	hub = host->peer->node;
	m_key = trap_count = 0;
	assert_int_equal(mad_agent_register(mad_port_of_subnet(host), &wish, &managers[0]), 0);
	wish.class = MAD_CLASS_SUBNET_DIRECTED;
	assert_int_equal(mad_agent_register(mad_port_of_subnet(host), &wish, &managers[1]), 0);
}

static int set_up_random(UNUSED void **state)
{
	start(FORWARDING_RANDOM);
	return 0;
}

/* The host and its switch get LIDs and routes, so that traps arrive. */
static int set_up(UNUSED void **state)
{
	start(FORWARDING_LINEAR);
	for (uint8_t node = HOST; node <= SWITCH; node++) {
		assert_int_equal(change_port(node, 0, PORT_INFO_LID, HOST_LID + node), 0);
		assert_int_equal(change_port(node, 0, PORT_INFO_SM_LID, HOST_LID), 0);
	}
	assert_int_equal(GET(SWITCH, SWITCH_INFO, 0), 0);
	field_set(put, SWITCH_INFO_LINEAR_TOP, SWITCH_LID);
	assert_int_equal(SET(SWITCH, SWITCH_INFO, 0), 0);
	memcpy(block, (uint8_t[]){ 0xff, 1, 0 }, 3);
	return SET(SWITCH, LINEAR_FORWARDING, 0);
}

static int tear_down(UNUSED void **state)
{
	mad_agent_unregister(managers[0]);
	mad_agent_unregister(managers[1]);
	stack_destroy(stack_of(fabric));
	loop_destroy(&loop);
	return 0;
}

static void each_mistake_gets_its_status(UNUSED void **state)
{
	assert_int_equal(ask(2, MAD_METHOD_GET, SWITCH, SMP_ATTRIBUTE_NODE_INFO, 0),
			 MAD_STATUS_BAD_VERSION);
	assert_int_equal(ask(1, 0x12, SWITCH, SMP_ATTRIBUTE_NODE_INFO, 0), MAD_STATUS_BAD_METHOD);
	assert_int_equal(ask(1, MAD_METHOD_GET, SWITCH, 0x0111, 0), MAD_STATUS_BAD_ATTRIBUTE);
	assert_int_equal(SET(SWITCH, NODE_INFO, 0), MAD_STATUS_BAD_ATTRIBUTE);
	assert_int_equal(GET(HOST, SWITCH_INFO, 0), MAD_STATUS_BAD_ATTRIBUTE);
	assert_int_equal(GET(SWITCH, RANDOM_FORWARDING, 0), MAD_STATUS_BAD_ATTRIBUTE);
	assert_int_equal(GET(SWITCH, SM_INFO, 0), MAD_STATUS_BAD_ATTRIBUTE);
	assert_int_equal(GET(SWITCH, PORT_INFO, 4), MAD_STATUS_BAD_VALUE);
	assert_int_equal(GET(SWITCH, LINEAR_FORWARDING, 768), MAD_STATUS_BAD_VALUE);
	assert_int_equal(GET(SWITCH, VL_ARBITRATION, 1), MAD_STATUS_BAD_VALUE);
	assert_int_equal(GET(SWITCH, SL_TO_VL, 0x0401), MAD_STATUS_BAD_VALUE);
	assert_int_equal(GET(HOST, PKEY_TABLE, 4), MAD_STATUS_BAD_VALUE);
	assert_int_equal(GET(HOST, GUID_INFO, 32), MAD_STATUS_BAD_VALUE);
	assert_int_equal(change_port(HOST, 0, PORT_INFO_STATE, IBV_PORT_ACTIVE),
			 MAD_STATUS_BAD_VALUE);
	assert_int_equal(change_port(HOST, 0, PORT_INFO_NEIGHBOR_MTU, 6), MAD_STATUS_BAD_VALUE);
	assert_int_equal(change_port(HOST, 0, PORT_INFO_LID, 0xc000), MAD_STATUS_BAD_VALUE);
	CHECK_FIELD(PORT_INFO_LID, HOST_LID);
}

/* Each byte is 2 or 4, which is valid in every table. */
static void check_table(uint16_t attribute, uint32_t modifier, size_t length)
{
	uint8_t written[SMP_DATA_SIZE] = { 0 };

	for (size_t i = 0; i < length; i++)
		written[i] =
			(uint8_t)(2 + 2 * random_below(2)) &
			(attribute == SMP_ATTRIBUTE_MULTICAST_FORWARDING && i % 2 == 0 ? 0 : 0xff);
	if (attribute == SMP_ATTRIBUTE_RANDOM_FORWARDING)
		for (size_t i = 2; i < length; i += 4)
			written[i] = 0x90; /* valid, with LMC 1 */
	memcpy(block, written, sizeof(block));
	assert_int_equal(ask(1, MAD_METHOD_SET, SWITCH, attribute, modifier), 0);
	memset(block, 0, sizeof(block));
	assert_int_equal(ask(1, MAD_METHOD_GET, SWITCH, attribute, modifier), 0);
	assert_memory_equal(block, written, sizeof(block));
}

static void tables_read_back(UNUSED void **state)
{
	check_table(SMP_ATTRIBUTE_GUID_INFO, 1, SMP_DATA_SIZE);
	check_table(SMP_ATTRIBUTE_PKEY_TABLE, 2 << 16, SMP_DATA_SIZE);
	check_table(SMP_ATTRIBUTE_SL_TO_VL, 0x0102, 8);
	check_table(SMP_ATTRIBUTE_VL_ARBITRATION, ARBITRATION_BLOCK_HIGH << 16 | 2, 16);
	check_table(SMP_ATTRIBUTE_RANDOM_FORWARDING, 3071, SMP_DATA_SIZE);
	check_table(SMP_ATTRIBUTE_MULTICAST_FORWARDING, 3, SMP_DATA_SIZE);
	check_table(SMP_ATTRIBUTE_PORT_GROUPS, 0, 4);
	check_table(SMP_ATTRIBUTE_ADAPTIVE_LID_MASK, 5, SMP_DATA_SIZE);
	assert_int_equal(GET(SWITCH, RANDOM_FORWARDING, 3072), MAD_STATUS_BAD_VALUE);
	assert_int_equal(SET(HOST, GUID_INFO, 0), 0);
	CHECK_FIELD(smp_entry(0, 64), subnet_port_facts(host)->guid);
	field_set(put, LED_INFO_ON, true);
	assert_int_equal(SET(SWITCH, LED_INFO, 0), 0);
	CHECK_FIELD(LED_INFO_ON, true);
	assert_int_equal(GET(SWITCH, VENDOR_DIAG, 2), 0);
	CHECK_FIELD(VENDOR_DIAG_NEXT_INDEX, 3);
	assert_int_equal(GET(SWITCH, VENDOR_DIAG, 3), 0);
	CHECK_FIELD(VENDOR_DIAG_NEXT_INDEX, 0);
}

static void every_speed_has_its_code(UNUSED void **state)
{
	static const uint8_t codes[LINK_SPEEDS][3] = { { 1 },	 { 2 },	   { 4 },
						       { 4 },	 { 4, 1 }, { 4, 2 },
						       { 4, 4 }, { 4, 8 }, { 4, 8, 1 } };

	for (enum link_speed speed = 0; speed < LINK_SPEEDS; speed++) {
		host->speed = (uint8_t)speed;
		assert_int_equal(GET(HOST, PORT_INFO, 1), 0);
		CHECK_FIELD(PORT_INFO_SPEED_ACTIVE, codes[speed][0]);
		CHECK_FIELD(PORT_INFO_SPEED_EXT_ACTIVE, codes[speed][1]);
		CHECK_FIELD(PORT_INFO_SPEED_EXT2_ACTIVE, codes[speed][2]);
		assert_int_equal(GET(HOST, MELLANOX_PORT_INFO, 1), 0);
		CHECK_FIELD(MELLANOX_PORT_SPEED_ACTIVE, speed == SPEED_FDR10);
	}
}

static void the_key_protects_until_its_lease_ends(UNUSED void **state)
{
	change_port(SWITCH, 0, PORT_INFO_M_KEY_LEASE, 10);
	change_port(SWITCH, 0, PORT_INFO_M_KEY_LEVEL, 1);
	change_port(SWITCH, 0, PORT_INFO_M_KEY, KEY);
	assert_int_equal(GET(SWITCH, PORT_INFO, 0), 0);
	CHECK_FIELD(PORT_INFO_M_KEY, 0);
	assert_int_equal(SET(SWITCH, LED_INFO, 0), NO_ANSWER);
	CHECK_TRAP(NOTICE_TRAP_NUMBER, TRAP_BAD_M_KEY);
	CHECK_TRAP(NOTICE_M_KEY_ATTRIBUTE, SMP_ATTRIBUTE_LED_INFO);
	CHECK_TRAP(NOTICE_M_KEY_HOP_COUNT, 1);

	m_key = KEY; /* which stops the lease */
	assert_int_equal(change_port(SWITCH, 0, PORT_INFO_M_KEY_LEVEL, 2), 0);
	CHECK_FIELD(PORT_INFO_M_KEY_VIOLATIONS, 1);
	m_key = 0;
	pass(11 * NS_PER_S);
	assert_int_equal(GET(SWITCH, NODE_INFO, 0), NO_ANSWER);
	pass(9 * NS_PER_S);
	assert_int_equal(GET(SWITCH, NODE_INFO, 0), NO_ANSWER);
	pass(2 * NS_PER_S);
	assert_int_equal(GET(SWITCH, PORT_INFO, 0), 0);
	CHECK_FIELD(PORT_INFO_M_KEY, KEY);
	CHECK_FIELD(PORT_INFO_M_KEY_VIOLATIONS, 3);
}

static void a_trap_repeats_until_repressed(UNUSED void **state)
{
	subnet_port_plug(&hub->ports[2], false);
	pass(2 * REPEAT_NS + NS_PER_MS);
	assert_int_equal(trap_count, 3);
	CHECK_TRAP(NOTICE_TRAP_NUMBER, TRAP_LINK_STATE);
	CHECK_TRAP(NOTICE_LINK_LID, SWITCH_LID);
	assert_int_equal(GET(SWITCH, NOTICE, 0), 0);
	CHECK_FIELD(NOTICE_COUNT, 1);
	repress();
	pass(3 * REPEAT_NS);
	assert_int_equal(trap_count, 3);
	assert_int_equal(GET(SWITCH, NOTICE, 0), 0);
	CHECK_FIELD(NOTICE_TYPE, NOTICE_EMPTY);
}

static void each_event_raises_its_trap(UNUSED void **state)
{
	sma_port_errors(&hub->ports[2], TRAP_LINK_INTEGRITY, 1); /* below the threshold */
	for (enum trap_number number = TRAP_FLOW_CONTROL_WATCHDOG; number >= TRAP_LINK_INTEGRITY;
	     number--) {
		sma_port_errors(&hub->ports[3], number, 100);
		expect_trap(number);
		CHECK_TRAP(NOTICE_PORT_NUMBER, 3);
	}
	sma_set_is_sm(host, true);
	expect_trap(TRAP_CAPABILITIES);
	assert_true(field_get(smp_data(trap), NOTICE_CHANGE_CAPABILITIES) & PORT_CAP_IS_SM);
	forward_drop_packet(&hub->ports[2], DROP_PARTITION_INBOUND,
			    &(struct packet){ .pkey = KEY });
	expect_trap(TRAP_SWITCH_BAD_P_KEY);
	CHECK_TRAP(NOTICE_SWITCH_P_KEY, KEY);
}

static void what_the_transport_counts_reaches_the_manager(UNUSED void **state)
{
	struct view *view = &fabric->registry->view;
	struct qp qp = { .number = 9, .attr.port_num = 1 };

	qp.hca = view->root->devices[subnet_node_device(host->node)->hca->index];
	for (enum packet_key kind = 0; kind < PACKET_KEYS; kind++) {
		violation_record(view, &qp, kind, KEY, (struct packet_source){ .lid = 5 });
		expect_trap(kind == PARTITION_KEY ? TRAP_BAD_P_KEY : TRAP_BAD_Q_KEY);
		CHECK_TRAP(NOTICE_KEY_VALUE, KEY);
		CHECK_TRAP(NOTICE_KEY_SLID, 5);
		CHECK_TRAP(NOTICE_KEY_DESTINATION_QP, 9);
	}
	assert_int_equal(change_port(HOST, 1, PORT_INFO_P_KEY_VIOLATIONS, 0), 0);
	CHECK_FIELD(PORT_INFO_P_KEY_VIOLATIONS, 0);
	CHECK_FIELD(PORT_INFO_Q_KEY_VIOLATIONS, 1);
}

#define SMA_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		SMA_TEST(each_mistake_gets_its_status),
		cmocka_unit_test_setup_teardown(tables_read_back, set_up_random, tear_down),
		SMA_TEST(every_speed_has_its_code),
		SMA_TEST(the_key_protects_until_its_lease_ends),
		SMA_TEST(a_trap_repeats_until_repressed),
		SMA_TEST(each_event_raises_its_trap),
		SMA_TEST(what_the_transport_counts_reaches_the_manager),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
