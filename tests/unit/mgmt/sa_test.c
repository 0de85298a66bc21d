/* The SA's records say what the subnet's nodes, cables and tables hold. */
#include "mgmt/managed_subnet.h"

#define CABLES 16
#define SERVICE (SA_COMPONENT(SA_SERVICE_ID) | SA_COMPONENT(SA_SERVICE_GID))
/* The components of an inner attribute follow the record's own two or three. */
#define NODE_PORT_GUID_COMPONENT (UINT64_C(1) << 8)
#define PORT_CAPABILITIES_COMPONENT (UINT64_C(1) << 7)

static struct subnet_port *port_at(uint64_t lid, uint64_t number)
{
	for (uint32_t node = 0; node < NODES; node++)
		if (end_port(node)->lid == lid)
			return &subnet->nodes[node].ports[number];
	fail_msg("no port has LID %u", (unsigned int)lid);
	return NULL;
}

static struct writable_bytes inner_of(struct writable_bytes record)
{
	return (struct writable_bytes){ record.data + SA_INNER_OFFSET, SMP_DATA_SIZE };
}

/* Asks with the SM_Key for one LID's records of a table, and returns how many came. */
static size_t list_tables(uint16_t attribute, const struct subnet_port *port)
{
	uint8_t mad[MAD_SIZE];

	field_set(begin_query(mad, SA_METHOD_GET_TABLE, attribute, SA_COMPONENT(SA_UNICAST_LID)),
		  SA_UNICAST_LID, port->lid);
	assert_int_equal(ask_trusted(home, mad), 0);
	return record_count();
}

static struct writable_bytes begin_service(uint8_t mad[MAD_SIZE], uint8_t method, uint64_t mask)
{
	const struct writable_bytes record =
		begin_query(mad, method, SA_ATTRIBUTE_SERVICE_RECORD, SERVICE | mask);

	field_set(record, SA_SERVICE_ID, 42);
	set_gid(record, SA_SERVICE_GID, end_port(3));
	return record;
}

static void a_node_is_found_by_its_port_guid(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];
	const struct writable_bytes record = begin_query(
		mad, MAD_METHOD_GET, SA_ATTRIBUTE_NODE_RECORD, NODE_PORT_GUID_COMPONENT);

	for (uint32_t node = 0; node < NODES; node++) {
		field_set(inner_of(record), NODE_INFO_PORT_GUID, guid_of(end_port(node)));
		assert_int_equal(ask(home, mad), 0);
		assert_int_equal(field_get(sa_data(response), SA_NODE_LID), end_port(node)->lid);
		assert_string_equal(sa_data(response).data + SA_INNER_OFFSET +
					    NODE_INFO_LAYOUT.size,
				    subnet->topology.nodes[node].description);
	}
}

static void link_records_list_each_cable_from_both_ends(UNUSED void **state)
{
	assert_int_equal(list(home, SA_ATTRIBUTE_LINK_RECORD), 2 * CABLES);
	for (size_t at = 0; at < record_count(); at++) {
		const struct bytes link = record_at(at);

		assert_ptr_equal(
			port_at(field_get(link, SA_LINK_FROM_LID),
				field_get(link, SA_LINK_FROM_PORT))
				->peer,
			port_at(field_get(link, SA_LINK_TO_LID), field_get(link, SA_LINK_TO_PORT)));
	}
	plug(end_port(6), false);
	assert_int_equal(list(home, SA_ATTRIBUTE_LINK_RECORD), 2 * (CABLES - 1));
}

static void a_query_by_capability_finds_the_managers_port(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];
	const struct writable_bytes record = begin_query(
		mad, MAD_METHOD_GET, SA_ATTRIBUTE_PORT_INFO_RECORD, PORT_CAPABILITIES_COMPONENT);

	field_set(inner_of(record), PORT_INFO_CAPABILITIES, PORT_CAP_IS_SM);
	assert_int_equal(ask(end_port(3), mad), SA_STATUS_NO_RECORDS);
	/* The modifier's top bit lets a port have other capabilities too. */
	field_set((struct writable_bytes){ mad, MAD_SIZE }, MAD_MODIFIER, UINT32_C(1) << 31);
	assert_int_equal(ask(end_port(3), mad), 0);
	assert_int_equal(field_get(sa_data(response), SA_PORT_LID), home->lid);
}

static void forwarding_records_equal_the_switches_tables(UNUSED void **state)
{
	assert_int_equal(list(home, SA_ATTRIBUTE_SWITCH_INFO_RECORD), NODES - HOSTS);
	for (uint32_t node = HOSTS; node < NODES; node++) {
		uint8_t ports[LINEAR_BLOCK];

		assert_int_equal(list_tables(SA_ATTRIBUTE_LINEAR_RECORD, end_port(node)), 1);
		assert_true(switch_read_linear(&subnet->nodes[node], 0, ports));
		assert_memory_equal(record_at(0).data + SA_TABLE_OFFSET, ports, sizeof(ports));
	}
}

static void table_records_are_read_from_the_node_when_asked_for(UNUSED void **state)
{
	struct subnet_port *port = end_port(3);
	const struct arbitration_entry low[ARBITRATION_CAPACITY] = { { 1, 33 } };

	assert_int_equal(port_write_sl_to_vl(port, 0, UINT64_C(0x0123012301230123)), 0);
	assert_int_equal(port_write_arbitration(port, ARBITRATION_LOW, low), 0);
	assert_int_equal(port_write_pkeys(port, 1, (uint16_t[PKEY_BLOCK]){ 0x8123 }), 0);

	assert_int_equal(list_tables(SA_ATTRIBUTE_SL_TO_VL_RECORD, port), 1);
	assert_memory_equal(record_at(0).data + SA_TABLE_OFFSET, "\x01\x23\x01\x23", 4);
	assert_int_equal(list_tables(SA_ATTRIBUTE_ARBITRATION_RECORD, port), 2);
	assert_memory_equal(record_at(0).data + SA_TABLE_OFFSET, low, sizeof(low));
	assert_int_equal(list_tables(SA_ATTRIBUTE_PKEY_RECORD, port), END_PORT_PKEYS / PKEY_BLOCK);
	assert_memory_equal(record_at(1).data + SA_TABLE_OFFSET, "\x81\x23", 2);
	assert_int_equal(list_tables(SA_ATTRIBUTE_GUID_INFO_RECORD, port),
			 GUID_CAPACITY / GUID_BLOCK);
	assert_int_equal(field_get(record_at(0), SA_GUIDS_GUID0), guid_of(port));
}

static void a_query_that_cannot_be_served_gets_the_status_that_says_why(UNUSED void **state)
{
	static const struct {
		uint8_t method;
		uint16_t attribute, status;
	} cases[] = {
		{ MAD_METHOD_GET, SA_ATTRIBUTE_NODE_RECORD, SA_STATUS_TOO_MANY_RECORDS },
		{ MAD_METHOD_SET, SA_ATTRIBUTE_NODE_RECORD, MAD_STATUS_BAD_ATTRIBUTE },
		{ MAD_METHOD_GET, 0x7777, MAD_STATUS_BAD_ATTRIBUTE },
		{ SA_METHOD_GET_TABLE, SA_ATTRIBUTE_CLASS_PORT_INFO, MAD_STATUS_BAD_ATTRIBUTE },
		{ SA_METHOD_GET_TRACE_TABLE, SA_ATTRIBUTE_PATH_RECORD, MAD_STATUS_BAD_METHOD },
		{ SA_METHOD_GET_TABLE, SA_ATTRIBUTE_PKEY_RECORD, SA_STATUS_REQUEST_INVALID },
		{ MAD_METHOD_SET, SA_ATTRIBUTE_SERVICE_RECORD, SA_STATUS_INSUFFICIENT_COMPONENTS },
	};
	uint8_t mad[MAD_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		begin_query(mad, cases[i].method, cases[i].attribute, 0);
		assert_int_equal(ask(end_port(3), mad), cases[i].status);
	}
}

static void a_query_with_the_wrong_sm_key_gets_no_response(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];

	begin_query(mad, MAD_METHOD_GET, SA_ATTRIBUTE_CLASS_PORT_INFO, 0);
	assert_int_equal(ask_trusted(end_port(3), mad), 0);
	field_set((struct writable_bytes){ mad, MAD_SIZE }, SA_SM_KEY, 99);
	assert_int_equal(ask(end_port(3), mad), NO_RESPONSE);
}

static void a_paths_mtu_obeys_its_selector(UNUSED void **state)
{
	static const struct {
		enum sa_selector selector;
		enum ibv_mtu given, chosen;
		uint16_t status;
	} cases[] = {
		{ SA_SELECTOR_BEST, 0, IBV_MTU_4096, 0 },
		{ SA_SELECTOR_LESS, IBV_MTU_1024, IBV_MTU_512, 0 },
		{ SA_SELECTOR_EXACTLY, IBV_MTU_1024, IBV_MTU_1024, 0 },
		{ SA_SELECTOR_GREATER, IBV_MTU_1024, IBV_MTU_4096, 0 },
		{ SA_SELECTOR_GREATER, IBV_MTU_4096, .status = SA_STATUS_NO_RECORDS },
		{ SA_SELECTOR_LESS, IBV_MTU_256, .status = SA_STATUS_NO_RECORDS },
		{ SA_SELECTOR_EXACTLY, 0, .status = SA_STATUS_REQUEST_INVALID },
	};
	uint8_t mad[MAD_SIZE];

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		const struct writable_bytes record =
			begin_path(mad, home, end_port(7),
				   SA_COMPONENT(SA_PATH_MTU) | SA_COMPONENT(SA_PATH_MTU_SELECTOR));

		field_set(record, SA_PATH_MTU_SELECTOR, cases[i].selector);
		field_set(record, SA_PATH_MTU, cases[i].given);
		assert_int_equal(ask(home, mad), cases[i].status);
		if (!cases[i].status)
			assert_int_equal(field_get(sa_data(response), SA_PATH_MTU),
					 cases[i].chosen);
	}
}

static void a_path_has_the_rate_of_its_slowest_link(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];

	begin_path(mad, home, end_port(7), 0);
	assert_int_equal(ask(home, mad), 0);

	const uint32_t mbps = sa_rate_mbps(field_get8(sa_data(response), SA_PATH_RATE));

	end_port(7)->widths_enabled = LINK_WIDTH_1X;
	subnet_port_train(end_port(7));
	settle();
	assert_int_equal(ask(home, mad), 0);
	assert_int_equal(sa_rate_mbps(field_get8(sa_data(response), SA_PATH_RATE)), mbps / 4);
}

static void with_an_lmc_paths_that_share_no_lid_come_first(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];
	const struct writable_bytes record =
		begin_query(mad, SA_METHOD_GET_TABLE, SA_ATTRIBUTE_PATH_RECORD,
			    SA_COMPONENT(SA_PATH_SGID) | SA_COMPONENT(SA_PATH_DGID));
	static const uint8_t source_bits[] = { 0, 1, 0, 1 }, target_bits[] = { 0, 1, 1, 0 };

	builtin_stop(stack_of(fabric)->sm);
	manage((struct policy_options){ { [POLICY_LMC] = "1" } });
	set_gid(record, SA_PATH_SGID, home);
	set_gid(record, SA_PATH_DGID, end_port(7));
	assert_int_equal(ask(home, mad), 0);
	assert_int_equal(record_count(), 4);
	for (size_t at = 0; at < 4; at++) {
		assert_int_equal(field_get(record_at(at), SA_PATH_SLID),
				 home->lid + source_bits[at]);
		assert_int_equal(field_get(record_at(at), SA_PATH_DLID),
				 end_port(7)->lid + target_bits[at]);
	}
}

static void there_is_a_path_between_every_two_ports_within_reach(UNUSED void **state)
{
	assert_int_equal(list(home, SA_ATTRIBUTE_PATH_RECORD), NODES * NODES);
	plug(end_port(7), false);
	assert_int_equal(list(home, SA_ATTRIBUTE_PATH_RECORD), (NODES - 1) * (NODES - 1));
}

static void a_service_lasts_as_long_as_its_lease(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];

	field_set(begin_service(mad, MAD_METHOD_SET, SA_COMPONENT(SA_SERVICE_LEASE)),
		  SA_SERVICE_LEASE, 10);
	assert_int_equal(ask(end_port(3), mad), 0);
	begin_service(mad, MAD_METHOD_GET, 0);
	pass(4 * NS_PER_S);
	assert_int_equal(ask(home, mad), 0);
	assert_in_range(field_get(sa_data(response), SA_SERVICE_LEASE), 5, 6);
	pass(5 * NS_PER_S);
	assert_int_equal(ask(home, mad), SA_STATUS_NO_RECORDS);
}

static void a_services_key_is_hidden_and_needed_to_delete_it(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];

	field_set_bytes(begin_service(mad, MAD_METHOD_SET, SA_COMPONENT(SA_SERVICE_KEY)),
			SA_SERVICE_KEY, "key", 3);
	assert_int_equal(ask(end_port(3), mad), 0);
	begin_service(mad, MAD_METHOD_GET, 0);
	assert_int_equal(ask(home, mad), 0);
	assert_string_equal(field_bytes(sa_data(response), SA_SERVICE_KEY).data, "");
	begin_service(mad, SA_METHOD_DELETE, 0);
	assert_int_equal(ask(home, mad), SA_STATUS_REQUEST_INVALID);
	field_set_bytes(begin_service(mad, SA_METHOD_DELETE, SA_COMPONENT(SA_SERVICE_KEY)),
			SA_SERVICE_KEY, "key", 3);
	assert_int_equal(ask(home, mad), 0);
	assert_int_equal(ask(home, mad), SA_STATUS_NO_RECORDS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		MANAGED_TEST(a_node_is_found_by_its_port_guid),
		MANAGED_TEST(link_records_list_each_cable_from_both_ends),
		MANAGED_TEST(a_query_by_capability_finds_the_managers_port),
		MANAGED_TEST(forwarding_records_equal_the_switches_tables),
		MANAGED_TEST(table_records_are_read_from_the_node_when_asked_for),
		MANAGED_TEST(a_query_that_cannot_be_served_gets_the_status_that_says_why),
		MANAGED_TEST(a_query_with_the_wrong_sm_key_gets_no_response),
		MANAGED_TEST(a_paths_mtu_obeys_its_selector),
		MANAGED_TEST(a_path_has_the_rate_of_its_slowest_link),
		MANAGED_TEST(with_an_lmc_paths_that_share_no_lid_come_first),
		MANAGED_TEST(there_is_a_path_between_every_two_ports_within_reach),
		MANAGED_TEST(a_service_lasts_as_long_as_its_lease),
		MANAGED_TEST(a_services_key_is_hidden_and_needed_to_delete_it),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
