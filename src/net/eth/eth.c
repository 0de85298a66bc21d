/* net/eth/eth.c: the nodes, cables and routes of an Ethernet fabric. */
#include "core/qp.h"
#include "net/cable.h"
#include "net/eth/internal.h"
#include "net/wire/wire.h"

#include <netinet/ip.h>

#define PORT_CAP_IP_BASED_GIDS (UINT32_C(1) << 26)
#define WIDTH_4X 2
#define VERBS_SPEED_EDR 32

/* As rxe does, the port belongs to the interface that carries its packets, so programs find the
 * right routes there. They pass over a loopback interface, so ours stands in for that. */
static void attach_to_wire(struct port *port, struct node *node)
{
	const struct wire_interface *interface = wire_interface(node->fabric->wire, port->rail);

	port->active_mtu = MIN(port->active_mtu, interface->mtu);
	if (!interface->is_loopback)
		port->interface_index = interface->index;
}

/* Most of a port is its table of GIDs, whose pages stay untouched. */
void ethernet_start_port(struct device *device, struct port *port)
{
	struct node *node = device->node;
	const struct card *card = device_adapter(device)->card;
	const uint8_t rail = node->rail_count;

	port->traits = node->fabric->link_layer->port;
	port->state = IBV_PORT_ACTIVE;
	port->phys_state = PORT_PHYS_LINK_UP;
	port->active_width = WIDTH_4X;
	port->active_speed = VERBS_SPEED_EDR;
	port->max_mtu = IBV_MTU_4096;
	port->active_mtu = machine_mtu(&node->machine);
	port->cap_flags = IBV_PORT_CM_SUP | PORT_CAP_IP_BASED_GIDS;
	port->guid = node_rail_guid(node->mac, rail);
	port->interface_index = netdev_index(netdev_link(rail, 0));
	port->gid_count = (uint16_t)function_share(device->identity.function,
						   card ? card->roce_gids : HCA_GIDS);
	port->pkey_count = 1;
	port->pkeys[0] = PKEY_DEFAULT;
	if (rail == NETDEV_MAX_RAILS)
		return;
	node_add_rail(node, device, port);
	gid_table_fill(node, port);
	if (rail_has_wire(node, rail))
		attach_to_wire(port, node);
}

static void add_further_devices(struct node *node)
{
	const struct adapter *adapter = fabric_adapter(node->fabric, &node->machine);

	while (node->device_count < machine_devices(&node->machine, adapter)) {
		const struct device_identity identity = machine_function_identity(
			&node->machine, adapter, node->index, node->device_count);

		if (!node_add_device(node, &identity))
			return;
	}
}

static struct node *add_node(struct fabric *fabric, const char *name, const struct machine *machine,
			     struct error *err)
{
	const struct adapter *adapter = fabric_adapter(fabric, machine);
	const struct device_identity identity =
		machine_function_identity(machine, adapter, fabric->node_count, 0);
	const bool fits = fabric->registry->device_count + machine_devices(machine, adapter) <=
			  ROOT_MAX_DEVICES;
	struct node *node =
		fits ? node_create(fabric, name, fabric->node_count, machine, &identity) : NULL;

	if (!node)
		return node_no_room(name, err);
	add_further_devices(node);
	for (uint32_t index = 0; index < node->device_count; index++)
		for (uint32_t i = 0; i < identity.port_count; i++)
			ethernet_start_port(node->devices[index],
					    &node->devices[index]->hca->ports[i]);
	node_interface_name(node, 0, node->interface);
	registry_reroute(fabric->registry);
	return node;
}

static struct node *add_default_node(struct fabric *fabric, struct error *err)
{
	return fabric_add_node(fabric, NODE_DEFAULT_NAME, err);
}

static struct node *node_named(const struct port_name *name, struct error *err UNUSED)
{
	return name->node;
}

static bool device_has_name(const struct device *device, const char *name)
{
	return strcmp(device->identity.name, name) == 0;
}

/* Room for the RoCEv2 headers. It makes the usual 4200 of the largest payload. */
#define HEADER_ROOM 104

/* Programs would be confused to find a wire's address on two interfaces. */
static bool is_on_host_interface(const struct node *node, const struct port *port,
				 const union ibv_gid *gid)
{
	const union ibv_gid known = node_public_gid(node, port->rail);

	return gid_equal(gid, &known) &&
	       port->interface_index != netdev_index(netdev_link(port->rail, 0));
}

static void add_port(struct netdev *netdev, const struct node *node, const struct port *port)
{
	struct gid_entry entry;

	netdev->mtu = MAX(netdev->mtu, mtu_bytes(port->active_mtu) + HEADER_ROOM);
	netdev->carriers |= (uint16_t)((port->state == IBV_PORT_ACTIVE) << port->rail);
	for (uint32_t i = 0; i < port->gid_count; i++)
		if (port_gid_query(port, i, &entry) == 0 &&
		    !is_on_host_interface(node, port, &entry.gid))
			interface_add_address(netdev, &entry.gid,
					      netdev_link(port->rail, entry.vlan));
}

/* As in Linux, each GID of a port is an address of the interface. */
void ethernet_describe_interface(const struct node *node, struct netdev *netdev)
{
	for (uint32_t index = 0; index < node->device_count; index++) {
		const struct hca *hca = node->devices[index]->hca;

		for (uint32_t i = 0; i < hca->port_count; i++)
			add_port(netdev, node, &hca->ports[i]);
	}
}

static int find_ports(const char *name, struct port_name *found, struct error *err UNUSED)
{
	struct node *node = fabric_find_node(found->fabric, name);

	if (!node)
		return -ENOENT;
	found->node = node;
	found->first_port = 1;
	found->port_count = (uint8_t)(node->device_count / node_functions(node) *
				      node->devices[0]->hca->port_count);
	return 0;
}

static bool find_device(const char *name, struct port_name *found)
{
	for (uint32_t i = 0; i < found->node->device_count; i++) {
		if (device_has_name(found->node->devices[i], name)) {
			found->device = found->node->devices[i];
			found->port_count = found->device->hca->port_count;
			return true;
		}
	}
	return false;
}

static struct cable cable_at(const struct port_name *name, uint8_t number)
{
	const struct cable_end end = cable_end_of(name, number);

	return (struct cable){ &hca_port(end.functions[0]->hca, end.port)->holds, name->node->name,
			       end.functions[0], cable_number_of(end.functions[0], end.port) };
}

static void plug_function(struct device *device, uint8_t number, bool plugged)
{
	struct port *port = hca_port(device->hca, number);

	if (plugged == (port->state == IBV_PORT_ACTIVE))
		return;
	port->state = plugged ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
	port->phys_state = plugged ? PORT_PHYS_LINK_UP : PORT_PHYS_POLLING;
	device_port_counters(device, number)->values[COUNTER_LINK_DOWNED] += !plugged;
	registry_reroute(device->registry);
	node_note_carrier(device->node);
	device_raise_event(device, plugged ? IBV_EVENT_PORT_ACTIVE : IBV_EVENT_PORT_ERR, number);
}

static void plug(const struct port_name *name, uint8_t number, bool plugged)
{
	const struct cable_end end = cable_end_of(name, number);

	for (uint32_t i = 0; i < node_functions(name->node); i++)
		plug_function(end.functions[i], end.port, plugged);
}

#define EXTRA_PREFIX UINT64_C(0xfd00fab0e0000000)

/* One event adds an entry and the next takes it away, so the table never fills up. */
bool ethernet_disturb(struct endpoint at, enum ibv_event_type type)
{
	struct port *port = hca_port(at.device->hca, at.port);
	const struct gid_entry extra = { gid_from_guid(EXTRA_PREFIX, port->guid),
					 IBV_GID_TYPE_ROCE_V2, 0 };
	const int index = port_gid_find(port, &extra.gid);

	if (type != IBV_EVENT_GID_CHANGE || node_has_wire(at.device->node))
		return false;
	if (index < 0)
		return gid_table_add(at.device, port, &extra) >= 0;
	gid_table_delete(at.device, port, (uint32_t)index);
	return true;
}

struct packet_ends ethernet_ends_of(struct fabric *fabric, const struct packet *packet)
{
	const struct network_header *network = &packet->network;

	return (struct packet_ends){ ethernet_locate(fabric, &network->sgid),
				     ethernet_locate(fabric, &network->dgid), network->sgid,
				     network->dgid };
}

/* The wire is a UDP socket, which cannot carry RoCE v1. */
static bool is_v1_for_wire(const struct fabric *fabric, const struct path *path, struct endpoint to)
{
	return !to.device && path->plane & PLANE_ROCE_V1 &&
	       wire_reaches(fabric->wire, &path->sgid, &path->address.grh.dgid);
}

struct route ethernet_route(struct fabric *fabric, const struct device *from,
			    const struct path *path)
{
	const union ibv_gid *target = &path->address.grh.dgid;
	const struct port *source = hca_port(from->hca, path->address.port_num);
	const struct endpoint to = ethernet_locate(fabric, target);
	struct route route = { .device = to.device ? to.device->hca->index : 0, .port = to.port };

	/* The source GID may have been deleted. */
	if (!gid_equal(&source->gids[path->address.grh.sgid_index].gid, &path->sgid) ||
	    (to.device && !endpoint_takes(to, target, path->plane)) ||
	    is_v1_for_wire(fabric, path, to))
		route.verdict = VERDICT_LOST;
	else if (to.device)
		route.verdict = (uint8_t)route_verdict(fabric, from, path, to);
	else if (route_verdict(fabric, from, path, to) == VERDICT_PACKET ||
		 gid_is_multicast(target))
		route.verdict = VERDICT_PACKET;
	else
		route.verdict = wire_reaches(fabric->wire, &path->sgid, target) ? VERDICT_PACKET
										: VERDICT_LOST;
	return route;
}

/* A port that is down counts, since its neighbours would still remember it. */
int ethernet_resolve_gid(const struct device *from, const union ibv_gid *sgid,
			 const union ibv_gid *dgid, uint8_t *hop_limit)
{
	struct fabric *fabric = from->node->fabric;

	*hop_limit = IPDEFTTL;
	if (gid_index_find(fabric, dgid).device)
		return 0;
	if (wire_reaches(fabric->wire, sgid, dgid) && !gid_is_of_nodes(dgid))
		return wire_resolve(fabric->wire, sgid, dgid, hop_limit);
	return gid_is_link_local(dgid) || sgid->global.subnet_prefix == dgid->global.subnet_prefix
		       ? -ETIMEDOUT
		       : -ENETUNREACH;
}

/* A GID that no port has was deleted if the peer still sends from it. */
static bool peer_lost_gid(const struct registry *registry, const struct qp *qp)
{
	for (uint32_t index = 0; index < registry->device_count; index++) {
		const struct qp_record *peer =
			qp_record_find(registry->devices[index], qp->attr.dest_qp_num);

		if (peer && gid_equal(&peer->qp->path.sgid, &qp->path.address.grh.dgid))
			return true;
	}
	return false;
}

static void review_gids(const struct device *from, const struct qp *qp, struct endpoint to,
			struct route_report *report)
{
	const struct ibv_global_route *grh = &qp->path.address.grh;
	const struct port *source = hca_port(from->hca, qp->path.address.port_num);

	if (!gid_equal(&source->gids[grh->sgid_index].gid, &qp->path.sgid)) {
		report_unknown_gid(report, "this end's port no longer has", &qp->path.sgid);
		report->is_misaddressed = false;
	} else if (report->is_misaddressed && peer_lost_gid(from->registry, qp)) {
		report_unknown_gid(report, "the peer's port no longer has", &grh->dgid);
		report->is_misaddressed = false;
	} else if (is_v1_for_wire(from->node->fabric, &qp->path, to)) {
		REPORT_END(report, "the source GID is of RoCE v1, and --wire carries only v2; use "
				   "the next index");
		report->is_misaddressed = true;
	} else if (to.device && !endpoint_takes(to, &grh->dgid, qp->path.plane)) {
		report_unknown_gid(report, "no entry of this end's RoCE version and VLAN has",
				   &grh->dgid);
		report->is_misaddressed = true;
	}
}

struct endpoint ethernet_trace(const struct device *from, const struct qp *qp,
			       struct route_report *report)
{
	struct fabric *fabric = from->node->fabric;
	const struct ibv_ah_attr *address = &qp->path.address;
	const struct endpoint to = ethernet_locate(fabric, &address->grh.dgid);

	if (!to.device && !wire_reaches(fabric->wire, &qp->path.sgid, &address->grh.dgid))
		report_unknown_gid(report, "no active port has", &address->grh.dgid);
	report->is_misaddressed =
		!to.device &&
		!registry_has_address(from->registry, hca_port(from->hca, address->port_num),
				      address);
	review_gids(from, qp, to, report);
	return to;
}

/* A member may yet move to any port of its device, so each of them joins. */
static int join_group(const struct device *device, const union ibv_gid *gid, bool joined)
{
	struct wire *wire = device->node->fabric->wire;
	int status = 0;

	for (uint32_t i = 0; !status && i < device->hca->port_count; i++) {
		const uint8_t rail = device->hca->ports[i].rail;

		if (!rail_has_wire(device->node, rail))
			continue;
		if (joined)
			status = wire_join(wire, rail, gid);
		else
			wire_leave(wire, rail, gid);
	}
	return status;
}

static const struct link_operations operations = {
	.start = ethernet_start,
	.stop = ethernet_stop,
	.add_node = add_node,
	.add_default_node = add_default_node,
	.node_named = node_named,
	.node_is_called = node_has_name,
	.device_has_name = device_has_name,
	.find_ports = find_ports,
	.find_device = find_device,
	.cable_at = cable_at,
	.plug = plug,
	.transmit = ethernet_transmit,
	.transmit_one = ethernet_transmit_one,
	.forward = ethernet_forward,
	.discard = ethernet_discard,
	.drain = ethernet_drain,
	.hooks.lend = ethernet_lend,
};

static const struct link_addressing addressing = {
	.disturb = ethernet_disturb,
	.ends_of = ethernet_ends_of,
	.route = ethernet_route,
	.trace = ethernet_trace,
	.resolve_gid = ethernet_resolve_gid,
	.transmit_frame = frames_transmit,
	.claim_udp_port = frames_claim_port,
	.join_group = join_group,
};

const struct link_layer eth_link_layer = {
	.name = ETHERNET_NAME,
	.port = { ETHERNET_PORT_TRAITS },
	.capture_format = CAPTURE_ETHERNET,
	.describe_interface = ethernet_describe_interface,
	.operations = &operations,
	.addressing = &addressing,
	.switched = &switched_eth_link_layer,
};
