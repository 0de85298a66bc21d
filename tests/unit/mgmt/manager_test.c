/* The built-in manager keeps whole subnets routed while their cables change, in each dialect. */
#include "mgmt/managed_subnet.h"
#include "mgmt/stack.h"

#define GROUP_LID LID_MULTICAST_FIRST /* the broadcast group's */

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
	const struct forward_header header = { .dlid = subnet_has_wide_lids(subnet)
							       ? lid_widen(GROUP_LID)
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
		survive_changes(shapes[i], (struct fabric_options){ .link_layer = &opa_link_layer,
								    .opa.first_lid = 0x20000 });
	}
}

static const struct fabric_options OPA = { .link_layer = &opa_link_layer };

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
			assert_int_equal(
				field_get(field_bytes(sa_data(response), SA_MULTICAST_DATA),
					  smp_entry(0, 16)),
				switch_multicast_mask(&subnet->nodes[node], lid_widen(GROUP_LID),
						      position));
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
	assert_int_equal(sa_rate_mbps(field_get8(sa_data(response), SA_PATH_RATE)), 100000);
	stop();
}

/* Otherwise that one would become a second master. */
static void the_omni_path_master_responds_to_an_infiniband_manager(UNUSED void **state)
{
	uint8_t smp[MAD_SIZE] = { MAD_BASE_VERSION_IB, MAD_CLASS_SUBNET, SMP_CLASS_VERSION,
				  MAD_METHOD_GET };

	start("ring:3", OPA);
	field_set((struct writable_bytes){ smp, sizeof(smp) }, MAD_ATTRIBUTE,
		  SMP_ATTRIBUTE_SM_INFO);
	assert_int_equal(ask(end_port(1), smp), 0);
	assert_int_equal(field_get(smp_data(response.data), SM_INFO_STATE), SM_STATE_MASTER);
	stop();
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(whatever_stays_in_reach_is_routed),
		cmocka_unit_test(omni_path_records_show_the_multicast_tables),
		cmocka_unit_test(omni_path_has_no_sl_to_vl_records),
		cmocka_unit_test(an_omni_path_path_has_the_rate_of_its_links),
		cmocka_unit_test(the_omni_path_master_responds_to_an_infiniband_manager),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
