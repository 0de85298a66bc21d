/* Traps start sweeps, and reach the hosts that have subscribed to them. */
#include "mgmt/managed_subnet.h"
#include "mgmt/sma/sma.h"

#define SUBSCRIBER 3
#define ANY_TRAP UINT16_MAX
#define NOTICE_SIZE 80

static struct {
	struct mad_agent *agent;
	bool is_silent;
	uint32_t count;
	uint8_t notices[32][NOTICE_SIZE];
} heard;

static void hear(UNUSED void *owner, const struct mad_datagram *report,
		 UNUSED const struct mad_request *request)
{
	uint8_t mad[MAD_SIZE];

	assert_in_range(heard.count, 0, ARRAY_SIZE(heard.notices) - 1);
	memcpy(heard.notices[heard.count++], sa_data(report->mad).data, NOTICE_SIZE);
	memcpy(mad, report->mad.data, sizeof(mad));
	field_set((struct writable_bytes){ mad, sizeof(mad) }, MAD_METHOD,
		  MAD_METHOD_REPORT_RESPONSE);
	if (!heard.is_silent)
		assert_int_equal(
			mad_agent_send(heard.agent,
				       &(struct mad_request){ .to = report->sender,
							      .mad = { mad, sizeof(mad) } }),
			0);
}

static int set_up(void **state)
{
	static const struct mad_client client = { .receive = hear };
	const struct mad_registration wish = { GSI_QPN, MAD_CLASS_SUBNET_ADMINISTRATION,
					       SA_CLASS_VERSION,
					       .methods = { 1U << MAD_METHOD_REPORT },
					       .client = &client };

	start_small_tree(state);
	memset(&heard, 0, sizeof(heard));
	return mad_agent_register(mad_port_of_subnet(end_port(SUBSCRIBER)), &wish, &heard.agent);
}

static int tear_down(void **state)
{
	mad_agent_unregister(heard.agent);
	return stop_small_tree(state);
}

/* `about` is the one port that the subscriber wants to hear of, or NULL for all. */
static uint16_t subscribe(uint16_t trap, const struct subnet_port *about, bool is_wanted)
{
	uint8_t mad[MAD_SIZE];
	const struct writable_bytes inform =
		begin_query(mad, MAD_METHOD_SET, SA_ATTRIBUTE_INFORM_INFO, 0);

	if (about)
		set_gid(inform, INFORM_GID, about);
	field_set(inform, INFORM_FIRST_LID, UINT16_MAX);
	field_set(inform, INFORM_IS_GENERIC, true);
	field_set(inform, INFORM_SUBSCRIBE, is_wanted);
	field_set(inform, INFORM_TYPE, UINT16_MAX);
	field_set(inform, INFORM_TRAP_NUMBER, trap);
	field_set(inform, INFORM_PRODUCER, UINT32_MAX);
	return ask(end_port(SUBSCRIBER), mad);
}

static uint64_t heard_field(uint32_t index, struct field field)
{
	return field_get((struct bytes){ heard.notices[index], NOTICE_SIZE }, field);
}

static void an_idle_subnet_is_not_swept_and_a_trap_is_repressed_at_once(UNUSED void **state)
{
	const struct sm_statistics before = manager()->statistics;

	pass(60 * NS_PER_S);
	assert_int_equal(manager()->statistics.datagrams, before.datagrams);
	plug(end_port(6), false);
	assert_int_equal(manager()->statistics.traps, before.traps + 1);
	assert_int_equal(manager()->statistics.sweeps, before.sweeps + 1);
	assert_int_equal(list(home, SA_ATTRIBUTE_NODE_RECORD), NODES - 1);
}

static void a_switchs_trap_is_reported_with_its_issuer(UNUSED void **state)
{
	assert_int_equal(subscribe(TRAP_LINK_STATE, NULL, true), 0);
	plug(end_port(6), false);
	assert_int_equal(heard.count, 1);
	assert_int_equal(heard_field(0, NOTICE_TRAP_NUMBER), TRAP_LINK_STATE);
	assert_int_equal(heard_field(0, NOTICE_ISSUER_LID),
			 subnet_end_port(end_port(6)->peer)->lid);
}

static void a_subscriber_to_one_port_hears_it_go_and_come(UNUSED void **state)
{
	const union ibv_gid gid = subnet_port_gid(end_port(6), 0);

	assert_int_equal(subscribe(ANY_TRAP, end_port(6), true), 0);
	plug(end_port(5), false);
	plug(end_port(6), false);
	plug(end_port(6), true);
	assert_int_equal(heard.count, 2);
	assert_int_equal(heard_field(0, NOTICE_TRAP_NUMBER), TRAP_GID_OUT_OF_SERVICE);
	assert_int_equal(heard_field(1, NOTICE_TRAP_NUMBER), TRAP_GID_IN_SERVICE);
	assert_memory_equal(&heard.notices[1][NOTICE_GID_ADDRESS.offset / 8], &gid, sizeof(gid));
}

static void groups_are_announced_until_the_subscription_ends(UNUSED void **state)
{
	assert_int_equal(subscribe(ANY_TRAP, NULL, true), 0);
	assert_int_equal(subscribe(ANY_TRAP, NULL, true), 0);
	assert_int_equal(list(home, SA_ATTRIBUTE_INFORM_INFO_RECORD), 1);
	join_group(home, 1);
	assert_int_equal(leave_group(home, 1), 0);
	assert_int_equal(subscribe(ANY_TRAP, NULL, false), 0);
	assert_int_equal(subscribe(ANY_TRAP, NULL, false), SA_STATUS_REQUEST_INVALID);
	join_group(home, 2);
	assert_int_equal(heard.count, 2);
	assert_int_equal(heard_field(0, NOTICE_TRAP_NUMBER), TRAP_GROUP_CREATED);
	assert_int_equal(heard_field(1, NOTICE_TRAP_NUMBER), TRAP_GROUP_DELETED);
}

static void a_report_is_repeated_until_its_response_and_holds_back_the_next(UNUSED void **state)
{
	assert_int_equal(subscribe(ANY_TRAP, NULL, true), 0);
	heard.is_silent = true;
	join_group(home, 1);
	assert_int_equal(leave_group(home, 1), 0);

	const uint32_t ignored = heard.count;

	assert_true(ignored > 1);
	heard.is_silent = false;
	settle();
	assert_int_equal(heard.count, ignored + 2);
	for (uint32_t at = 0; at < heard.count; at++)
		assert_int_equal(heard_field(at, NOTICE_TRAP_NUMBER),
				 at <= ignored ? TRAP_GROUP_CREATED : TRAP_GROUP_DELETED);
}

static void reports_to_a_silent_subscriber_are_given_up(UNUSED void **state)
{
	assert_int_equal(subscribe(ANY_TRAP, NULL, true), 0);
	heard.is_silent = true;
	join_group(home, 1);
	pass(90 * NS_PER_S);
	assert_true(heard.count > 1);
	heard.count = 0;
	pass(90 * NS_PER_S);
	assert_int_equal(heard.count, 0);
}

static void a_subscriber_that_goes_out_of_reach_is_forgotten(UNUSED void **state)
{
	assert_int_equal(subscribe(ANY_TRAP, NULL, true), 0);
	plug(end_port(SUBSCRIBER), false);
	assert_int_equal(list(home, SA_ATTRIBUTE_INFORM_INFO_RECORD), 0);
}

static void a_trap_for_new_capabilities_has_the_port_read_again(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];

	sma_set_is_sm(end_port(6), true);
	settle();
	field_set(begin_query(mad, MAD_METHOD_GET, SA_ATTRIBUTE_PORT_INFO_RECORD,
			      SA_COMPONENT(SA_PORT_LID)),
		  SA_PORT_LID, end_port(6)->lid);
	assert_int_equal(ask(home, mad), 0);
	assert_true(
		field_get(bytes_after(sa_data(response), SA_INNER_OFFSET), PORT_INFO_CAPABILITIES) &
		PORT_CAP_IS_SM);
}

#define TRAP_TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TRAP_TEST(an_idle_subnet_is_not_swept_and_a_trap_is_repressed_at_once),
		TRAP_TEST(a_switchs_trap_is_reported_with_its_issuer),
		TRAP_TEST(a_subscriber_to_one_port_hears_it_go_and_come),
		TRAP_TEST(groups_are_announced_until_the_subscription_ends),
		TRAP_TEST(a_report_is_repeated_until_its_response_and_holds_back_the_next),
		TRAP_TEST(reports_to_a_silent_subscriber_are_given_up),
		TRAP_TEST(a_subscriber_that_goes_out_of_reach_is_forgotten),
		TRAP_TEST(a_trap_for_new_capabilities_has_the_port_read_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
