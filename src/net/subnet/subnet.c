/* net/subnet/subnet.c: makes a subnet's nodes and ports, trains its links, and cables new hosts to
 * a star. */
#include "net/subnet/subnet.h"

#include "core/registry.h"
#include "net/fabric.h"
#include "net/subnet/ecmp.h"
#include "net/subnet/marking.h"
#include "net/subnet/tables.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define SUBNET_TIMEOUT_AT_START 18
#define HOQ_LIFE_FOR_EVER 31
#define VL_STALL_COUNT_AT_START 7

enum {
	COMMON_CAPABILITIES = PORT_CAP_NOTICE | PORT_CAP_TRAP | PORT_CAP_SL_MAPPING |
			      PORT_CAP_LED_INFO | PORT_CAP_SYSTEM_GUID | PORT_CAP_EXTENDED_SPEEDS |
			      PORT_CAP_MASK2 | PORT_CAP_DR_NOTICE | PORT_CAP_MASK_NOTICE |
			      PORT_CAP_LOCAL_CHANGES_NOTICE,
	SWITCH_CAPABILITIES =
		COMMON_CAPABILITIES | PORT_CAP_SWITCH_PKEY_TRAP | PORT_CAP_MULTICAST_TOP,
	ADAPTER_CAPABILITIES = COMMON_CAPABILITIES | PORT_CAP_AUTOMATIC_MIGRATION | PORT_CAP_CM |
			       PORT_CAP_CLIENT_REREGISTER,
};

static uint8_t mtu_cap_of(const struct subnet *subnet, const struct machine *machine,
			  const struct topology_port *facts)
{
	const uint8_t cap = (uint8_t)machine->mtu ?: subnet->traits.mtu_cap;

	for (uint8_t mtu = IBV_MTU_256; mtu < cap && mtu <= IBV_MTU_4096; mtu++)
		if (mtu_bytes(mtu) == facts->spec.mtu)
			return mtu;
	return cap;
}

static uint32_t mbps_at(const struct subnet_port *port, struct link_rate rate)
{
	const struct topology_port *facts = subnet_port_facts(port);

	return (uint32_t)MAX(1, (uint64_t)link_rate_mbps(rate) * topology_port_mbps(facts) /
					link_rate_mbps(topology_port_rate(facts)));
}

uint32_t subnet_port_mbps(const struct subnet_port *port)
{
	return MIN(mbps_at(port, (struct link_rate){ port->lanes, port->speed }),
		   port->cap_mbps ?: UINT32_MAX);
}

uint64_t subnet_port_tick_ps(const struct subnet_port *port)
{
	return MAX(PS_PER_BYTE_AT_1_MBPS * port->lanes / subnet_port_mbps(port), 1);
}

const char *subnet_port_rate_name(const struct subnet_port *port, struct link_rate rate,
				  char name[LINK_RATE_NAME_SIZE])
{
	if (fabric_is_managed(port->node->subnet->fabric))
		return link_rate_name(rate, name);
	return ethernet_rate_name(mbps_at(port, rate), name);
}

/* Two lanes came with HDR, so an older port has them only if that is how it runs, or is made to. */
uint8_t subnet_port_widths_supported(const struct subnet_port *port)
{
	const struct topology_port *facts = subnet_port_facts(port);
	unsigned int supported = link_width_of(facts->lanes);

	for (size_t bit = 0; bit < ARRAY_SIZE(LINK_WIDTH_LANES); bit++)
		if (LINK_WIDTH_LANES[bit] < facts->lanes &&
		    (1U << bit != LINK_WIDTH_2X || facts->speed >= SPEED_HDR ||
		     port->limit.lanes == 2))
			supported |= 1U << bit;
	return (uint8_t)supported;
}

uint16_t subnet_port_speeds_supported(const struct subnet_port *port)
{
	return (uint16_t)((2U << subnet_port_facts(port)->speed) - 1);
}

static void set_states(struct subnet_port *port, enum ibv_port_state state,
		       enum port_phys_state phys_state)
{
	port->state = (uint8_t)state;
	port->phys_state = (uint8_t)phys_state;
}

static enum ibv_port_state trained_state(const struct subnet_port *port)
{
	return port->node->subnet->traits.routes_itself ? IBV_PORT_ACTIVE : IBV_PORT_INIT;
}

/* Gives a port whose peer is set the states of power-on, and tells nobody. */
static void subnet_port_power_on(struct subnet_port *port)
{
	const struct topology_port *facts = subnet_port_facts(port);

	port->lanes = facts->lanes;
	port->speed = facts->speed;
	port->widths_enabled = subnet_port_widths_supported(port);
	port->speeds_enabled = subnet_port_speeds_supported(port);
	/* A base port 0 has no link state for a manager to move. */
	if (port->number == 0 && !subnet_node_facts(port->node)->enhanced_port0)
		set_states(port, IBV_PORT_ACTIVE, PORT_PHYS_LINK_UP);
	else if (port->number == 0 || port->peer)
		set_states(port, trained_state(port), PORT_PHYS_LINK_UP);
	else
		set_states(port, IBV_PORT_DOWN, PORT_PHYS_POLLING);
}

static void start_port(struct subnet_node *node, uint8_t number)
{
	const struct subnet *subnet = node->subnet;
	struct topology_port *facts = topology_port(&subnet->topology, node->index, number);
	struct subnet_port *port = &node->ports[number];
	const uint8_t mtu_cap = mtu_cap_of(subnet, &subnet->fabric->options.machine, facts);

	*port = (struct subnet_port){
		.node = node,
		.number = number,
		.lid = subnet->opa.first_lid ? 0 : facts->lid,
		.lmc = facts->lmc,
		.gid_prefix = GID_DEFAULT_PREFIX,
		.subnet_timeout = SUBNET_TIMEOUT_AT_START,
		.mtu_cap = mtu_cap,
		.neighbor_mtu = mtu_cap,
		.operational_vls = VL_CODE_FOR_8,
		.hoq_life = HOQ_LIFE_FOR_EVER,
		.vl_stall_count = VL_STALL_COUNT_AT_START,
	};
	/* Only the user's own manager can object to the topology's GUID, which stored files name.
	 */
	if (subnet->traits.port_guid && subnet->fabric->options.manager == MANAGER_NONE &&
	    node->kind == NODE_ADAPTER && number)
		facts->guid = subnet->traits.port_guid(subnet_node_facts(node)->guid, number);
	if (facts->peer_node != NO_NODE)
		port->peer = &subnet->ports[subnet->topology.nodes[facts->peer_node].first_port +
					    facts->peer_port];
	if (subnet_port_is_end(port))
		port->capabilities =
			node->kind == NODE_SWITCH ? SWITCH_CAPABILITIES : ADAPTER_CAPABILITIES;
	subnet_port_power_on(port);
}

void subnet_fit_card(struct subnet_node *node, const struct machine *machine)
{
	const struct adapter *adapter = fabric_adapter(node->subnet->fabric, machine);
	struct topology_node *facts = &node->subnet->topology.nodes[node->index];

	if (adapter->card && node->kind == NODE_ADAPTER) {
		facts->vendor_id = adapter->vendor_id;
		facts->device_id = (uint16_t)adapter->part_id;
	}
}

/* Powers on the topology's next node. False without memory, which only a switch needs. */
static bool subnet_start_node(struct subnet *subnet, uint32_t index)
{
	const struct topology_node *facts = &subnet->topology.nodes[index];
	struct subnet_node *node = &subnet->nodes[index];
	const bool is_switch = facts->kind == NODE_SWITCH;

	*node = (struct subnet_node){
		.subnet = subnet,
		.index = index,
		.kind = facts->kind,
		.port_count = facts->port_count,
		.ports = &subnet->ports[facts->first_port],
		/* Hosts have the first addresses, whatever the order of the file. */
		.host_number = is_switch ? NODE_ADDRESSES - 1 - subnet->switch_count
					 : index - subnet->switch_count,
	};
	node->ordinal = (uint16_t)(NODE_ADDRESSES - 1 - node->host_number);
	for (uint32_t number = 0; number <= node->port_count; number++)
		start_port(node, (uint8_t)number);
	if (!is_switch)
		return true;
	subnet->switch_count++;
	node->tables = malloc(sizeof(*node->tables));
	if (node->tables)
		switch_tables_init(node->tables);
	return node->tables != NULL;
}

/* The addresses that a topology's file has are a manager's, and count for nothing here. */
static void take_own_address(struct subnet_port *port)
{
	port->lid = subnet_port_is_end(port) ? ecmp_address(port) : 0;
	port->lmc = 0;
}

static bool start_own_routing(struct subnet *subnet, uint32_t node_count)
{
	const struct fabric_options *options = &subnet->fabric->options;

	subnet->least_trunk_mtu = IBV_MTU_4096;
	for (uint32_t index = 0; index < node_count; index++) {
		const struct subnet_node *node = &subnet->nodes[index];

		for (uint32_t number = 0; number <= node->port_count; number++) {
			struct subnet_port *port = &node->ports[number];

			take_own_address(port);
			if (port->peer && !subnet_port_is_end(port) &&
			    !subnet_port_is_end(port->peer))
				subnet->least_trunk_mtu =
					MIN(subnet->least_trunk_mtu, port->neighbor_mtu);
		}
	}
	subnet->ecmp = ecmp_create(subnet, options->has_seed ? options->seed : 0);
	return subnet->ecmp && subnet->traits.start(subnet);
}

struct subnet *subnet_create(struct fabric *fabric, struct topology *topology)
{
	const uint32_t node_count = topology->node_count;
	const uint32_t port_room = topology->port_count + 2 * SUBNET_SPARE_HOSTS;
	struct subnet *subnet = malloc(sizeof(*subnet));

	if (!subnet) {
		topology_destroy(topology);
		return NULL;
	}
	*subnet = (struct subnet){
		.fabric = fabric,
		.topology = *topology,
		.registry = fabric->registry,
		.generation = 1,
		.forwarding = fabric->options.forwarding,
		.traits = fabric->link_layer->subnet,
		.opa = fabric->options.opa,
		.port_room = port_room,
	};
	subnet->nodes = calloc(node_count + SUBNET_SPARE_HOSTS, sizeof(*subnet->nodes));
	subnet->ports = calloc(port_room, sizeof(*subnet->ports));
	*topology = (struct topology){ 0 };

	bool started = subnet->nodes && subnet->ports;

	for (uint32_t index = 0; started && index < node_count; index++) {
		started = subnet_start_node(subnet, index);
		subnet_fit_card(&subnet->nodes[index], &fabric->options.machine);
	}
	if (started && (subnet->traits.routes_itself ? start_own_routing(subnet, node_count)
						     : marking_start(subnet)))
		return subnet;
	subnet_destroy(subnet);
	return NULL;
}

void subnet_destroy(struct subnet *subnet)
{
	if (subnet->traits.stop)
		subnet->traits.stop(subnet);
	ecmp_destroy(subnet->ecmp);
	for (uint32_t i = 0; subnet->ports && i < subnet->topology.port_count; i++) {
		free(subnet->ports[i].tables);
		free(subnet->ports[i].channels);
		free(subnet->ports[i].counters);
		free(subnet->ports[i].lane_counts);
		free(subnet->ports[i].agent);
		free(subnet->ports[i].agent_tables);
		free(subnet->ports[i].congestion);
	}
	for (uint32_t i = 0; subnet->nodes && i < subnet->topology.node_count; i++) {
		if (subnet->nodes[i].tables)
			switch_tables_release(subnet->nodes[i].tables);
		free(subnet->nodes[i].tables);
		free(subnet->nodes[i].marking);
	}
	free(subnet->default_cct);
	free(subnet->ports);
	free(subnet->nodes);
	topology_destroy(&subnet->topology);
	free(subnet);
}

struct port_counters *subnet_port_counters(struct subnet_port *port)
{
	if (port->node->device && subnet_port_is_end(port))
		return device_port_counters(port->node->device, subnet_device_port(port));
	if (!port->counters)
		port->counters = calloc(1, sizeof(*port->counters));
	return port->counters ? port->counters : &port->node->subnet->lost_counts;
}

struct subnet_port *subnet_port_of(const struct device *device, uint8_t number)
{
	struct subnet_node *place = device->place;

	if (!place || !hca_port(device->hca, number))
		return NULL;
	return &place->ports[place->kind == NODE_SWITCH ? 0 : number];
}

const char *subnet_node_name(const struct subnet_node *node)
{
	return topology_display_name(&node->subnet->topology, node->index);
}

void subnet_port_fit_mtu(struct subnet_port *port, const struct machine *machine)
{
	const uint8_t cap = mtu_cap_of(port->node->subnet, machine, subnet_port_facts(port));

	if (port->mtu_cap == cap)
		return;
	port->mtu_cap = port->neighbor_mtu = cap;
	if (!port->peer) {
		subnet_port_changed(port);
		return;
	}
	port->neighbor_mtu = port->peer->neighbor_mtu = MIN(cap, port->peer->mtu_cap);
	subnet_port_enter(port, IBV_PORT_DOWN);
}

/* The best that both ends and the cable allow. No lanes if they have no width or no speed in
 * common. */
static struct link_rate best_rate(const struct subnet_port *port)
{
	unsigned int speeds = port->speeds_enabled & port->peer->speeds_enabled;
	unsigned int widths = port->widths_enabled & port->peer->widths_enabled;

	if (port->limit.lanes) {
		speeds &= (2U << port->limit.speed) - 1;
		for (size_t bit = 0; bit < ARRAY_SIZE(LINK_WIDTH_LANES); bit++)
			if (LINK_WIDTH_LANES[bit] > port->limit.lanes)
				widths &= ~(1U << bit);
	}
	return speeds ? (struct link_rate){ link_widest((uint8_t)widths), log2_floor(speeds) }
		      : (struct link_rate){ 0 };
}

static bool negotiate(struct subnet_port *port, struct subnet_port *peer)
{
	const struct link_rate rate = best_rate(port);

	if (!rate.lanes)
		return false;
	port->lanes = peer->lanes = rate.lanes;
	port->speed = peer->speed = rate.speed;
	return true;
}

/* Tells everyone that a link went down or came up. */
static void announce(struct subnet_port *port)
{
	struct subnet_port *const ends[] = { port, port->peer };
	const struct subnet *subnet = port->node->subnet;

	if (subnet->ecmp && !subnet_port_is_end(port) && !subnet_port_is_end(port->peer))
		ecmp_forget(subnet->ecmp);
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		if (ends[i]->node->tables)
			ends[i]->node->tables->port_state_change = true;
		subnet_port_changed(ends[i]);
	}
	for (size_t i = 0; i < ARRAY_SIZE(ends); i++) {
		if (subnet->agent)
			subnet->agent->link_changed(ends[i]);
		if (subnet->link_changed)
			subnet->link_changed(subnet->link_watcher, ends[i]);
	}
}

/* Leaves the port in `phys_state`, and the far end of a link that was up polling. */
static void take_down(struct subnet_port *port, enum port_phys_state phys_state)
{
	const bool was_up = port->phys_state == PORT_PHYS_LINK_UP;

	set_states(port, IBV_PORT_DOWN, phys_state);
	if (!was_up) {
		subnet_port_changed(port);
		return;
	}
	set_states(port->peer, IBV_PORT_DOWN, PORT_PHYS_POLLING);
	subnet_port_counters(port)->values[COUNTER_LINK_DOWNED]++;
	subnet_port_counters(port->peer)->values[COUNTER_LINK_DOWNED]++;
	announce(port);
}

static void try_training(struct subnet_port *port)
{
	struct subnet_port *peer = port->peer;

	if (!peer || port->unplugged || port->phys_state != PORT_PHYS_POLLING ||
	    peer->phys_state != PORT_PHYS_POLLING || !negotiate(port, peer))
		return;
	set_states(port, trained_state(port), PORT_PHYS_LINK_UP);
	set_states(peer, trained_state(peer), PORT_PHYS_LINK_UP);
	announce(port);
}

bool subnet_port_may_enter(const struct subnet_port *port, enum ibv_port_state state)
{
	return state == IBV_PORT_DOWN ||
	       (state == IBV_PORT_ARMED && port->state == IBV_PORT_INIT) ||
	       (state == IBV_PORT_ACTIVE && port->state == IBV_PORT_ARMED);
}

void subnet_port_enter(struct subnet_port *port, enum ibv_port_state state)
{
	if (state != IBV_PORT_DOWN) {
		port->state = (uint8_t)state;
		subnet_port_changed(port);
	} else if (port->phys_state != PORT_PHYS_DISABLED) {
		subnet_port_train(port);
	}
}

void subnet_port_disable(struct subnet_port *port)
{
	if (port->number)
		take_down(port, PORT_PHYS_DISABLED);
}

void subnet_port_train(struct subnet_port *port)
{
	if (port->number == 0) {
		subnet_port_power_on(port);
		subnet_port_changed(port);
		return;
	}
	take_down(port, PORT_PHYS_POLLING);
	try_training(port);
}

void subnet_port_plug(struct subnet_port *port, bool plugged)
{
	if (!port->peer)
		return;
	port->unplugged = port->peer->unplugged = !plugged;
	if (plugged)
		try_training(port);
	else if (port->phys_state == PORT_PHYS_LINK_UP)
		take_down(port, PORT_PHYS_POLLING);
}

/* A width that the port gains by this starts enabled. */
static void set_limit(struct subnet_port *port, struct link_rate most)
{
	const unsigned int disabled = subnet_port_widths_supported(port) & ~port->widths_enabled;

	port->limit = most;
	port->widths_enabled = (uint8_t)(subnet_port_widths_supported(port) & ~disabled);
}

void subnet_port_limit(struct subnet_port *port, struct link_rate most)
{
	const struct link_rate before = best_rate(port);

	set_limit(port, most);
	set_limit(port->peer, most);
	if (link_rates_equal(best_rate(port), before))
		return;
	if (port->phys_state == PORT_PHYS_LINK_UP)
		take_down(port, PORT_PHYS_POLLING);
	try_training(port);
}

/* Locally administered, and far enough apart for each port to have the next. */
#define SWITCH_GUID UINT64_C(0x0276660000000000)
#define STAR_VENDOR_ID 0xffffff /* no vendor's */
#define GUID_STEP 0x10
#define STAR_LANES 4

int star_make_topology(struct topology *topology, uint8_t ports, struct error *err)
{
	const struct topology_node hub = { .guid = SWITCH_GUID,
					   .system_guid = SWITCH_GUID,
					   .vendor_id = STAR_VENDOR_ID,
					   .kind = NODE_SWITCH,
					   .port_count = ports,
					   .name = (char[]){ "switch" },
					   .description = "switch" };
	const int index = topology_add_node(topology, &hub, err);

	for (uint32_t number = 0; index >= 0 && number <= hub.port_count; number++) {
		topology_port(topology, 0, number)->lanes = STAR_LANES;
		topology_port(topology, 0, number)->speed = SPEED_EDR;
	}
	return MIN(index, 0);
}

/* The ports of the switch are taken in order. */
static uint8_t star_ports_taken(const struct subnet *subnet)
{
	uint8_t taken = 0;

	while (taken < subnet->nodes[0].port_count && subnet->nodes[0].ports[taken + 1].peer)
		taken++;
	return taken;
}

static int star_add_adapter(struct subnet *subnet, const char *name, const struct machine *machine,
			    uint32_t which, struct error *err)
{
	const uint8_t taken = star_ports_taken(subnet);
	const uint64_t guid = SWITCH_GUID + (taken + UINT64_C(1)) * GUID_STEP;
	char device[IBV_SYSFS_NAME_MAX], own_name[NODE_NAME_MAX + 1 + sizeof(device)];
	struct topology_node adapter = { .guid = guid,
					 .system_guid = guid,
					 .vendor_id = STAR_VENDOR_ID,
					 .kind = NODE_ADAPTER,
					 .port_count = machine_ports(machine),
					 .name = own_name };

	subnet_name_adapter(subnet, machine, which, device);
	(void)snprintf(own_name, sizeof(own_name), "%s %s", name, device);
	memcpy(adapter.description, own_name, strnlen(own_name, DESCRIPTION_BYTES));
	own_name[strlen(name)] = machine_adapters(machine) > 1 ? '/' : '\0';

	const int index = topology_add_node(&subnet->topology, &adapter, err);

	if (index < 0)
		return index;
	for (uint8_t number = 1; number <= adapter.port_count; number++) {
		const struct port_ref hub = { 0, (uint8_t)(taken + number) };
		const struct topology_port *offered =
			topology_port(&subnet->topology, hub.node, hub.port);

		topology_connect(&subnet->topology, hub,
				 (struct port_ref){ (uint32_t)index, number }, offered->lanes,
				 offered->speed);
		topology_port(&subnet->topology, (uint32_t)index, number)->spec = offered->spec;
	}
	subnet_start_node(subnet, (uint32_t)index);
	for (uint8_t number = 1; number <= adapter.port_count; number++) {
		struct subnet_port *port = &subnet->nodes[index].ports[number];

		port->peer->peer = port;
		if (subnet->ecmp)
			take_own_address(port);
		set_states(port, IBV_PORT_DOWN, PORT_PHYS_POLLING);
		subnet_port_plug(port, true);
	}
	return index;
}

struct subnet_node *star_add_host(struct subnet *subnet, const char *name,
				  const struct machine *machine, struct error *err)
{
	const uint32_t first = subnet->topology.node_count;

	if (star_ports_taken(subnet) + machine_adapters(machine) * machine_ports(machine) >
	    subnet->nodes[0].port_count) {
		fail(err, ENOSPC,
		     "all %d ports of the fabric's one switch are taken; use one of those nodes, "
		     "or start a larger fabric with --topology",
		     subnet->nodes[0].port_count);
		return NULL;
	}
	for (uint32_t i = 0; i < machine_adapters(machine); i++) {
		if (star_add_adapter(subnet, name, machine, i, err) < 0)
			return NULL;
		if (i && !topology_join_host(&subnet->topology, first, first + i, name)) {
			node_no_room(name, err);
			return NULL;
		}
	}
	return &subnet->nodes[first];
}
