/* The built-in manager runs whole subnets in simulated time, and hosts ask its administrator. */
#include "mgmt/builtin_sm.h"
#include "mgmt/mad/mad.h"
#include "net/subnet/forward.h"
#include "net/subnet/subnet.h"
#include "net/subnet/tables.h"
#include "proto/mad/sa.h"
#include "proto/mad/smp.h"
#include "seeded.h"

#include <stdio.h>

#define NO_ANSWER 0xffff
#define NODES_MAX 256
#define GROUP_LID LID_MULTICAST_FIRST /* the broadcast group's */

static struct loop loop;
static struct fabric *fabric;
static struct subnet *subnet;
static struct subnet_port *home;
static uint8_t reply[1 << 16];
static struct bytes answer;

static void pass(uint64_t ns)
{
	const uint64_t end_ns = loop.timers.now_ns + ns;

	while (timers_next_ns(&loop.timers) <= end_ns)
		timers_run(&loop.timers, MAX(timers_next_ns(&loop.timers), loop.timers.now_ns));
	timers_run(&loop.timers, end_ns);
}

static void settle(void)
{
	pass(20 * NS_PER_S);
	assert_true(sm_is_settled(builtin_sm(fabric->sm)));
	assert_string_equal(builtin_trouble(fabric->sm) ?: "", "");
}

static void ignore(UNUSED void *owner)
{
}

static void start(const char *shape, struct fabric_options options)
{
	const struct sm_options manager = sm_default_options();

	(void)snprintf(options.topology, sizeof(options.topology), "%s", shape);
	assert_int_equal(loop_init(&loop), 0);
	fabric = fabric_create(&loop, &options, NULL);
	subnet = fabric->subnet;
	home = &subnet->nodes[0].ports[1];
	assert_in_range(subnet->topology.node_count, 1, NODES_MAX);
	assert_int_equal(builtin_start(fabric, &manager, ignore, NULL, NULL), 0);
	settle();
}

static void stop(void)
{
	builtin_stop(fabric);
	fabric_destroy(fabric);
	loop_destroy(&loop);
}

static struct subnet_port *end_port(uint32_t node)
{
	return subnet_end_port(&subnet->nodes[node].ports[1]);
}

static void keep_answer(UNUSED void *owner, const struct mad_datagram *datagram,
			UNUSED const struct mad_request *request)
{
	assert_in_range(datagram->mad.length, 0, sizeof(reply));
	answer = (struct bytes){ memcpy(reply, datagram->mad.data, datagram->mad.length),
				 datagram->mad.length };
}

/* Sends a datagram to the manager, and returns the status of the answer. */
static uint16_t ask(struct subnet_port *from, const uint8_t mad[MAD_SIZE])
{
	static const struct mad_client client = { .receive = keep_answer };
	const uint8_t qpn = mad_class_is_subnet(mad[1]) ? SMI_QPN : GSI_QPN;
	const struct mad_registration wish = { .qpn = qpn, .rmpp_version = qpn, .client = &client };
	const struct mad_request request = { .to = { from->sm_lid, qpn, GSI_QKEY },
					     .mad = { mad, MAD_SIZE },
					     .timeout_ms = 500 };
	struct mad_agent *agent;

	answer.length = 0;
	assert_int_equal(mad_agent_register(mad_port_of_subnet(from), &wish, &agent), 0);
	assert_int_equal(mad_agent_send(agent, &request), 0);
	pass(NS_PER_S);
	mad_agent_unregister(agent);
	return answer.length ? field_get16(answer, MAD_STATUS) : NO_ANSWER;
}

/* Returns the record, for the caller to fill. */
static struct writable_bytes begin_query(uint8_t mad[MAD_SIZE], uint8_t method, uint16_t attribute,
					 uint64_t mask)
{
	static uint32_t transaction;
	const struct writable_bytes to = { memset(mad, 0, MAD_SIZE), MAD_SIZE };

	field_set(to, MAD_BASE_VERSION, MAD_BASE_VERSION_IB);
	field_set(to, MAD_CLASS, MAD_CLASS_SUBNET_ADMINISTRATION);
	field_set(to, MAD_CLASS_VERSION, SA_CLASS_VERSION);
	field_set(to, MAD_METHOD, method);
	field_set(to, MAD_TRANSACTION_ID, ++transaction);
	field_set(to, MAD_ATTRIBUTE, attribute);
	field_set(to, SA_COMPONENT_MASK, mask);
	return (struct writable_bytes){ mad + SA_HEADER_SIZE, SA_DATA_SIZE };
}

static void join(struct subnet_port *port)
{
	size_t count;
	const struct policy_group *broadcast = policy_groups(builtin_sm(fabric->sm), &count);
	const union ibv_gid gid = gid_from_guid(port->gid_prefix, subnet_port_facts(port)->guid);
	uint8_t mad[MAD_SIZE];
	const struct writable_bytes record =
		begin_query(mad, MAD_METHOD_SET, SA_ATTRIBUTE_MCMEMBER_RECORD,
			    SA_COMPONENT(SA_MEMBER_MGID) | SA_COMPONENT(SA_MEMBER_PORT_GID) |
				    SA_COMPONENT(SA_MEMBER_JOIN_STATE));

	field_set_bytes(record, SA_MEMBER_MGID, broadcast->mgid, GID_BYTES);
	field_set_bytes(record, SA_MEMBER_PORT_GID, gid.raw, GID_BYTES);
	field_set(record, SA_MEMBER_JOIN_STATE, 1U << SA_JOIN_FULL);
	assert_int_equal(ask(port, mad), 0);
}

static void mark_reachable(const struct subnet_node *node, bool reachable[NODES_MAX])
{
	uint32_t queue[NODES_MAX] = { node->index }, count = 1;

	reachable[node->index] = true;
	for (uint32_t next = 0; next < count; next++) {
		node = &subnet->nodes[queue[next]];
		for (const struct subnet_port *port = node->ports;
		     port <= &node->ports[node->port_count]; port++) {
			if (!port->peer || port->unplugged || reachable[port->peer->node->index])
				continue;
			queue[count++] = port->peer->node->index;
			reachable[port->peer->node->index] = true;
		}
	}
}

static void check_unicast(const bool reachable[NODES_MAX])
{
	for (uint32_t from = 0; from < subnet->topology.node_count; from++) {
		for (uint32_t to = 0; reachable[from] && to < subnet->topology.node_count; to++) {
			const struct forward_header header = { .dlid = end_port(to)->lid,
							       .pkey = PKEY_DEFAULT };
			const struct walk walk = forward_walk(end_port(from), &header, NULL, NULL);

			if (reachable[to] && walk.arrived != end_port(to))
				fail_msg("from %s to %s: %s",
					 subnet_node_name(&subnet->nodes[from]),
					 subnet_node_name(&subnet->nodes[to]),
					 drop_reason_text(walk.drop));
		}
	}
}

/* Every reachable host has joined, and must get one copy of what the manager's host sends. */
static void check_multicast(const bool reachable[NODES_MAX])
{
	const struct forward_header header = { .dlid = subnet->is_opa ? lid_widen(GROUP_LID)
								      : GROUP_LID,
					       .pkey = PKEY_DEFAULT };
	struct subnet_port *entered[NODES_MAX] = { home->peer };
	struct hop hops[TOPOLOGY_MAX_PORTS + 1];
	uint32_t copies[NODES_MAX] = { 1 }, count = 1;

	for (uint32_t next = 0; next < count; next++) {
		assert_int_equal(++copies[entered[next]->node->index], 1);
		if (entered[next]->node->kind != NODE_SWITCH)
			continue;
		for (uint32_t i = forward_multicast(entered[next], &header, hops); i--;) {
			assert_int_equal(hops[i].drop, DROP_NONE);
			entered[count++] = hops[i].out->peer;
		}
	}
	for (uint32_t node = 0; node < subnet->topology.node_count; node++)
		if (subnet->nodes[node].kind != NODE_SWITCH)
			assert_int_equal(copies[node], reachable[node]);
}

static struct subnet_port *any_cable(void)
{
	for (;;) {
		struct subnet_port *port =
			&subnet->ports[random_below(subnet->topology.port_count)];

		if (port->peer)
			return port;
	}
}

/* The changes come at any moment of the sweeps that the earlier ones started. */
static void change_cables(void)
{
	for (uint32_t left = 1 + random_below(6); left--;) {
		struct subnet_port *port = any_cable();

		for (uint32_t tries = 8; tries-- && !port->unplugged;)
			port = any_cable();
		if (random_below(4))
			subnet_port_plug(port, port->unplugged);
		else
			subnet_port_train(port);
		for (uint32_t turns = random_below(40); turns--;)
			timers_run(&loop.timers, loop.timers.now_ns + random_below(200000));
	}
}

static void survive_changes(const char *shape, struct fabric_options options)
{
	start(shape, options);
	for (uint32_t round = 0; round < 150; round++) {
		bool reachable[NODES_MAX] = { 0 };

		change_cables();
		settle();
		if (home->unplugged)
			continue;
		mark_reachable(home->node, reachable);
		check_unicast(reachable);
		for (uint32_t node = 0; node < subnet->topology.node_count; node++)
			if (reachable[node] && subnet->nodes[node].kind != NODE_SWITCH)
				join(end_port(node));
		check_multicast(reachable);
	}
	stop();
}

static void whatever_stays_in_reach_is_routed(UNUSED void **state)
{
	static const char *const shapes[] = { "fat-tree:4,3", "ring:6", "torus:3,4" };

	for (size_t i = 0; i < ARRAY_SIZE(shapes); i++) {
		survive_changes(shapes[i], (struct fabric_options){ 0 });
		survive_changes(shapes[i],
				(struct fabric_options){ .forwarding = FORWARDING_RANDOM });
		survive_changes(shapes[i], (struct fabric_options){ .link_layer = LINK_LAYER_OPA,
								    .opa.first_lid = 0x20000 });
	}
}

static const struct fabric_options OPA = { .link_layer = LINK_LAYER_OPA };

static void omni_path_records_show_the_multicast_tables(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];

	start("fat-tree:18,2", OPA);
	join(home);
	join(end_port(8));
	for (uint32_t node = 0; node < subnet->topology.node_count; node++) {
		for (uint32_t position = 0; subnet->nodes[node].tables && position < 2;
		     position++) {
			const struct writable_bytes record = begin_query(
				mad, MAD_METHOD_GET, SA_ATTRIBUTE_MULTICAST_RECORD,
				SA_COMPONENT(SA_MULTICAST_LID) | SA_COMPONENT(SA_MULTICAST_BLOCK) |
					SA_COMPONENT(SA_MULTICAST_POSITION));

			field_set(record, SA_MULTICAST_LID, end_port(node)->lid);
			field_set(record, SA_MULTICAST_POSITION, position);
			assert_int_equal(ask(home, mad), 0);
			assert_int_equal(field_get(field_bytes(sa_data(answer), SA_MULTICAST_DATA),
						   smp_entry(0, 16)),
					 switch_multicast_mask(&subnet->nodes[node],
							       lid_widen(GROUP_LID), position));
		}
	}
	stop();
}

static void omni_path_has_no_sl_to_vl_records(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];

	start("ring:3", OPA);
	begin_query(mad, MAD_METHOD_GET, SA_ATTRIBUTE_SL_TO_VL_RECORD, 0);
	assert_int_equal(ask(home, mad), SA_STATUS_NO_RECORDS);
	stop();
}

static void an_omni_path_path_has_the_rate_of_its_links(UNUSED void **state)
{
	uint8_t mad[MAD_SIZE];
	const struct writable_bytes record =
		begin_query(mad, MAD_METHOD_GET, SA_ATTRIBUTE_PATH_RECORD,
			    SA_COMPONENT(SA_PATH_SLID) | SA_COMPONENT(SA_PATH_DLID));

	start("ring:3", OPA);
	field_set(record, SA_PATH_SLID, home->lid);
	field_set(record, SA_PATH_DLID, end_port(1)->lid);
	assert_int_equal(ask(home, mad), 0);
	assert_int_equal(sa_rate_mbps(field_get8(sa_data(answer), SA_PATH_RATE)), 100000);
	stop();
}

/* Otherwise that one would become a second master. */
static void the_omni_path_master_answers_an_infiniband_manager(UNUSED void **state)
{
	uint8_t smp[MAD_SIZE] = { MAD_BASE_VERSION_IB, MAD_CLASS_SUBNET, SMP_CLASS_VERSION,
				  MAD_METHOD_GET };

	start("ring:3", OPA);
	field_set((struct writable_bytes){ smp, sizeof(smp) }, MAD_ATTRIBUTE,
		  SMP_ATTRIBUTE_SM_INFO);
	assert_int_equal(ask(end_port(1), smp), 0);
	assert_int_equal(field_get(smp_data(reply), SM_INFO_STATE), SM_STATE_MASTER);
	stop();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(whatever_stays_in_reach_is_routed),
		cmocka_unit_test(omni_path_records_show_the_multicast_tables),
		cmocka_unit_test(omni_path_has_no_sl_to_vl_records),
		cmocka_unit_test(an_omni_path_path_has_the_rate_of_its_links),
		cmocka_unit_test(the_omni_path_master_answers_an_infiniband_manager),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
