#include "fabric/fabric.h"

#include "adapter/adapter.h"
#include "base/netdev.h"
#include "fabric/capture.h"
#include "fabric/gsi.h"
#include "fabric/link.h"
#include "fabric/route.h"
#include "fabric/wire.h"
#include "hca/control/registry.h"
#include "transport/engine.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define FABRIC_MAX_NODES 4096
#define NODES_PER_SUBNET 254
#define RXE_VENDOR_ID 0xffffff
#define PORT_CAP_IP_BASED_GIDS (UINT32_C(1) << 26)
#define WIDTH_4X 2
#define SPEED_EDR 32

static struct route route_for_registry(void *owner, const struct device *from,
				       const struct path *path)
{
	return fabric_route(owner, from, path);
}

static uint32_t transmit_for_registry(void *owner, struct device *from, uint8_t port,
				      const struct packet *packets, uint32_t count)
{
	const struct fabric *fabric = owner;

	return link_transmit(fabric->link, from, port, packets, count);
}

static bool open_wire(struct fabric *fabric, struct loop *loop, struct error *err)
{
	if (!wire_address_is_set(&fabric->options.wire))
		return true;
	fabric->wire = wire_create(fabric, loop, err);
	return fabric->wire != NULL;
}

struct fabric *fabric_create(struct loop *loop, const struct fabric_options *options,
			     struct error *err)
{
	struct fabric *fabric = calloc(1, sizeof(*fabric));
	const struct registry_hooks hooks = { fabric, adapter_formats, route_for_registry,
					      engine_attend_qp, transmit_for_registry };

	if (fabric)
		fabric->registry = registry_create(loop, &hooks);
	if (!fabric || !fabric->registry) {
		fail(err, errno,
		     "cannot make the fabric's shared memory: %m; it is a sparse file that needs "
		     "`ulimit -f unlimited` and 5 GiB of `ulimit -v`");
		free(fabric);
		return NULL;
	}
	fabric->options = *options;
	fabric->link = link_create(fabric);
	fabric->capture = capture_create(loop, fabric);
	fabric->gsi = gsi_create();
	if (!fabric->link || !fabric->capture || !fabric->gsi)
		fail(err, ENOMEM, "out of memory for the fabric");
	else if (open_wire(fabric, loop, err) && fabric_add_node(fabric, NODE_DEFAULT_NAME, err))
		return fabric;
	fabric_destroy(fabric);
	return NULL;
}

void fabric_destroy(struct fabric *fabric)
{
	for (uint32_t index = 0; index < fabric->node_count; index++) {
		struct node *node = fabric->nodes[index];

		for (uint32_t i = 0; i < node->device_count; i++)
			device_destroy(node->devices[i]);
		free(node);
	}
	free(fabric->nodes);
	if (fabric->wire)
		wire_destroy(fabric->wire);
	gsi_destroy(fabric->gsi);
	if (fabric->link)
		link_destroy(fabric->link);
	if (fabric->capture)
		capture_destroy(fabric->capture);
	gid_index_destroy(&fabric->gids);
	registry_destroy(fabric->registry);
	free(fabric);
}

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

static void start_roce_port(struct port *port, const struct node *node, uint64_t guid)
{
	*port = (struct port){
		.number = port->number,
		.link_layer = IBV_LINK_LAYER_ETHERNET,
		.state = IBV_PORT_ACTIVE,
		.phys_state = PORT_PHYS_LINK_UP,
		.active_width = WIDTH_4X,
		.active_speed = SPEED_EDR,
		.max_mtu = IBV_MTU_4096,
		.active_mtu = IBV_MTU_4096,
		.cap_flags = IBV_PORT_CM_SUP | PORT_CAP_IP_BASED_GIDS,
		.guid = guid,
		.interface_index = NETDEV_INDEX,
		.gid_count = HCA_GIDS,
		.pkey_count = 1,
		.pkeys = { PKEY_DEFAULT },
	};
	port_gid_update(port, 0,
			&(struct gid_entry){ gid_from_guid(GID_DEFAULT_PREFIX, guid),
					     IBV_GID_TYPE_ROCE_V2 });
	port_gid_update(port, NODE_PUBLIC_GID_INDEX,
			&(struct gid_entry){ node_public_gid(node), IBV_GID_TYPE_ROCE_V2 });
}

/* As rxe does, the port belongs to the interface that carries its packets, so programs find the
 * right routes there. They pass over a loopback interface, so ours stands in for that. */
static void attach_to_wire(struct port *port, struct node *node)
{
	const struct wire_interface *interface = wire_interface(node->fabric->wire);
	const struct gid_entry loopback = { gid_from_ipv4(node->address), IBV_GID_TYPE_ROCE_V2 };

	port->active_mtu = interface->mtu;
	if (!gid_is_ipv4(&node->fabric->options.wire.gid))
		port_gid_update(port, NODE_PUBLIC_GID_INDEX + 1, &loopback);
	if (interface->is_loopback)
		return;
	port->interface_index = interface->index;
	memcpy(node->interface, interface->name, sizeof(node->interface));
}

static bool equip_node(struct node *node)
{
	/* No address ends in 0 or 255, which programs take for networks and broadcasts. */
	const uint8_t subnet = (uint8_t)(node->index / NODES_PER_SUBNET);
	const uint8_t host = (uint8_t)(node->index % NODES_PER_SUBNET + 1);

	node->address.s_addr = htonl(NODE_NETWORK | (uint32_t)subnet << 8 | host);
	memcpy(node->mac, (uint8_t[]){ 0x06, 'v', 'f', 1, subnet, host }, sizeof(node->mac));
	(void)snprintf(node->interface, sizeof(node->interface), "%s", NETDEV_NAME);

	const uint64_t guid = guid_from_mac(node->mac);
	const struct device_identity identity = { .name = "rxe0",
						  .kind = ADAPTER_RXE,
						  .guid = guid,
						  .system_guid = guid,
						  .vendor_id = RXE_VENDOR_ID,
						  .port_count = 1 };
	struct device *device = device_create(node->fabric->registry, &identity);

	if (!device)
		return false;
	device->node = node;
	start_roce_port(&device->hca->ports[0], node, guid);
	if (node_has_wire(node))
		attach_to_wire(&device->hca->ports[0], node);
	node->devices[node->device_count++] = device;
	return true;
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

struct node *fabric_add_node(struct fabric *fabric, const char *name, struct error *err)
{
	if (check_new_name(fabric, name, err))
		return NULL;

	struct node **nodes =
		reallocarray(fabric->nodes, fabric->node_count + 1, sizeof(struct node *));
	struct node *node = nodes ? malloc(sizeof(*node)) : NULL;

	if (nodes)
		fabric->nodes = nodes;
	if (node)
		*node = (struct node){ .fabric = fabric, .index = fabric->node_count };
	if (!node || !equip_node(node)) {
		free(node);
		fail(err, ENOMEM, "out of memory for node \"%s\"", name);
		return NULL;
	}
	(void)snprintf(node->name, sizeof(node->name), "%s", name);
	nodes[fabric->node_count++] = node;
	registry_reroute(fabric->registry);
	return node;
}
