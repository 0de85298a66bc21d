/* Hosts join and leave multicast groups, and the switches' trees follow. */
#include "mgmt/managed_subnet.h"

#define HOST(number) (1U << (number))

/* Returns a bit for each host that gets what one host sends to a group. None may get it twice. */
static uint32_t receivers(uint32_t sender, uint32_t mlid)
{
	const struct forward_header header = { .dlid = mlid, .pkey = PKEY_DEFAULT };
	struct subnet_port *entered[NODES_MAX] = { end_port(sender)->peer };
	struct hop hops[TOPOLOGY_MAX_PORTS + 1];
	uint32_t reached = 0, count = 1;

	for (uint32_t next = 0; next < count; next++) {
		const struct subnet_node *node = entered[next]->node;

		assert_false(reached & 1U << node->index);
		reached |= 1U << node->index;
		if (node->kind == NODE_SWITCH)
			for (uint32_t i = forward_multicast(entered[next], &header, hops); i--;)
				if (hops[i].drop == DROP_NONE)
					entered[count++] = hops[i].out->peer;
	}
	return reached & (HOST(HOSTS) - 1);
}

static void a_tree_reaches_the_members_and_nobody_else(UNUSED void **state)
{
	const uint32_t mlid = join_group(end_port(1), 1);

	assert_int_equal(join_group(end_port(2), 1), mlid);
	assert_int_equal(join_group(end_port(7), 1), mlid);
	assert_int_equal(receivers(1, mlid), HOST(2) | HOST(7));
	assert_int_equal(leave_group(end_port(2), 1), 0);
	assert_int_equal(receivers(1, mlid), HOST(7));
}

static void each_group_has_a_tree_of_its_own(UNUSED void **state)
{
	/* They fill more than one block of the switches' tables. */
	for (uint8_t number = 1; number <= 40; number++) {
		const uint32_t mlid = join_group(home, number), host = 1 + number % (HOSTS - 1U);

		join_group(end_port(host), number);
		assert_int_equal(receivers(0, mlid), HOST(host));
	}
}

static void a_send_only_member_gets_no_copies(UNUSED void **state)
{
	const uint32_t mlid = join_group(end_port(1), 1);
	uint8_t mad[MAD_SIZE];

	field_set(begin_member(mad, MAD_METHOD_SET, MEMBERSHIP, end_port(6), 1),
		  SA_MEMBER_JOIN_STATE, 1U << SA_JOIN_SEND_ONLY);
	assert_int_equal(ask(end_port(6), mad), 0);
	assert_int_equal(receivers(6, mlid), HOST(1));
	assert_int_equal(receivers(1, mlid), 0);
}

static void a_tree_goes_round_any_lost_cable_between_switches(UNUSED void **state)
{
	const uint32_t mlid = join_group(end_port(1), 1);

	join_group(end_port(7), 1);
	for (uint32_t index = 0; index < subnet->topology.port_count; index++) {
		struct subnet_port *port = &subnet->ports[index];

		if (!port->peer || subnet_port_is_end(port) || subnet_port_is_end(port->peer))
			continue;
		plug(port, false);
		assert_int_equal(receivers(1, mlid), HOST(7));
		plug(port, true);
	}
}

static void a_group_ends_with_its_last_full_member_and_frees_its_mlid(UNUSED void **state)
{
	const uint32_t mlid = join_group(end_port(1), 1);

	assert_int_equal(leave_group(end_port(1), 1), 0);
	assert_int_equal(leave_group(end_port(1), 1), SA_STATUS_REQUEST_INVALID);
	assert_int_equal(join_group(end_port(2), 2), mlid);
}

static void a_member_that_goes_out_of_reach_must_join_again(UNUSED void **state)
{
	const uint32_t mlid = join_group(end_port(1), 1);

	join_group(end_port(5), 1);
	plug(end_port(5), false);
	plug(end_port(5), true);
	assert_int_equal(receivers(1, mlid), 0);
}

static void a_join_that_cannot_make_or_does_not_match_its_group_is_refused(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];

	begin_member(mad, MAD_METHOD_SET, MEMBERSHIP, home, 1);
	assert_int_equal(ask(home, mad), SA_STATUS_INSUFFICIENT_COMPONENTS);
	field_set(begin_member(mad, MAD_METHOD_SET, NEW_GROUP, home, 1), SA_MEMBER_JOIN_STATE,
		  1U << SA_JOIN_NON_MEMBER);
	assert_int_equal(ask(home, mad), SA_STATUS_REQUEST_INVALID);
	join_group(end_port(1), 1);
	field_set(begin_member(mad, MAD_METHOD_SET, NEW_GROUP, home, 1), SA_MEMBER_QKEY, 9);
	assert_int_equal(ask(home, mad), SA_STATUS_REQUEST_INVALID);
}

static void a_new_group_gets_the_largest_mtu_that_its_selector_allows(UNUSED void **state)
{
	static const enum ibv_mtu chosen[] = {
		[SA_SELECTOR_GREATER] = IBV_MTU_4096,
		[SA_SELECTOR_LESS] = IBV_MTU_512,
		[SA_SELECTOR_EXACTLY] = IBV_MTU_1024,
	};
	uint8_t mad[MAD_SIZE];

	for (size_t selector = 0; selector < ARRAY_SIZE(chosen); selector++) {
		const struct writable_bytes record =
			begin_member(mad, MAD_METHOD_SET,
				     NEW_GROUP | SA_COMPONENT(SA_MEMBER_MTU) |
					     SA_COMPONENT(SA_MEMBER_MTU_SELECTOR),
				     home, (uint8_t)selector);

		field_set(record, SA_MEMBER_MTU_SELECTOR, selector);
		field_set(record, SA_MEMBER_MTU, IBV_MTU_1024);
		assert_int_equal(ask(home, mad), 0);
		assert_int_equal(field_get(sa_data(response), SA_MEMBER_MTU), chosen[selector]);
	}
}

static void the_sa_chooses_an_mgid_for_a_join_without_one(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];

	field_set_bytes(begin_member(mad, MAD_METHOD_SET, NEW_GROUP, home, 0), SA_MEMBER_MGID, "",
			0);
	assert_int_equal(ask(home, mad), 0);
	assert_memory_equal(sa_data(response).data, "\xff\x12\xa0\x1b", 4);
}

static void another_port_may_end_only_a_membership_made_by_proxy(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];

	join_group(end_port(1), 1);
	begin_member(mad, SA_METHOD_DELETE, MEMBERSHIP, end_port(1), 1);
	assert_int_equal(ask(end_port(3), mad), SA_STATUS_REQUEST_INVALID);
	begin_member(mad, MAD_METHOD_SET, MEMBERSHIP, end_port(2), 1);
	assert_int_equal(ask(end_port(3), mad), 0);
	assert_int_equal(field_get(sa_data(response), SA_MEMBER_PROXY_JOIN), 1);
	begin_member(mad, SA_METHOD_DELETE, MEMBERSHIP, end_port(2), 1);
	assert_int_equal(ask(end_port(4), mad), 0);
}

static void only_the_trusted_learn_who_the_members_are(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];

	join_group(end_port(1), 1);
	join_group(end_port(2), 1);
	begin_member(mad, SA_METHOD_GET_TABLE, SA_COMPONENT(SA_MEMBER_MGID), home, 1);
	assert_int_equal(ask(home, mad), 0);
	assert_int_equal(record_count(), 1);
	assert_int_equal(field_get(record_at(0), SA_MEMBER_JOIN_STATE), 0);
	assert_int_equal(ask_trusted(home, mad), 0);
	assert_int_equal(record_count(), 2);
	assert_int_equal(field_get(record_at(1), SA_MEMBER_JOIN_STATE), 1U << SA_JOIN_FULL);
}

static void a_member_gets_a_path_to_its_group(UNUSED void **state)
{
	const uint8_t mgid[GID_BYTES] = { 0xff, 0x12, [15] = 1 };
	const uint32_t mlid = join_group(end_port(1), 1);
	uint8_t mad[MAD_SIZE];
	const struct writable_bytes record =
		begin_query(mad, MAD_METHOD_GET, SA_ATTRIBUTE_PATH_RECORD,
			    SA_COMPONENT(SA_PATH_SGID) | SA_COMPONENT(SA_PATH_DGID));

	field_set_bytes(record, SA_PATH_DGID, mgid, sizeof(mgid));
	set_gid(record, SA_PATH_SGID, end_port(1));
	assert_int_equal(ask(end_port(1), mad), 0);
	assert_int_equal(field_get(sa_data(response), SA_PATH_DLID), mlid);
	set_gid(record, SA_PATH_SGID, end_port(2));
	assert_int_equal(ask(end_port(2), mad), SA_STATUS_NO_RECORDS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		MANAGED_TEST(a_tree_reaches_the_members_and_nobody_else),
		MANAGED_TEST(each_group_has_a_tree_of_its_own),
		MANAGED_TEST(a_send_only_member_gets_no_copies),
		MANAGED_TEST(a_tree_goes_round_any_lost_cable_between_switches),
		MANAGED_TEST(a_group_ends_with_its_last_full_member_and_frees_its_mlid),
		MANAGED_TEST(a_member_that_goes_out_of_reach_must_join_again),
		MANAGED_TEST(a_join_that_cannot_make_or_does_not_match_its_group_is_refused),
		MANAGED_TEST(a_new_group_gets_the_largest_mtu_that_its_selector_allows),
		MANAGED_TEST(the_sa_chooses_an_mgid_for_a_join_without_one),
		MANAGED_TEST(another_port_may_end_only_a_membership_made_by_proxy),
		MANAGED_TEST(only_the_trusted_learn_who_the_members_are),
		MANAGED_TEST(a_member_gets_a_path_to_its_group),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
