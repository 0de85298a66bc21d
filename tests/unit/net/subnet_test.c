/* A ring of three switches, each with one host, is programmed by hand and then walked. */
#include "mgmt/stack.h"
#include "net/subnet/forward.h"
#include "net/subnet/subnet.h"
#include "net/subnet/tables.h"
#include "net/transit.h"
#include "seeded.h"

#include <errno.h>

#define RING 3
#define HOST_PORT 1
#define GROUP_LID LID_MULTICAST_FIRST

static struct loop loop;
static struct fabric *fabric;
static uint32_t link_changes;

static struct subnet_port *host(uint32_t index)
{
	return &fabric->subnet->nodes[index].ports[1];
}

static struct subnet_node *hub(uint32_t index)
{
	return host(index)->peer->node;
}

static uint32_t lid_of(uint32_t index)
{
	return 8 * (index + 1);
}

/* The port of one switch that is cabled to another. */
static struct subnet_port *toward(uint32_t from, uint32_t to)
{
	struct subnet_port *port = hub(from)->ports;

	while (!port->peer || port->peer->node != hub(to))
		port++;
	return port;
}

static void set_route(uint32_t at, uint32_t lid, uint8_t port)
{
	uint8_t ports[LINEAR_BLOCK];

	assert_true(switch_read_linear(hub(at), 0, ports));
	ports[lid] = port;
	hub(at)->tables->linear_top = LINEAR_BLOCK - 1;
	assert_int_equal(switch_write_linear(hub(at), 0, ports), 0);
}

static void set_pkeys(struct subnet_port *port, uint16_t first, uint16_t second)
{
	assert_int_equal(port_write_pkeys(port, 0, (uint16_t[PKEY_BLOCK]){ first, second }), 0);
}

static void note_link_change(UNUSED void *watcher, UNUSED struct subnet_port *port)
{
	link_changes++;
}

static void start(enum forwarding forwarding)
{
	const struct fabric_options options = { .topology = "ring:3", .forwarding = forwarding };

	assert_int_equal(loop_init(&loop), 0);
	fabric = &stack_create(&loop, &options, NULL)->fabric;
	fabric->subnet->link_changed = note_link_change;
	link_changes = 0;
	for (uint32_t i = 0; i < RING; i++)
		host(i)->lid = lid_of(i);
	for (uint32_t i = 0; i < fabric->subnet->topology.port_count; i++) {
		struct subnet_port *port = &fabric->subnet->ports[i];

		if (!subnet_port_may_enter(port, IBV_PORT_ARMED))
			continue;
		subnet_port_enter(port, IBV_PORT_ARMED);
		subnet_port_enter(port, IBV_PORT_ACTIVE);
	}
}

static int set_up_linear(UNUSED void **state)
{
	start(FORWARDING_LINEAR);
	for (uint32_t at = 0; at < RING; at++)
		for (uint32_t to = 0; to < RING; to++)
			set_route(at, lid_of(to), at == to ? HOST_PORT : toward(at, to)->number);
	return 0;
}

static int set_up_random(UNUSED void **state)
{
	start(FORWARDING_RANDOM);
	return 0;
}

static int tear_down(UNUSED void **state)
{
	stack_destroy(stack_of(fabric));
	loop_destroy(&loop);
	return 0;
}

/* From host 0. By default, to host 1 in the default partition. */
static struct walk walk(struct forward_header header)
{
	header.dlid = header.dlid ? header.dlid : lid_of(1);
	header.pkey = header.pkey ? header.pkey : PKEY_DEFAULT;
	return forward_walk(host(0), &header, NULL, NULL);
}

#define WALK(...) walk((struct forward_header){ __VA_ARGS__ })

static void assert_dropped(struct walk result, enum drop_reason reason, struct subnet_port *at)
{
	assert_null(result.arrived);
	assert_int_equal(result.drop, reason);
	assert_ptr_equal(result.dropped_at, at);
}

static void omni_path_follows_the_channel_maps(UNUSED void **state)
{
	uint8_t map[SERVICE_CHANNELS] = { [2] = 9, [9] = MANAGEMENT_VL };

	fabric->subnet->traits = opa_link_layer.subnet;
	for (uint8_t sl = 0; sl < SERVICE_LEVELS; sl++) {
		assert_ptr_equal(WALK(.sl = sl).arrived, host(1));
		assert_int_equal(WALK(.sl = sl).sl, sl);
	}
	assert_int_equal(port_write_sc_to_sc(toward(0, 1), HOST_PORT, map), 0);
	assert_int_equal(WALK(.sl = 2).sl, 9);
	assert_int_equal(port_write_channel_map(host(1)->peer, MAP_SC_TO_VL_TRANSMIT, map), 0);
	assert_dropped(WALK(.sl = 2), DROP_NO_LANE, toward(1, 0));
	assert_int_equal(port_write_channel_map(host(0), MAP_SL_TO_SC, map), 0);
	assert_ptr_equal(WALK(.sl = 3).arrived, host(1));
	assert_dropped(WALK(.sl = 9), DROP_NO_LANE, host(0));
	assert_int_equal(port_write_sc_to_sc(host(0), 1, map), -EINVAL);
}

static void packets_follow_the_linear_table(UNUSED void **state)
{
	assert_ptr_equal(WALK(0).arrived, host(1));
	assert_int_equal(WALK(0).links, 3);
	assert_ptr_equal(WALK(.dlid = lid_of(0)).arrived, host(0));
	set_route(0, lid_of(1), toward(0, 2)->number);
	assert_int_equal(WALK(0).links, 4);
	set_route(2, lid_of(1), HOST_PORT);
	assert_dropped(WALK(0), DROP_WRONG_LID, host(2));
	set_route(2, lid_of(1), toward(2, 0)->number);
	assert_dropped(WALK(0), DROP_SAME_PORT, toward(2, 0));
	assert_dropped(WALK(.dlid = 5), DROP_NO_ROUTE, host(0)->peer);
	hub(0)->tables->linear_top = lid_of(1) - 1;
	assert_dropped(WALK(0), DROP_NO_ROUTE, host(0)->peer);
}

static void a_switch_takes_its_own_lid(UNUSED void **state)
{
	hub(1)->ports[0].lid = 40;
	set_route(0, 40, toward(0, 1)->number);
	set_route(1, 40, 0);
	assert_ptr_equal(WALK(.dlid = 40).arrived, &hub(1)->ports[0]);
	assert_ptr_equal(WALK(.dlid = 40).entered, toward(1, 0));
}

static void a_loop_ends_in_a_counted_drop(UNUSED void **state)
{
	for (uint32_t at = 0; at < RING; at++)
		set_route(at, 5, toward(at, (at + 1) % RING)->number);

	const struct walk result = WALK(.dlid = 5);

	assert_int_equal(result.drop, DROP_LOOP);
	forward_count_drop(result.dropped_at, result.drop, 2);
	assert_int_equal(subnet_port_counters(result.dropped_at)->values[COUNTER_XMIT_DISCARDS], 2);
}

static void the_random_table_has_ranges_and_a_default(UNUSED void **state)
{
	struct random_entry entries[RANDOM_BLOCK] = { { 16, true, 2, 3 }, { 24, false, 0, 2 } };
	uint8_t ports[LINEAR_BLOCK];

	assert_false(switch_read_linear(hub(0), 0, ports));
	assert_int_equal(switch_write_random(hub(0), 3072, entries), -EINVAL);
	assert_int_equal(switch_write_random(hub(0), 3071, entries), 0);
	assert_int_equal(switch_unicast_port(hub(0), 19), 3);
	assert_int_equal(switch_unicast_port(hub(0), 20), NO_PORT);
	hub(0)->tables->default_port = 1;
	assert_int_equal(switch_unicast_port(hub(0), 24), 1);
	entries[0].valid = false;
	assert_int_equal(switch_write_random(hub(0), 3071, entries), 0);
	assert_int_equal(switch_unicast_port(hub(0), 19), 1);
}

static uint32_t multicast_ports(struct subnet_port *in)
{
	const struct forward_header header = { .dlid = GROUP_LID, .pkey = PKEY_DEFAULT };
	struct hop hops[TOPOLOGY_MAX_PORTS + 1];
	uint32_t ports = 0;

	for (uint32_t count = forward_multicast(in, &header, hops); count--;)
		ports |= hops[count].drop ? 0 : 1U << hops[count].out->number;
	return ports;
}

static void multicast_uses_the_table_or_else_the_default_ports(UNUSED void **state)
{
	struct subnet_port *ports = hub(0)->ports;

	assert_int_equal(multicast_ports(&ports[1]), 0);
	hub(0)->tables->default_multicast_primary_port = 2;
	hub(0)->tables->default_multicast_other_port = 3;
	assert_int_equal(multicast_ports(&ports[1]), 1 << 2);
	assert_int_equal(multicast_ports(&ports[2]), 1 << 3);
	assert_int_equal(switch_write_multicast(hub(0), 0, 0, (uint16_t[MULTICAST_BLOCK]){ 0xe }),
			 0);
	assert_int_equal(multicast_ports(&ports[2]), 1 << 1 | 1 << 3);
}

static uint32_t detours_of_64_flows(void)
{
	uint32_t detours = 0;

	for (uint32_t flow = 0; flow < 64; flow++) {
		assert_ptr_equal(WALK(.flow = flow).arrived, host(1));
		detours += WALK(.flow = flow).links == 4;
	}
	return detours;
}

static void flows_spread_over_the_active_ports_of_a_group(UNUSED void **state)
{
	const uint8_t groups[PORT_GROUP_BLOCK] = { [2] = 7, [3] = 7 };
	const uint8_t lid_16[LID_MASK_BLOCK_BYTES] = { [2] = 0x80 };

	assert_int_equal(switch_write_port_groups(hub(0), 0, groups), 0);
	assert_int_equal(detours_of_64_flows(), 0);
	assert_int_equal(switch_write_lid_mask(hub(0), 0, lid_16), 0);
	assert_in_range(detours_of_64_flows(), 16, 48);
	subnet_port_plug(toward(0, 1), false);
	assert_int_equal(detours_of_64_flows(), 64);
}

static void switches_enforce_partitions_when_told_to(UNUSED void **state)
{
	struct subnet_port *in = host(0)->peer, *out = host(1)->peer;

	assert_non_null(WALK(.pkey = 0x8005).arrived);
	in->enforces_inbound = out->enforces_outbound = true;
	set_pkeys(in, PKEY_DEFAULT, 0x0005);
	assert_dropped(WALK(.pkey = 0x8005), DROP_PARTITION_INBOUND, in);
	set_pkeys(out, PKEY_DEFAULT, 0x0005);
	assert_dropped(WALK(.pkey = 0x0005), DROP_PARTITION_OUTBOUND, out);
	set_pkeys(out, PKEY_DEFAULT, 0x8005);
	assert_non_null(WALK(.pkey = 0x0005).arrived);
	assert_non_null(WALK(.pkey = 0x8006, .management = true).arrived);
}

static void lanes_and_mtus_limit_what_passes(UNUSED void **state)
{
	struct subnet_port *out = toward(0, 1);

	assert_int_equal(port_write_sl_to_vl(out, HOST_PORT, UINT64_C(0x0f3) << 52), 0);
	assert_dropped(WALK(.sl = 1), DROP_NO_LANE, host(0)->peer);
	assert_non_null(WALK(.sl = 2).arrived);
	out->operational_vls = 2;
	assert_dropped(WALK(.sl = 2), DROP_NO_LANE, host(0)->peer);
	out->neighbor_mtu = IBV_MTU_1024;
	assert_int_equal(WALK(.payload_bytes = 1024).mtu, IBV_MTU_1024);
	assert_dropped(WALK(.payload_bytes = 1025), DROP_TOO_LONG, out);
}

static void a_link_trains_to_what_both_ends_enable(UNUSED void **state)
{
	struct subnet_port *port = toward(0, 1), *peer = port->peer;

	subnet_port_disable(port);
	assert_int_equal(peer->phys_state, PORT_PHYS_POLLING);
	assert_int_equal(link_changes, 2);
	assert_true(hub(1)->tables->port_state_change);
	subnet_port_train(peer);
	assert_int_equal(peer->state, IBV_PORT_DOWN);
	port->widths_enabled = LINK_WIDTH_1X;
	port->speeds_enabled = 1 << SPEED_SDR | 1 << SPEED_DDR;
	subnet_port_train(port);
	assert_int_equal(peer->lanes, 1);
	assert_int_equal(peer->speed, SPEED_DDR);
	assert_false(subnet_port_may_enter(port, IBV_PORT_ACTIVE));
	assert_dropped(WALK(0), DROP_PORT_NOT_ACTIVE, port);
	assert_non_null(WALK(.management = true).arrived);
	peer->speeds_enabled = 1 << SPEED_QDR;
	subnet_port_train(port);
	assert_int_equal(port->phys_state, PORT_PHYS_POLLING);
	assert_int_equal(subnet_port_counters(peer)->values[COUNTER_LINK_DOWNED], 2);
}

static void a_route_is_direct_only_if_everything_arrives(UNUSED void **state)
{
	const struct device *from = subnet_node_device(host(0)->node);
	struct ah handle = { .path.in_handle = true };
	struct path *path = &handle.path;

	path->address = (struct ibv_ah_attr){ .dlid = 17, .port_num = 1 };
	path->dlid = 17;
	set_route(0, 17, toward(0, 1)->number);
	set_route(1, 17, HOST_PORT);
	assert_int_equal(fabric_route(fabric, from, path).verdict, VERDICT_PACKET);
	assert_null(host(1)->node->device);
	host(1)->lmc = 1;
	assert_int_equal(fabric_route(fabric, from, path).verdict, VERDICT_DIRECT);
	assert_int_equal(fabric_route(fabric, from, path).device,
			 host(1)->node->device->hca->index);
	path->address.is_global = true;
	assert_int_equal(fabric_route(fabric, from, path).verdict, VERDICT_PACKET);
	path->address.grh.dgid = gid_from_guid(GID_DEFAULT_PREFIX, subnet_port_guid(host(1), 0));
	assert_int_equal(fabric_route(fabric, from, path).verdict, VERDICT_DIRECT);
	set_pkeys(host(0), PKEY_DEFAULT, 0x8005);
	host(1)->peer->enforces_outbound = true;
	assert_int_equal(fabric_route(fabric, from, path).verdict, VERDICT_PACKET);
	subnet_port_plug(host(0), false);
	assert_int_equal(fabric_route(fabric, from, path).verdict, VERDICT_LOST);
}

static void a_late_device_mirrors_its_port(UNUSED void **state)
{
	subnet_port_counters(host(2))->values[COUNTER_SYMBOL_ERRORS] = 9;
	assert_int_equal(port_write_guids(host(2), 0, (uint64_t[GUID_BLOCK]){ 1, 0xabc }), 0);

	const struct device *device = subnet_node_device(host(2)->node);
	const struct port *port = hca_port(device->hca, 1);

	assert_int_equal(device_port_counters(device, 1)->values[COUNTER_SYMBOL_ERRORS], 9);
	assert_int_equal(port->lid, lid_of(2));
	assert_int_equal(be64toh(port->gids[0].gid.global.interface_id), port->guid);
	assert_int_equal(be64toh(port->gids[1].gid.global.interface_id), 0xabc);
	set_pkeys(host(2), 0x7fff, 0x8005);
	assert_int_equal(port->pkeys[1], 0x8005);
}

static void wide_blocks_may_be_written_from_the_top_down(UNUSED void **state)
{
	const uint32_t low = 0x8000, high = low + 500;
	struct subnet_node *node = hub(0);
	uint8_t ports[LINEAR_BLOCK];

	fabric->subnet->traits = opa_link_layer.subnet;
	fabric->subnet->forwarding = FORWARDING_LINEAR;
	node->tables->linear_top = WIDE_LINEAR_CAPACITY - 1;
	for (uint32_t block = high; block-- > low;) {
		memset(ports, (int)(block % 3), sizeof(ports));
		assert_int_equal(switch_write_linear(node, block, ports), 0);
		assert_in_range(node->tables->linear.length, 1, 2 * (high - block) * LINEAR_BLOCK);
	}
	for (uint32_t block = low - 1; block <= high; block++)
		assert_int_equal(switch_unicast_port(node, block * LINEAR_BLOCK + 5),
				 block < low || block == high ? NO_PORT : block % 3);
}

#define RING_TEST(test) cmocka_unit_test_setup_teardown(test, set_up_linear, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		RING_TEST(packets_follow_the_linear_table),
		RING_TEST(omni_path_follows_the_channel_maps),
		RING_TEST(a_switch_takes_its_own_lid),
		RING_TEST(a_loop_ends_in_a_counted_drop),
		cmocka_unit_test_setup_teardown(the_random_table_has_ranges_and_a_default,
						set_up_random, tear_down),
		cmocka_unit_test_setup_teardown(wide_blocks_may_be_written_from_the_top_down,
						set_up_random, tear_down),
		RING_TEST(multicast_uses_the_table_or_else_the_default_ports),
		RING_TEST(flows_spread_over_the_active_ports_of_a_group),
		RING_TEST(switches_enforce_partitions_when_told_to),
		RING_TEST(lanes_and_mtus_limit_what_passes),
		RING_TEST(a_link_trains_to_what_both_ends_enable),
		RING_TEST(a_route_is_direct_only_if_everything_arrives),
		RING_TEST(a_late_device_mirrors_its_port),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
