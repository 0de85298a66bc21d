/* net/node.c: makes a fabric's nodes, and finds the one that a name means. */
#include "base/netdev.h"
#include "core/registry.h"
#include "fault/faults.h"
#include "net/eth/eth.h"
#include "net/fabric.h"
#include "net/subnet/subnet.h"
#include "net/wire/wire.h"
#include "providers/adapters.h"
#include "topology/topology.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define COUNTED_DIGITS 9

static void round_limit(struct limits *limits, int which, uint64_t least)
{
	limits->lowered[which] = MAX(power_of_two_below(limit_value(limits, which)), least);
}

struct limits machine_limits(const struct machine *machine)
{
	const uint32_t least = adapters[machine->adapter]->least_ring;
	struct limits limits = machine->limits;

	if (least) {
		round_limit(&limits, LIMIT_QP_WR, least);
		round_limit(&limits, LIMIT_CQE, least);
		round_limit(&limits, LIMIT_SRQ_WR, 1);
		round_limit(&limits, LIMIT_SGE, 1);
		round_limit(&limits, LIMIT_SRQ_SGE, 1);
	}
	return limits;
}

void machine_name_device(const struct machine *machine, uint32_t index,
			 char name[IBV_SYSFS_NAME_MAX])
{
	const char *first = machine_first_name(machine);
	int stem = (int)strlen(first);
	int digits = 0;

	for (; stem && digits < COUNTED_DIGITS && isdigit((unsigned char)first[stem - 1]); stem--)
		digits++;
	/* A precision of 0 prints nothing for 0, so a first name without a number stays so. */
	(void)snprintf(name, IBV_SYSFS_NAME_MAX, "%.*s%.*lu", stem, first, digits,
		       strtoul(first + stem, NULL, 10) + index);
}

#define FABRIC_MAX_NODES 4096
#define PORT_CAP_IP_BASED_GIDS (UINT32_C(1) << 26)
#define WIDTH_4X 2
#define VERBS_SPEED_EDR 32

/* As 0x0123456789abcdef, 0123456789abcdef or 0123:4567:89ab:cdef. 0 if it is not a GUID. */
static uint64_t parse_guid(const char *text)
{
	const bool prefixed = strncasecmp(text, "0x", 2) == 0;
	char digits[17];
	size_t count = 0;

	for (text += prefixed ? 2 : 0; *text && count < 16; text++)
		if (*text != ':')
			digits[count++] = *text;
	digits[count] = '\0';
	if (*text || strspn(digits, "0123456789abcdefABCDEF") != count || (!prefixed && count < 15))
		return 0;
	return strtoull(digits, NULL, 16);
}

static bool has_name_or_guid(const struct node *node, const char *name, uint64_t guid)
{
	for (uint32_t i = 0; i < node->device_count; i++)
		if (node->devices[i]->identity.guid == guid)
			return true;
	return strcmp(node->name, name) == 0;
}

bool node_is_called(const struct node *node, const char *name_or_guid)
{
	if (node->place)
		return topology_node_fits(&node->place->subnet->topology, node->place->index,
					  name_or_guid);
	return has_name_or_guid(node, name_or_guid, parse_guid(name_or_guid));
}

struct node *fabric_find_node(const struct fabric *fabric, const char *name_or_guid)
{
	const uint64_t guid = parse_guid(name_or_guid);

	for (uint32_t index = 0; index < fabric->node_count; index++)
		if (has_name_or_guid(fabric->nodes[index], name_or_guid, guid))
			return fabric->nodes[index];
	return NULL;
}

/* The modified EUI-64 form, as RoCE adapters derive it. */
static uint64_t guid_from_mac(const uint8_t mac[6])
{
	const uint8_t bytes[8] = { mac[0] ^ 2, mac[1], mac[2], 0xff, 0xfe, mac[3], mac[4], mac[5] };
	uint64_t guid;

	memcpy(&guid, bytes, sizeof(guid));
	return be64toh(guid);
}

static uint64_t guid_of_rail(const uint8_t node_mac[6], uint8_t rail)
{
	uint8_t mac[6];

	memcpy(mac, node_mac, sizeof(mac));
	mac[NETDEV_RAIL_BYTE] += rail;
	return guid_from_mac(mac);
}

static void start_roce_port(const struct device *device, struct port *port, uint8_t rail)
{
	struct node *node = device->node;

	*port = (struct port){
		.number = port->number,
		.rail = rail,
		.link_layer = IBV_LINK_LAYER_ETHERNET,
		.state = IBV_PORT_ACTIVE,
		.phys_state = PORT_PHYS_LINK_UP,
		.active_width = WIDTH_4X,
		.active_speed = VERBS_SPEED_EDR,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = machine_mtu(&node->fabric->options.machine),
		.cap_flags = IBV_PORT_CM_SUP | PORT_CAP_IP_BASED_GIDS,
		.guid = guid_of_rail(node->mac, rail),
		.interface_index = netdev_index(netdev_link(rail, 0)),
		.gid_count = (uint8_t)function_share(device->identity.function, HCA_GIDS),
		.pkey_count = 1,
		.pkeys = { PKEY_DEFAULT },
	};
	gid_table_fill(node, port);
}

/* As rxe does, the port belongs to the interface that carries its packets, so programs find the
 * right routes there. They pass over a loopback interface, so ours stands in for that. */
static void attach_to_wire(struct port *port, struct node *node)
{
	const struct wire_interface *interface = wire_interface(node->fabric->wire);
	const struct gid_entry loopback = { gid_from_ipv4(node->address), IBV_GID_TYPE_ROCE_V2, 0 };

	port->active_mtu = MIN(port->active_mtu, interface->mtu);
	if (!gid_is_ipv4(&node->fabric->options.wire.gid))
		port_gid_update(port, NODE_PUBLIC_GID_INDEX + 1, &loopback);
	if (interface->is_loopback)
		return;
	port->interface_index = interface->index;
	memcpy(node->interface, interface->name, sizeof(node->interface));
}

struct in_addr node_address_of(uint32_t host_number)
{
	/* No address ends in 0 or 255, which programs take for networks and broadcasts. */
	return (struct in_addr){ htonl(NODE_NETWORK | host_number / NODES_PER_NETWORK << 8 |
				       (host_number % NODES_PER_NETWORK + 1)) };
}

static void make_mac(uint8_t mac[6], uint32_t host_number)
{
	const uint32_t address = ntohl(node_address_of(host_number).s_addr);

	memcpy(mac, (uint8_t[]){ 0x06, 'v', 'f', 1, (uint8_t)(address >> 8), (uint8_t)address }, 6);
}

static void add_device(struct node *node, struct device *device)
{
	device->node = node;
	(void)snprintf(device->hca->label, sizeof(device->hca->label), "node %s %s", node->name,
		       device->identity.name);
	node->devices[node->device_count++] = device;
}

struct node *node_create(struct fabric *fabric, const char *name, uint32_t host_number,
			 const struct device_identity *identity)
{
	struct node **nodes =
		reallocarray(fabric->nodes, fabric->node_count + 1, sizeof(struct node *));

	if (!nodes)
		return NULL;
	fabric->nodes = nodes;

	struct node *node = host_number < NODE_ADDRESSES ? malloc(sizeof(*node)) : NULL;
	struct device *device = node ? device_create(fabric->registry, identity) : NULL;

	if (!device) {
		free(node);
		return NULL;
	}
	*node = (struct node){ .fabric = fabric,
			       .index = fabric->node_count,
			       .interface = NETDEV_NAME,
			       .link_count = 1,
			       .address = node_address_of(host_number) };
	(void)snprintf(node->name, sizeof(node->name), "%s", name);
	make_mac(node->mac, host_number);
	add_device(node, device);
	nodes[fabric->node_count++] = node;
	return node;
}

static struct node *no_room(const char *name, struct error *err)
{
	fail(err, ENOMEM,
	     "the fabric has no room for node \"%s\", or is out of memory; use fewer nodes at once",
	     name);
	return NULL;
}

static struct device_identity roce_identity(const struct machine *machine, uint32_t host_number,
					    uint32_t index)
{
	uint8_t mac[6];

	make_mac(mac, host_number);

	const uint64_t guid = guid_of_rail(mac, (uint8_t)(index * machine_ports(machine)));
	const struct adapter *model = adapters[machine->adapter];
	const struct function function = machine_function(machine, index);
	struct device_identity identity = { .adapter = machine->adapter,
					    .guid = guid,
					    .system_guid = guid,
					    .vendor_id = model->vendor_id,
					    .part_id = function.number ? model->pci_virtual_device
								       : model->part_id,
					    .hardware_version = model->hardware_version,
					    .port_count = machine_ports(machine),
					    .function = function,
					    .event_queues = model->event_queues,
					    .service_levels = model->service_levels,
					    .limits = machine_limits(machine) };

	machine_name_device(machine, index, identity.name);
	return identity;
}

/* A node that finds no room for all of its devices keeps those that it has. */
static void add_further_devices(struct node *node, const struct machine *machine)
{
	while (node->device_count < machine_devices(machine)) {
		const struct device_identity identity =
			roce_identity(machine, node->index, node->device_count);
		struct device *device = device_create(node->fabric->registry, &identity);

		if (!device) {
			log_warning("node %s has room for only %u devices", node->name,
				    node->device_count);
			return;
		}
		add_device(node, device);
	}
}

static struct node *add_roce_node(struct fabric *fabric, const char *name,
				  const struct machine *machine, struct error *err)
{
	const struct device_identity identity = roce_identity(machine, fabric->node_count, 0);
	const bool fits =
		fabric->registry->device_count + machine_devices(machine) <= ROOT_MAX_DEVICES;
	struct node *node = fits ? node_create(fabric, name, fabric->node_count, &identity) : NULL;
	uint8_t rail = 0;

	if (!node)
		return no_room(name, err);
	add_further_devices(node, machine);
	for (uint32_t index = 0; index < node->device_count; index++)
		for (uint32_t i = 0; i < identity.port_count; i++)
			start_roce_port(node->devices[index], &node->devices[index]->hca->ports[i],
					rail++);
	if (node_has_wire(node))
		attach_to_wire(&node->devices[0]->hca->ports[0], node);
	registry_reroute(fabric->registry);
	return node;
}

static struct node *node_at(struct subnet_node *place, struct error *err)
{
	const struct device *device = subnet_node_device(place);

	return device ? device->node : no_room(subnet_node_name(place), err);
}

static struct node *add_host(struct subnet *subnet, const char *name, struct error *err)
{
	struct subnet_node *place = star_add_host(subnet, name, err);

	return place ? node_at(place, err) : NULL;
}

int node_check_name(const char *name, struct error *err)
{
	static const char allowed[] =
		"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
	const size_t length = strlen(name);

	if (parse_guid(name))
		return 0;
	if (!length || length > NODE_NAME_MAX || strspn(name, allowed) != length || name[0] == '-')
		return fail(
			err, EINVAL,
			"a node's name is 1 to %d letters, digits, dots, dashes and underscores, "
			"and does not begin with a dash",
			NODE_NAME_MAX);
	return 0;
}

static int check_new_name(const struct fabric *fabric, const char *name, struct error *err)
{
	if (parse_guid(name))
		return fail(
			err, EINVAL,
			"no node has the GUID %s; `verbfab nodes` lists them, and a name adds one",
			name);
	if (node_check_name(name, err))
		return -EINVAL;
	if (fabric->node_count == FABRIC_MAX_NODES)
		return fail(err, ENOSPC, "the fabric already has %d nodes; use one of those",
			    FABRIC_MAX_NODES);
	return 0;
}

struct node *fabric_add_node_with(struct fabric *fabric, const char *name,
				  const struct machine *machine, struct error *err)
{
	if (check_new_name(fabric, name, err))
		return NULL;

	struct node *node = fabric->subnet ? add_host(fabric->subnet, name, err)
					   : add_roce_node(fabric, name, machine, err);

	if (node)
		outages_review(fabric->faults);
	return node;
}

struct node *fabric_add_node(struct fabric *fabric, const char *name, struct error *err)
{
	return fabric_add_node_with(fabric, name, &fabric->options.machine, err);
}

struct node *fabric_add_default_node(struct fabric *fabric, struct error *err)
{
	struct subnet *subnet = fabric->subnet;

	if (!fabric->options.topology[0])
		return fabric_add_node(fabric, NODE_DEFAULT_NAME, err);
	for (uint32_t index = 0; index < subnet->topology.node_count; index++)
		if (subnet->nodes[index].kind == NODE_ADAPTER)
			return node_at(&subnet->nodes[index], err);
	return node_at(&subnet->nodes[0], err);
}

struct node *fabric_reach_node(struct fabric *fabric, const char *name, struct error *err)
{
	if (!fabric->subnet) {
		struct node *node = fabric_find_node(fabric, name);

		return node ? node : fabric_add_node(fabric, name, err);
	}

	const int index = topology_lookup(&fabric->subnet->topology, name, err);

	if (index >= 0)
		return node_at(&fabric->subnet->nodes[index], err);
	if (index == -ENOENT && !fabric->options.topology[0])
		return fabric_add_node(fabric, name, err);
	if (err)
		err->code = EINVAL;
	return NULL;
}

struct node *fabric_node_with_address(struct fabric *fabric, struct in_addr address)
{
	struct subnet *subnet = fabric->subnet;

	for (uint32_t index = 0; index < fabric->node_count; index++)
		if (fabric->nodes[index]->address.s_addr == address.s_addr)
			return fabric->nodes[index];
	for (uint32_t index = 0; subnet && index < subnet->topology.node_count; index++)
		if (node_address_of(subnet->nodes[index].host_number).s_addr == address.s_addr)
			return node_at(&subnet->nodes[index], NULL);
	return NULL;
}
