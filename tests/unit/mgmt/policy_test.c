/* What the manager makes of its options and files: LIDs, partitions, QoS and adaptive routing. */
#include "mgmt/managed_subnet.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <unistd.h>

#define BLUE 0x0001
#define FULL 0x8000

/* Returns the path of the one file for that option, which now holds this text. */
static PRINTF_LIKE(2, 3) const char *file_of(enum policy_option_id option, const char *format, ...)
{
	static char paths[POLICY_OPTIONS][32];
	va_list arguments;

	if (!*paths[option])
		(void)snprintf(paths[option], sizeof(*paths), "/proc/self/fd/%d",
			       memfd_create("policy", 0));

	FILE *file = fopen(paths[option], "w");

	assert_non_null(file);
	va_start(arguments, format);
	(void)vfprintf(file, format, arguments);
	va_end(arguments);
	assert_int_equal(fclose(file), 0);
	return paths[option];
}

static struct policy_options files_of(const char *partitions, const char *config)
{
	return (struct policy_options){ {
		[POLICY_PARTITIONS] =
			partitions ? file_of(POLICY_PARTITIONS, "%s", partitions) : NULL,
		[POLICY_SM_CONFIG] = config ? file_of(POLICY_SM_CONFIG, "%s", config) : NULL,
	} };
}

/* Host 2 is a full member of blue, and hosts 4 and 6 are limited ones. */
static void manage_blue(const char *flags, const char *config)
{
	struct policy_options policy = files_of(NULL, config);

	policy.given[POLICY_PARTITIONS] =
		file_of(POLICY_PARTITIONS,
			"blue=%d%s : %#" PRIx64 "=full, %#" PRIx64 ",\n %#" PRIx64 " ;\n", BLUE,
			flags, guid_of(end_port(2)), guid_of(end_port(4)), guid_of(end_port(6)));
	manage(policy);
}

static bool holds(const struct subnet_port *port, uint16_t pkey)
{
	for (uint32_t index = 0; index < subnet_port_pkey_end(port); index++)
		if (subnet_port_pkey(port, index) == pkey)
			return true;
	return false;
}

static uint16_t ask_path(uint32_t from, uint32_t to)
{
	uint8_t mad[MAD_SIZE];

	begin_path(mad, end_port(from), end_port(to), 0);
	return ask(end_port(from), mad);
}

static void an_lmc_gives_each_host_an_aligned_range_that_is_all_routed(UNUSED void **state)
{
	manage((struct policy_options){ { [POLICY_LMC] = "2" } });
	for (uint32_t node = 0; node < NODES; node++) {
		struct subnet_port *port = end_port(node);

		assert_int_equal(port->lmc, node < HOSTS ? 2 : 0);
		assert_int_equal(port->lid % (1U << port->lmc), 0);
		for (uint32_t lid = port->lid; subnet_port_has_lid(port, lid); lid++)
			assert_ptr_equal(forward_walk(home,
						      &(struct forward_header){
							      .dlid = lid, .pkey = PKEY_DEFAULT },
						      NULL, NULL)
						 .arrived,
					 port);
	}
}

static void a_port_keeps_the_lid_that_it_holds_unless_another_has_it(UNUSED void **state)
{
	end_port(2)->lid = end_port(5)->lid = 700;
	end_port(3)->lid = 900;
	manage((struct policy_options){ 0 });
	assert_int_equal(end_port(3)->lid, 900);
	assert_int_equal((end_port(2)->lid == 700) + (end_port(5)->lid == 700), 1);
	assert_int_equal(drop_between(end_port(2), end_port(5)->lid, PKEY_DEFAULT), DROP_NONE);
	assert_int_equal(drop_between(end_port(5), end_port(2)->lid, PKEY_DEFAULT), DROP_NONE);
}

static void a_host_that_returns_gets_its_old_lid(UNUSED void **state)
{
	manage((struct policy_options){ 0 });

	const uint32_t lid = end_port(3)->lid;

	plug(end_port(3), false);
	end_port(3)->lid = 0;
	plug(end_port(3), true);
	assert_int_equal(end_port(3)->lid, lid);
}

static void ports_get_the_keys_of_their_partitions_only(UNUSED void **state)
{
	manage_blue("", NULL);
	for (uint32_t host = 0; host < HOSTS; host++) {
		assert_int_equal(holds(end_port(host), BLUE | FULL), host == 2);
		assert_int_equal(holds(end_port(host), BLUE), host == 4 || host == 6);
		/* Only the manager is a full member of the default partition. */
		assert_int_equal(subnet_port_pkey(end_port(host), 0), host ? 0x7fff : 0xffff);
	}
}

static void switches_keep_outsiders_out_of_a_partition(UNUSED void **state)
{
	manage_blue("", NULL);
	assert_int_equal(drop_between(end_port(2), end_port(4)->lid, BLUE | FULL), DROP_NONE);
	assert_int_equal(drop_between(end_port(3), end_port(4)->lid, BLUE | FULL),
			 DROP_PARTITION_INBOUND);
	assert_int_equal(drop_between(end_port(2), end_port(5)->lid, BLUE | FULL),
			 DROP_PARTITION_OUTBOUND);
}

static void enforcement_can_be_turned_off(UNUSED void **state)
{
	manage_blue("", "part_enforce off\n");
	assert_int_equal(drop_between(end_port(3), end_port(5)->lid, BLUE | FULL), DROP_NONE);
}

static void a_path_needs_a_shared_partition_with_one_full_member(UNUSED void **state)
{
	manage_blue("", NULL);
	assert_int_equal(ask_path(4, 2), 0);
	assert_int_equal(field_get(sa_data(response), SA_PATH_PKEY) | FULL, BLUE | FULL);
	assert_int_equal(ask_path(4, 6), SA_STATUS_NO_RECORDS);
	assert_int_equal(ask_path(3, 2), SA_STATUS_NO_RECORDS);
}

static void a_port_sees_only_the_nodes_that_it_can_talk_to(UNUSED void **state)
{
	manage_blue("", NULL);
	assert_int_equal(list(home, SA_ATTRIBUTE_NODE_RECORD), NODES);
	assert_int_equal(list(end_port(2), SA_ATTRIBUTE_NODE_RECORD),
			 4); /* itself, 4, 6 and the SA */
	assert_int_equal(list(end_port(3), SA_ATTRIBUTE_NODE_RECORD), 2);
}

static void a_key_that_stays_keeps_its_index_under_a_new_manager(UNUSED void **state)
{
	manage(files_of("b=2 : ALL=full ; c=3 : ALL=full ;", NULL));
	assert_int_equal(subnet_port_pkey(end_port(3), 2), 3 | FULL);
	builtin_stop(stack_of(fabric)->sm);
	manage(files_of("c=3 : ALL=limited ; d=4 : ALL=full ;", NULL));
	assert_int_equal(subnet_port_pkey(end_port(3), 1), 4 | FULL);
	assert_int_equal(subnet_port_pkey(end_port(3), 2), 3);
}

static void the_last_rule_for_a_port_holds_and_indx0_puts_its_key_first(UNUSED void **state)
{
	manage(files_of("a=5 : ALL=full ; a, indx0 : ALL_CAS=limited, SELF=full ;", NULL));
	assert_int_equal(subnet_port_pkey(end_port(3), 0), 5);
	assert_int_equal(subnet_port_pkey(home, 0), 5 | FULL);
	assert_true(holds(end_port(HOSTS), 5 | FULL));
}

static void both_memberships_need_allow_both_pkeys(UNUSED void **state)
{
	manage(files_of("a=5 : ALL=both ;", NULL));
	assert_true(holds(end_port(3), 5 | FULL) && !holds(end_port(3), 5));
	builtin_stop(stack_of(fabric)->sm);
	manage(files_of("a=5 : ALL=both ;", "allow_both_pkeys TRUE\n"));
	assert_true(holds(end_port(3), 5 | FULL) && holds(end_port(3), 5));
}

static void a_partitions_groups_exist_from_the_start_and_only_for_its_members(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];

	manage(files_of("a=5, ipoib, mtu=3 : mgid=ff12::9, Q_Key=77\n SELF=full ;", NULL));
	assert_int_equal(list(home, SA_ATTRIBUTE_MCMEMBER_RECORD), 2);
	assert_int_equal(field_get(record_at(0), SA_MEMBER_PKEY), 5 | FULL);
	assert_int_equal(field_get(record_at(0), SA_MEMBER_MTU), IBV_MTU_1024);
	assert_int_equal(field_get(record_at(1), SA_MEMBER_QKEY), 77);
	assert_int_equal(list(end_port(3), SA_ATTRIBUTE_MCMEMBER_RECORD), 0);
	begin_member(mad, MAD_METHOD_SET, MEMBERSHIP, end_port(3), 9);
	assert_int_equal(ask(end_port(3), mad), SA_STATUS_REQUEST_INVALID);
	begin_member(mad, MAD_METHOD_SET, MEMBERSHIP, home, 9);
	assert_int_equal(ask(home, mad), 0);
}

static void qos_tables_reach_each_kind_of_port(UNUSED void **state)
{
	manage(files_of(NULL, "qos TRUE\nqos_ca_sl2vl 1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1\n"
			      "qos_sl2vl 3,2,1,0\nqos_vlarb_low 2:9,1:5\nqos_high_limit 6\n"));

	const struct subnet_port *host = end_port(3);
	const struct arbitration_entry *low = port_arbitration(host->peer, ARBITRATION_LOW);

	assert_int_equal(port_sl_to_vl(host, 0), UINT64_C(0x1111111111111111));
	assert_int_equal(port_sl_to_vl(host->peer, 3), UINT64_C(0x3210) << 48);
	assert_memory_equal(low, ((struct arbitration_entry[]){ { 2, 9 }, { 1, 5 } }),
			    2 * sizeof(*low));
	assert_int_equal(host->vl_high_limit, 6);
}

static void both_ends_of_a_link_run_the_fewer_lanes_and_levels_wrap_to_them(UNUSED void **state)
{
	manage(files_of(NULL, "qos TRUE\nqos_ca_max_vls 2\nqos_sl2vl 0,1,2,3\n"));
	assert_int_equal(subnet_port_vl_count(end_port(3)), 2);
	assert_int_equal(subnet_port_vl_count(end_port(3)->peer), 2);
	assert_int_equal(port_sl_to_vl(end_port(3), 0), UINT64_C(0x0101) << 48);
}

static void a_path_has_its_partitions_sl_and_none_has_a_dropped_sl(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];

	manage_blue(", sl=2", "qos TRUE\nqos_swe_sl2vl 0,15,2\n");
	assert_int_equal(ask_path(2, 4), 0);
	assert_int_equal(field_get(sa_data(response), SA_PATH_SL), 2);
	field_set(begin_path(mad, end_port(2), end_port(4), SA_COMPONENT(SA_PATH_SL)), SA_PATH_SL,
		  1);
	assert_int_equal(ask(end_port(2), mad), SA_STATUS_NO_RECORDS);
}

static void the_m_key_is_set_on_ports_and_shown_only_to_the_trusted(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];
	struct policy_options policy =
		files_of(NULL, "m_key 0x11\nsubnet_prefix 0xfec0000000000000\n");

	policy.given[POLICY_M_KEY] = "0x22"; /* the flag overrides the file */
	manage(policy);
	assert_int_equal(end_port(3)->gid_prefix, UINT64_C(0xfec0000000000000));
	field_set(begin_query(mad, MAD_METHOD_GET, SA_ATTRIBUTE_PORT_INFO_RECORD,
			      SA_COMPONENT(SA_PORT_LID)),
		  SA_PORT_LID, end_port(3)->lid);
	assert_int_equal(ask(home, mad), 0);
	assert_int_equal(
		field_get(bytes_after(sa_data(response), SA_INNER_OFFSET), PORT_INFO_M_KEY), 0);
	assert_int_equal(ask_trusted(home, mad), 0);
	assert_int_equal(
		field_get(bytes_after(sa_data(response), SA_INNER_OFFSET), PORT_INFO_M_KEY), 0x22);
}

static void note_way_out(void *seen, const struct hop *hop)
{
	if (hop->in == home->peer && hop->out)
		*(uint32_t *)seen |= 1U << hop->out->number;
}

/* Counts the ports by which the manager's leaf sends many flows to one host. */
static int ways_to(uint32_t host)
{
	uint32_t seen = 0;

	for (uint32_t flow = 0; flow < 64; flow++) {
		const struct forward_header header = { end_port(host)->lid,
						       (uint32_t)hash_add(0, flow),
						       .pkey = PKEY_DEFAULT };

		assert_ptr_equal(forward_walk(home, &header, note_way_out, &seen).arrived,
				 end_port(host));
	}
	return __builtin_popcount(seen);
}

static void adaptive_routing_spreads_flows_over_the_uplinks_that_lead_there(UNUSED void **state)
{
	static const struct link_layer *const layers[] = { NULL, &opa_link_layer };

	for (size_t i = 0; i < ARRAY_SIZE(layers); i++) {
		build(SMALL_TREE, (struct fabric_options){ .link_layer = layers[i] });
		manage((struct policy_options){ { [POLICY_ADAPTIVE_ROUTING] = "" } });
		assert_int_equal(ways_to(1), 1);
		assert_int_equal(ways_to(7), 2);
		plug(&end_port(7)->peer->node->ports[4], false);
		assert_int_equal(ways_to(7), 1);
		assert_int_equal(ways_to(4), 2);
		stop();
	}
}

static void a_mistake_in_a_file_is_reported_with_its_line(UNUSED void **state)
{
	static const struct {
		const char *partitions, *config, *complaint;
	} mistakes[] = {
		{ "a=1 : ALL ;\nb=2 ALL ;", NULL, ":2: \"b=2 ALL\" has no colon" },
		{ "a=0x10000 : ALL ;", NULL, ":1: a P_Key cannot be" },
		{ "a=1 : ALL=most ;", NULL, ":1: \"most\" is no membership" },
		{ "a=1 : node01 ;", NULL, ":1: \"node01\" names no port" },
		{ "a=1, mtu=2048 : ALL ;", NULL, ":1: mtu (4 means 2048 bytes) cannot be" },
		{ "a=1 : mgid=fe80::1 ;", NULL, ":1: \"fe80::1\" is no multicast GID" },
		{ "a=1 : mgid=ff12::1, hue=3 ;", NULL, ":1: a group has no flag \"hue\"" },
		{ "a=1 : mgid=ff12:401b:2::1 ;", NULL, ":1: this IP group holds P_Key 0x2" },
		{ "a=1 : mgid=ff12:401b::1, mtu=1 ;", NULL,
		  ":1: an IP group must have its partition's mtu" },
		{ NULL, "# comment\nqos yes", ":2: qos cannot be \"yes\"" },
		{ NULL, "lmc 8", ":1: lmc cannot be \"8\"" },
		{ NULL, "part_enforce all", ":1: part_enforce cannot be" },
		{ NULL, "qos_sl2vl", ":1: qos_sl2vl has no value" },
		{ NULL, "qos_vlarb_low 15:1", ":1: the lane in LANE:WEIGHT cannot be" },
		{ NULL, "qos_sl2vl 0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0,0",
		  ":1: there are 16 service levels" },
		{ NULL, "a=1 : ALL ;", ":1: this is no line of opensm.conf" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(mistakes); i++) {
		const struct policy_options policy =
			files_of(mistakes[i].partitions, mistakes[i].config);
		struct error err;

		assert_int_equal(policy_options_check(&policy, &err), -EINVAL);
		if (!strstr(err.text, mistakes[i].complaint))
			fail_msg("\"%s\" lacks \"%s\"", err.text, mistakes[i].complaint);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		UNMANAGED_TEST(an_lmc_gives_each_host_an_aligned_range_that_is_all_routed),
		UNMANAGED_TEST(a_port_keeps_the_lid_that_it_holds_unless_another_has_it),
		UNMANAGED_TEST(a_host_that_returns_gets_its_old_lid),
		UNMANAGED_TEST(ports_get_the_keys_of_their_partitions_only),
		UNMANAGED_TEST(switches_keep_outsiders_out_of_a_partition),
		UNMANAGED_TEST(enforcement_can_be_turned_off),
		UNMANAGED_TEST(a_path_needs_a_shared_partition_with_one_full_member),
		UNMANAGED_TEST(a_port_sees_only_the_nodes_that_it_can_talk_to),
		UNMANAGED_TEST(a_key_that_stays_keeps_its_index_under_a_new_manager),
		UNMANAGED_TEST(the_last_rule_for_a_port_holds_and_indx0_puts_its_key_first),
		UNMANAGED_TEST(both_memberships_need_allow_both_pkeys),
		UNMANAGED_TEST(a_partitions_groups_exist_from_the_start_and_only_for_its_members),
		UNMANAGED_TEST(qos_tables_reach_each_kind_of_port),
		UNMANAGED_TEST(both_ends_of_a_link_run_the_fewer_lanes_and_levels_wrap_to_them),
		UNMANAGED_TEST(a_path_has_its_partitions_sl_and_none_has_a_dropped_sl),
		UNMANAGED_TEST(the_m_key_is_set_on_ports_and_shown_only_to_the_trusted),
		cmocka_unit_test(adaptive_routing_spreads_flows_over_the_uplinks_that_lead_there),
		cmocka_unit_test(a_mistake_in_a_file_is_reported_with_its_line),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
