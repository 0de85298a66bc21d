/* The built-in manager meets a second one, which runs on another host of the subnet. */
#include "mgmt/managed_subnet.h"
#include "mgmt/sa/sa.h"
#include "mgmt/sma/sma.h"
#include "mgmt/stack.h"

#define RIVAL_HOST 7
#define SM_KEY 1

/* The modifiers of a Set of SMInfo (IBA 14.4.1). */
enum {
	HANDOVER = 1,
	ACKNOWLEDGE,
	DISABLE,
	STANDBY,
	DISCOVER
};

enum {
	DIRECTED,
	ROUTED,
	SA,
	AGENTS
};

static struct {
	struct sm_port port;
	struct sm *sm;
	struct mad_agent *agents[AGENTS];
} rival;

static int send_as_rival(UNUSED struct sm_port *port, const struct sm_address *to, struct bytes mad,
			 uint32_t timeout_ms)
{
	const uint8_t class = field_get8(mad, MAD_CLASS);
	const int agent = class == MAD_CLASS_SUBNET_DIRECTED ? DIRECTED
			  : class == MAD_CLASS_SUBNET	     ? ROUTED
							     : SA;

	return mad_agent_send(
		rival.agents[agent],
		&(struct mad_request){ .to = { .lid = to->lid, .qpn = to->qpn, .qkey = GSI_QKEY },
				       .mad = mad,
				       .timeout_ms = timeout_ms });
}

static void receive_as_rival(UNUSED void *owner, const struct mad_datagram *datagram,
			     UNUSED const struct mad_request *request)
{
	sm_receive(rival.sm,
		   &(struct sm_address){ .lid = datagram->sender.lid, .qpn = datagram->sender.qpn },
		   datagram->mad);
}

static void start_rival(uint8_t priority, uint64_t sm_key)
{
	static const struct mad_client client = { .receive = receive_as_rival };
	struct mad_registration wishes[AGENTS] = {
		[DIRECTED] = { SMI_QPN, MAD_CLASS_SUBNET_DIRECTED,
			       .class_version = SMP_CLASS_VERSION },
		[ROUTED] = { SMI_QPN, MAD_CLASS_SUBNET, .class_version = SMP_CLASS_VERSION },
		[SA] = { GSI_QPN, MAD_CLASS_SUBNET_ADMINISTRATION, SA_CLASS_VERSION,
			 .rmpp_version = 1 },
	};
	struct sm_options options = sm_default_options();

	for (int agent = 0; agent < AGENTS; agent++) {
		wishes[agent].methods[0] = UINT64_MAX;
		wishes[agent].client = &client;
		assert_int_equal(mad_agent_register(mad_port_of_subnet(end_port(RIVAL_HOST)),
						    &wishes[agent], &rival.agents[agent]),
				 0);
	}
	options.priority = priority;
	options.sm_key = sm_key;
	rival.port = (struct sm_port){ send_as_rival, .window = 4 };
	assert_int_equal(sm_create(&rival.sm, &options, &sa_ops, &rival.port, &loop.timers, NULL),
			 0);
	sma_set_is_sm(end_port(RIVAL_HOST), true);
	settle();
}

/* The rival ends without a word, and leaves IsSM set on its port. */
static void kill_rival(void)
{
	sm_destroy(rival.sm);
	for (int agent = 0; agent < AGENTS; agent++)
		mad_agent_unregister(rival.agents[agent]);
	memset(&rival, 0, sizeof(rival));
}

static int tear_down(void **state)
{
	kill_rival();
	return stop_small_tree(state);
}

static void assert_master_is(const struct sm *sm, const struct subnet_port *port)
{
	assert_int_equal(sm->state, SM_STATE_MASTER);
	for (uint32_t node = 0; node < NODES; node++) {
		assert_int_equal(end_port(node)->sm_lid, port->lid);
		assert_int_equal(drop_between(home, end_port(node)->lid, PKEY_DEFAULT), DROP_NONE);
	}
}

/* Sends a Set of SMInfo in the master's name, and returns its status. */
static uint16_t command(const struct subnet_port *to, uint32_t modifier, uint64_t key)
{
	uint8_t smp[MAD_SIZE] = { MAD_BASE_VERSION_IB, MAD_CLASS_SUBNET, SMP_CLASS_VERSION,
				  MAD_METHOD_SET };
	const struct writable_bytes header = { smp, sizeof(smp) };

	field_set(header, MAD_ATTRIBUTE, SMP_ATTRIBUTE_SM_INFO);
	field_set(header, MAD_MODIFIER, modifier);
	election_encode(&(struct election_peer){ .guid = guid_of(home),
						 .key = key,
						 .state = SM_STATE_MASTER },
			smp_writable_data(smp));
	return ask_at(end_port(3), to->lid, smp);
}

static void with_equal_priorities_the_lower_guid_stays_master(UNUSED void **state)
{
	assert_true(guid_of(home) < guid_of(end_port(RIVAL_HOST)));
	start_rival(0, SM_KEY);
	assert_master_is(manager(), home);
	assert_int_equal(rival.sm->state, SM_STATE_STANDBY);
	assert_int_equal(election_watched(rival.sm)->guid, guid_of(home));
}

static void a_higher_priority_is_handed_the_subnet_and_keeps_its_lids(UNUSED void **state)
{
	uint32_t lids[NODES];

	for (uint32_t node = 0; node < NODES; node++)
		lids[node] = end_port(node)->lid;
	start_rival(5, SM_KEY);
	assert_master_is(rival.sm, end_port(RIVAL_HOST));
	assert_int_equal(manager()->state, SM_STATE_STANDBY);
	for (uint32_t node = 0; node < NODES; node++)
		assert_int_equal(end_port(node)->lid, lids[node]);
}

static void a_manager_with_another_sm_key_is_handed_nothing(UNUSED void **state)
{
	start_rival(5, SM_KEY + 1);
	assert_master_is(manager(), home);
	assert_int_equal(rival.sm->state, SM_STATE_STANDBY);
}

static void a_standby_takes_over_from_a_silent_master(UNUSED void **state)
{
	start_rival(5, SM_KEY);
	assert_int_equal(manager()->state, SM_STATE_STANDBY);
	kill_rival();
	settle();
	assert_master_is(manager(), home);
}

static void a_master_that_hands_over_forgets_its_clients_groups(UNUSED void **state)
{
	const size_t permanent = list(home, SA_ATTRIBUTE_MCMEMBER_RECORD);

	join_group(end_port(2), 1);
	assert_int_equal(list(home, SA_ATTRIBUTE_MCMEMBER_RECORD), permanent + 1);
	start_rival(5, SM_KEY);
	kill_rival();
	settle();
	assert_int_equal(list(home, SA_ATTRIBUTE_MCMEMBER_RECORD), permanent);
}

static void only_the_master_serves_sa_queries(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];

	start_rival(5, SM_KEY);
	begin_query(mad, MAD_METHOD_GET, SA_ATTRIBUTE_CLASS_PORT_INFO, 0);
	assert_int_equal(ask_at(end_port(3), end_port(RIVAL_HOST)->lid, mad), 0);
	assert_int_equal(ask_at(end_port(3), home->lid, mad), NO_RESPONSE);
}

static void two_subnets_that_are_joined_end_with_one_master(UNUSED void **state)
{
	struct subnet_node *leaf = end_port(RIVAL_HOST)->peer->node;
	struct subnet_port *uplinks[2];
	size_t count = 0;

	for (uint32_t number = 1; number <= leaf->port_count; number++)
		if (leaf->ports[number].peer->node->kind == NODE_SWITCH)
			plug(uplinks[count++] = &leaf->ports[number], false);
	start_rival(5, SM_KEY);
	assert_int_equal(manager()->state, SM_STATE_MASTER);
	assert_int_equal(rival.sm->state, SM_STATE_MASTER);
	while (count--)
		plug(uplinks[count], true);
	assert_master_is(rival.sm, end_port(RIVAL_HOST));
	assert_int_equal(manager()->state, SM_STATE_STANDBY);
}

static void a_standby_can_be_disabled_and_enabled_again(UNUSED void **state)
{
	start_rival(0, SM_KEY);
	assert_int_equal(command(end_port(RIVAL_HOST), DISABLE, SM_KEY), 0);
	assert_int_equal(rival.sm->state, SM_STATE_INACTIVE);
	assert_int_equal(command(end_port(RIVAL_HOST), DISCOVER, SM_KEY), MAD_STATUS_BAD_VALUE);
	assert_int_equal(command(end_port(RIVAL_HOST), STANDBY, SM_KEY), 0);
	assert_int_equal(rival.sm->state, SM_STATE_STANDBY);
}

static void a_command_with_the_wrong_sm_key_is_refused(UNUSED void **state)
{
	start_rival(0, SM_KEY);
	assert_int_equal(command(end_port(RIVAL_HOST), HANDOVER, SM_KEY + 1), MAD_STATUS_BAD_VALUE);
	assert_int_equal(field_get(smp_data(response.data), SM_INFO_KEY), 0);
	assert_int_equal(rival.sm->state, SM_STATE_STANDBY);
}

static void a_master_cannot_be_talked_out_of_its_state(UNUSED void **state)
{
	for (uint32_t modifier = ACKNOWLEDGE; modifier <= DISCOVER + 1; modifier++)
		assert_int_equal(command(home, modifier, SM_KEY), MAD_STATUS_BAD_VALUE);
	assert_master_is(manager(), home);
}

static void the_manager_stands_aside_while_a_program_has_its_port(UNUSED void **state)
{
	builtin_note_claim(stack_of(fabric)->sm, home, true);
	plug(end_port(3), false);
	plug(end_port(3), true);
	assert_int_equal(manager()->state, SM_STATE_INACTIVE);
	assert_int_equal(end_port(3)->state, IBV_PORT_INIT);
	builtin_note_claim(stack_of(fabric)->sm, home, false);
	settle();
	assert_master_is(manager(), home);
}

static void sm_info_records_show_keys_only_to_the_trusted(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];

	start_rival(0, SM_KEY);
	begin_query(mad, SA_METHOD_GET_TABLE, SA_ATTRIBUTE_SM_INFO_RECORD, 0);
	for (int is_trusted = 0; is_trusted < 2; is_trusted++) {
		assert_int_equal((is_trusted ? ask_trusted(home, mad) : ask(home, mad)), 0);
		assert_int_equal(record_count(), 2);
		for (size_t at = 0; at < 2; at++) {
			const struct bytes info = bytes_after(record_at(at), SA_INNER_OFFSET);
			const bool is_builtin = field_get(info, SM_INFO_GUID) == guid_of(home);

			assert_int_equal(field_get(info, SM_INFO_STATE),
					 is_builtin ? SM_STATE_MASTER : SM_STATE_STANDBY);
			assert_int_equal(field_get(info, SM_INFO_KEY), is_trusted ? SM_KEY : 0);
		}
	}
}

#define ELECTION_TEST(test) cmocka_unit_test_setup_teardown(test, start_small_tree, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		ELECTION_TEST(with_equal_priorities_the_lower_guid_stays_master),
		ELECTION_TEST(a_higher_priority_is_handed_the_subnet_and_keeps_its_lids),
		ELECTION_TEST(a_manager_with_another_sm_key_is_handed_nothing),
		ELECTION_TEST(a_standby_takes_over_from_a_silent_master),
		ELECTION_TEST(a_master_that_hands_over_forgets_its_clients_groups),
		ELECTION_TEST(only_the_master_serves_sa_queries),
		ELECTION_TEST(two_subnets_that_are_joined_end_with_one_master),
		ELECTION_TEST(a_standby_can_be_disabled_and_enabled_again),
		ELECTION_TEST(a_command_with_the_wrong_sm_key_is_refused),
		ELECTION_TEST(a_master_cannot_be_talked_out_of_its_state),
		ELECTION_TEST(the_manager_stands_aside_while_a_program_has_its_port),
		ELECTION_TEST(sm_info_records_show_keys_only_to_the_trusted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
