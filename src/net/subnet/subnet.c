#include "net/subnet/subnet.h"

#include "core/registry.h"
#include "net/fabric.h"
#include "net/subnet/link_state.h"
#include "net/subnet/switch_tables.h"
#include "proto/mad/smp_port.h"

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

enum ibv_mtu subnet_mtu_cap(const struct subnet *subnet)
{
	if (subnet->is_opa && !(subnet->fabric && subnet->fabric->options.machine.mtu))
		return (enum ibv_mtu)LINK_MTU_10240;
	return subnet->fabric ? machine_mtu(&subnet->fabric->options.machine) : IBV_MTU_4096;
}

static void start_port(struct subnet_node *node, uint8_t number)
{
	const struct subnet *subnet = node->subnet;
	const struct topology_port *facts = topology_port(&subnet->topology, node->index, number);
	struct subnet_port *port = &node->ports[number];

	*port = (struct subnet_port){
		.node = node,
		.number = number,
		.lid = subnet->opa.first_lid ? 0 : facts->lid,
		.lmc = facts->lmc,
		.gid_prefix = GID_DEFAULT_PREFIX,
		.subnet_timeout = SUBNET_TIMEOUT_AT_START,
		.neighbor_mtu = (uint8_t)subnet_mtu_cap(subnet),
		.operational_vls = VL_CODE_FOR_8,
		.hoq_life = HOQ_LIFE_FOR_EVER,
		.vl_stall_count = VL_STALL_COUNT_AT_START,
	};
	if (facts->peer_node != NO_NODE)
		port->peer = &subnet->ports[subnet->topology.nodes[facts->peer_node].first_port +
					    facts->peer_port];
	if (subnet_port_is_end(port))
		port->capabilities =
			node->kind == NODE_SWITCH ? SWITCH_CAPABILITIES : ADAPTER_CAPABILITIES;
	subnet_port_power_on(port);
}

bool subnet_start_node(struct subnet *subnet, uint32_t index)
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

struct subnet *subnet_create(struct fabric *fabric, struct topology *topology,
			     enum forwarding forwarding)
{
	struct subnet *subnet = malloc(sizeof(*subnet));

	if (!subnet) {
		topology_destroy(topology);
		return NULL;
	}
	*subnet = (struct subnet){
		.fabric = fabric,
		.topology = *topology,
		.forwarding = forwarding,
		.is_opa = fabric && fabric->options.link_layer == LINK_LAYER_OPA,
		.opa = fabric ? fabric->options.opa : (struct opa_options){ 0 },
		.nodes = calloc(topology->node_count + SUBNET_SPARE_HOSTS, sizeof(*subnet->nodes)),
		.ports = calloc(topology->port_count + 2 * SUBNET_SPARE_HOSTS,
				sizeof(*subnet->ports)),
	};
	*topology = (struct topology){ 0 };

	bool started = subnet->nodes && subnet->ports;

	for (uint32_t index = 0; started && index < subnet->topology.node_count; index++)
		started = subnet_start_node(subnet, index);
	if (started)
		return subnet;
	subnet_destroy(subnet);
	return NULL;
}

void subnet_destroy(struct subnet *subnet)
{
	for (uint32_t i = 0; subnet->ports && i < subnet->topology.port_count; i++) {
		free(subnet->ports[i].tables);
		free(subnet->ports[i].channels);
		free(subnet->ports[i].counters);
		free(subnet->ports[i].lane_counts);
		free(subnet->ports[i].agent);
		free(subnet->ports[i].queues);
	}
	for (uint32_t i = 0; subnet->nodes && i < subnet->topology.node_count; i++) {
		if (subnet->nodes[i].tables)
			switch_tables_release(subnet->nodes[i].tables);
		free(subnet->nodes[i].tables);
	}
	free(subnet->ports);
	free(subnet->nodes);
	topology_destroy(&subnet->topology);
	free(subnet);
}

void subnet_reroute(struct subnet *subnet)
{
	registry_reroute(subnet->fabric->registry);
}

struct port_counters *subnet_port_counters(struct subnet_port *port)
{
	if (port->node->device && subnet_port_is_end(port))
		return device_port_counters(port->node->device, subnet_device_port(port));
	if (!port->counters)
		port->counters = calloc(1, sizeof(*port->counters));
	return port->counters ? port->counters : &port->node->subnet->lost_counts;
}
