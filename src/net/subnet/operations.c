/* net/subnet/operations.c: the nodes, cables and routes of a fabric that has a subnet. */
#include "core/qp.h"
#include "core/qp_state.h"
#include "net/cable.h"
#include "net/subnet/forward.h"
#include "net/subnet/nic.h"
#include "net/subnet/switching.h"
#include "net/transit.h"
#include "topology/topology.h"

#define WARNINGS_SHOWN 10

/* A fabric without the built-in manager must suit the one that the user brings. */
static uint8_t star_ports(const struct fabric *fabric)
{
	const uint8_t most = fabric->link_layer->subnet.switch_ports;

	return most && fabric->options.manager == MANAGER_NONE ? most : SUBNET_SPARE_HOSTS;
}

static int start(struct fabric *fabric, struct error *err)
{
	const char *source = fabric->options.topology;
	struct warnings warnings = { .limit = WARNINGS_SHOWN };
	const struct host_fittings fittings = { fabric->options.machine.devices,
						fabric->options.machine.ports };
	struct topology topology = { 0 };
	const int status =
		source[0] ? topology_load_fitted(&topology, source, fittings, &warnings, err)
			  : star_make_topology(&topology, star_ports(fabric), err);

	if (status)
		return status;
	if (network_options_specify_links(&fabric->options.network, &topology, err)) {
		topology_destroy(&topology);
		return -EINVAL;
	}
	if (warnings.count > warnings.limit)
		log_warning("%u more warnings; `verbfab topo check` shows them",
			    warnings.count - warnings.limit);
	if (fabric->link_layer->subnet.guid_prefix && fabric->options.manager == MANAGER_NONE)
		topology_prefix_guids(&topology, fabric->link_layer->subnet.guid_prefix);

	struct subnet *subnet = subnet_create(fabric, &topology);

	if (subnet && (subnet->switching = switching_create(subnet))) {
		fabric->subnet = subnet;
		fabric->registry->network_now_ps = &fabric->timeline->now_ps;
		return 0;
	}
	if (subnet)
		subnet_destroy(subnet);
	return fail(err, ENOMEM, "out of memory for the subnet");
}

static void stop(struct fabric *fabric)
{
	struct subnet *subnet = fabric->subnet;

	if (!subnet)
		return;
	nics_destroy(subnet->switching);
	switching_destroy(subnet->switching);
	subnet_destroy(subnet);
}

static struct node *node_at(struct subnet_node *place, struct error *err)
{
	if (place->kind == NODE_SWITCH && place->subnet->traits.routes_itself) {
		fail(err, EINVAL,
		     "\"%s\" is an Ethernet switch, which has no RDMA device; `verbfab nodes` "
		     "lists the hosts",
		     subnet_node_name(place));
		return NULL;
	}

	const struct device *device = subnet_node_device(place);

	return device ? device->node : node_no_room(subnet_node_name(place), err);
}

static struct node *add_node(struct fabric *fabric, const char *name, const struct machine *machine,
			     struct error *err)
{
	struct subnet_node *place = star_add_host(fabric->subnet, name, machine, err);

	if (!place)
		return NULL;
	subnet_start_host(place, machine);

	struct node *node = place->device ? place->device->node : node_no_room(name, err);

	return node && subnet_refit_node(node, machine, err) == 0 ? node : NULL;
}

static struct node *add_default_node(struct fabric *fabric, struct error *err)
{
	struct subnet *subnet = fabric->subnet;

	if (!fabric->options.topology[0])
		return fabric_add_node(fabric, NODE_DEFAULT_NAME, err);
	for (uint32_t index = 0; index < subnet->topology.node_count; index++)
		if (subnet->nodes[index].kind == NODE_ADAPTER &&
		    !topology_is_internal(&subnet->topology, index))
			return node_at(&subnet->nodes[index], err);
	return node_at(&subnet->nodes[0], err);
}

static struct node *node_named(const struct port_name *name, struct error *err)
{
	return node_at(name->place, err);
}

static bool device_is_called(const struct device *device, const char *name_or_guid)
{
	return topology_node_fits(&device->place->subnet->topology, device->place->index,
				  name_or_guid);
}

static bool is_called(const struct node *node, const char *name_or_guid)
{
	const struct subnet_node *first = node->devices[0]->place;

	return subnet_node_next(first)
		       ? topology_is_host_name(&first->subnet->topology, first->index, name_or_guid)
		       : device_is_called(node->devices[0], name_or_guid);
}

/* The description's name for the adapter serves too, unless the user has named the devices. */
static bool adapter_has_name(const struct subnet_node *place, const char *name)
{
	const struct machine *machine = subnet_node_machine(place);
	char own[IBV_SYSFS_NAME_MAX];

	subnet_node_device_name(place, own);
	return strcmp(own, name) == 0 ||
	       (!machine->device_name[0] &&
		topology_is_device_name(&place->subnet->topology, place->index, name));
}

static bool device_has_name(const struct device *device, const char *name)
{
	return device->identity.function.number ? strcmp(device->identity.name, name) == 0
						: adapter_has_name(device->place, name);
}

static struct node *wake_by_address(struct fabric *fabric, struct in_addr address)
{
	struct subnet *subnet = fabric->subnet;

	for (uint32_t index = 0; index < subnet->topology.node_count; index++)
		if (node_address_of(subnet->nodes[index].host_number).s_addr == address.s_addr)
			return node_at(&subnet->nodes[index], NULL);
	return NULL;
}

static void choose_adapter(struct port_name *found, struct subnet_node *place)
{
	found->place = place;
	found->is_whole_host = false;
	found->first_port = place->kind != NODE_SWITCH;
	found->port_count = place->port_count;
}

static int find_ports(const char *name, struct port_name *found, struct error *err)
{
	const struct subnet *subnet = found->fabric->subnet;
	const int index = topology_lookup(&subnet->topology, name, err);

	if (index < 0)
		return index;
	choose_adapter(found, &subnet->nodes[index]);
	found->is_whole_host = topology_is_host_name(&subnet->topology, (uint32_t)index, name);
	for (const struct subnet_node *next = found->place;
	     found->is_whole_host && (next = subnet_node_next(next));)
		found->port_count += next->port_count;
	return 0;
}

/* Returns the adapter's virtual function of that name, which is made now if need be, or NULL. */
static const struct device *find_function(struct subnet_node *place, const char *name)
{
	const struct device *physical =
		subnet_node_machine(place)->functions && place->kind != NODE_SWITCH
			? subnet_node_device(place)
			: NULL;

	for (uint32_t i = 1; physical && i < node_functions(physical->node); i++)
		if (device_has_name(device_functions(physical)[i], name))
			return device_functions(physical)[i];
	return NULL;
}

static bool find_device(const char *name, struct port_name *found)
{
	for (struct subnet_node *place = found->place; place;
	     place = found->is_whole_host ? subnet_node_next(place) : NULL) {
		found->device = find_function(place, name);
		if (found->device || adapter_has_name(place, name)) {
			choose_adapter(found, place);
			return true;
		}
	}
	return false;
}

struct subnet_port *subnet_port_named(const struct port_name *name, uint8_t number)
{
	const struct subnet_node *place = name->place;

	for (; number > place->port_count; place = subnet_node_next(place))
		number -= place->port_count;
	return &place->ports[number];
}

static struct cable cable_at(const struct port_name *name, uint8_t number)
{
	struct subnet_port *port = subnet_port_named(name, number);

	return (struct cable){ port->peer ? &MIN(port, port->peer)->holds : NULL,
			       subnet_node_name(port->node), port->node->device, port->number };
}

static void plug(const struct port_name *name, uint8_t number, bool plugged)
{
	subnet_port_plug(subnet_port_named(name, number), plugged);
}

/* One event adds an entry and the next takes it away, so no table fills up. */
#define EXTRA_GUID_MARK (UINT64_C(0xe0) << 56)
#define EXTRA_PKEY 0xfab0

static bool toggle_alias(struct subnet_port *port)
{
	uint64_t guids[GUID_BLOCK];

	port_read_guids(port, 0, guids);
	guids[GUID_BLOCK - 1] = guids[GUID_BLOCK - 1] ? 0 : guids[0] ^ EXTRA_GUID_MARK;
	return port_write_guids(port, 0, guids) == 0;
}

static bool toggle_partition(struct subnet_port *port)
{
	uint16_t pkeys[PKEY_BLOCK];

	port_read_pkeys(port, 0, pkeys);
	pkeys[PKEY_BLOCK - 1] = pkeys[PKEY_BLOCK - 1] ? 0 : EXTRA_PKEY;
	return port_write_pkeys(port, 0, pkeys) == 0;
}

/* The GUID turns from a universal one into a local one, or back, so it meets no other. */
static bool toggle_system_guid(struct subnet_port *port)
{
	struct subnet_node *node = port->node;

	node->device->identity.system_guid ^= UINT64_C(1) << 57;
	node->subnet->topology.nodes[node->index].system_guid = node->device->identity.system_guid;
	node->subnet->agent->system_changed(port);
	return true;
}

static bool disturb(struct endpoint at, enum ibv_event_type type)
{
	struct subnet_port *port = subnet_port_of(at.device, at.port);

	if (type == EVENT_SYSTEM_GUID_CHANGE)
		return toggle_system_guid(port);
	switch (type) {
	case IBV_EVENT_GID_CHANGE:
		return toggle_alias(port);
	case IBV_EVENT_PKEY_CHANGE:
		return toggle_partition(port);
	case IBV_EVENT_SM_CHANGE:
		port->sm_sl = !port->sm_sl;
		subnet_port_changed(port);
		return true;
	default:
		return false;
	}
}

static uint32_t transmit(void *fabric UNUSED, struct device *from, uint8_t port,
			 const struct packet *packets, uint32_t count)
{
	const uint32_t taken = nic_send_express(subnet_port_of(from, port), packets, count);

	function_count_sent((struct endpoint){ from, port }, packets, taken);
	return taken;
}

static void transmit_one(struct fabric *fabric UNUSED, struct endpoint from,
			 const struct packet *packet)
{
	subnet_transmit_one(subnet_port_of(from.device, from.port), packet);
	function_count_sent(from, packet, 1);
}

static void discard(struct fabric *fabric, const struct packet *packet)
{
	subnet_port_counters(packet_origin(fabric->subnet, packet))
		->values[COUNTER_XMIT_DISCARDS]++;
}

static struct endpoint endpoint_of(const struct subnet_port *end)
{
	return end ? (struct endpoint){ end->node->device, subnet_device_port(end) }
		   : (struct endpoint){ 0 };
}

static const struct subnet_port *receiver_of(struct subnet *subnet, const struct packet *packet)
{
	const struct forward_header header = packet_forward_header(packet);
	struct subnet_port *origin = packet_origin(subnet, packet);
	const struct subnet_port *end = NULL;

	if (subnet_lid_is_permissive(subnet, header.dlid))
		end = origin->peer;
	else if (!subnet_lid_is_multicast(subnet, header.dlid))
		end = forward_walk(origin, &header, NULL, NULL).arrived;
	return end;
}

/* A packet in a subnet need not have GIDs, so its LIDs stand for them. */
static struct packet_ends ends_of(struct fabric *fabric, const struct packet *packet)
{
	return (struct packet_ends){ endpoint_of(packet_origin(fabric->subnet, packet)),
				     endpoint_of(receiver_of(fabric->subnet, packet)),
				     gid_from_guid(0, packet->network.slid),
				     gid_from_guid(0, packet->network.dlid) };
}

static bool arrives_alike(struct subnet_port *source, const struct forward_header *header,
			  const struct subnet_port *end)
{
	return forward_walk(source, header, NULL, NULL).arrived == end;
}

/* Where all that is sent along the path arrives, by one way. NULL if that depends on the packet, or
 * if a switch would drop it, and so has to count it. */
static struct subnet_port *sure_end(struct subnet_port *source, const struct path *path,
				    const struct qp *qp)
{
	struct forward_header header = path_forward_header(source, path, qp);
	const struct walk walk = forward_walk(source, &header, NULL, NULL);

	if (!walk.arrived || walk.adaptive || walk.sl != header.sl)
		return NULL;
	/* An address handle serves queue pairs of any of the port's partitions. */
	for (uint32_t index = 1; !qp && index < subnet_port_pkey_end(source); index++) {
		header.pkey = subnet_port_pkey(source, index);
		if (header.pkey & ~PKEY_FULL_MEMBER &&
		    !arrives_alike(source, &header, walk.arrived))
			return NULL;
	}
	return walk.arrived;
}

static bool is_migrating(const struct qp *qp, const struct device *to)
{
	const struct qp *peer =
		qp ? qp_find(&to->registry->view, to->hca, qp->attr.dest_qp_num) : NULL;

	return peer && migration_needs_packets(qp, peer);
}

static struct route route_by_lid(struct fabric *fabric, const struct device *from,
				 const struct path *path)
{
	struct subnet_port *source = subnet_port_of(from, path->address.port_num);
	struct subnet_port *end = subnet_lid_is_multicast(fabric->subnet, path->dlid)
					  ? NULL
					  : sure_end(source, path, path_owner(from, path));
	const struct device *to = end ? subnet_node_device(end->node) : NULL;

	if (!to ||
	    (path->address.is_global &&
	     !port_takes_gid(hca_port(to->hca, subnet_device_port(end)), &path->address.grh.dgid)))
		return (struct route){ .verdict = VERDICT_PACKET };
	return (struct route){
		.device = to->hca->index,
		.port = subnet_device_port(end),
		.verdict = is_migrating(path_owner(from, path), to)
				   ? VERDICT_PACKET
				   : (uint8_t)route_verdict(fabric, from, path, endpoint_of(end)),
	};
}

static struct trail *lay_trail(const struct device *from, const struct path *path,
			       const struct device *to)
{
	struct subnet_port *source = subnet_port_of(from, path->address.port_num);
	const struct forward_header header =
		path_forward_header(source, path, path_owner(from, path));

	return subnet_lay_trail(source, &header,
				(struct trail_ends){ from->identity.function.number != 0,
						     to->identity.function.number != 0 });
}

static struct endpoint walk_subnet(const struct device *from, const struct qp *qp,
				   struct route_report *report)
{
	const struct ibv_ah_attr *address = &qp->path.address;
	const struct forward_header header = { .dlid = qp->path.dlid,
					       .sl = address->sl,
					       .pkey = qp_pkey(&from->registry->view, qp),
					       .payload_bytes = mtu_bytes(qp->attr.path_mtu) };
	const struct walk walk =
		forward_walk(subnet_port_of(from, address->port_num), &header, NULL, NULL);

	if (!walk.arrived && !qp->path.dlid &&
	    qp_port(&from->registry->view, qp)->traits.has_wide_lids) {
		REPORT_END(report,
			   "the address names no LID; from 0xc000 up, a port shows LID 0, so set "
			   "is_global and use the peer's GID 1");
		return (struct endpoint){ 0 };
	}
	if (!walk.arrived) {
		REPORT_END(
			report,
			"packets for LID %u stop at port %u of \"%s\", after %u links, because %s",
			qp->path.dlid, walk.dropped_at->number,
			subnet_node_name(walk.dropped_at->node), walk.links,
			drop_reason_text(walk.drop));
		return (struct endpoint){ 0 };
	}

	const struct endpoint to = { .device = subnet_node_device(walk.arrived->node),
				     .port = subnet_device_port(walk.arrived) };

	if (!to.device || !address->is_global ||
	    port_takes_gid(hca_port(to.device->hca, to.port), &address->grh.dgid))
		return to;
	report_unknown_gid(report, "the port with that LID does not have", &address->grh.dgid);
	return (struct endpoint){ 0 };
}

static struct endpoint trace(const struct device *from, const struct qp *qp,
			     struct route_report *report)
{
	const struct ibv_ah_attr *address = &qp->path.address;
	const struct endpoint to = walk_subnet(from, qp, report);

	report->is_misaddressed =
		!to.device &&
		!registry_has_address(from->registry, hca_port(from->hca, address->port_num),
				      address);
	return to;
}

static void update_counters(void *owner)
{
	const struct fabric *fabric = owner;

	switching_update_counters(fabric->subnet->switching);
}

static void key_violated(struct device *device, uint8_t number, enum packet_key kind,
			 const struct key_violation *violation)
{
	const struct subnet_agent *agent = device->node->fabric->subnet->agent;
	struct subnet_port *port = subnet_port_of(device, number);

	if (agent && port)
		agent->key_violated(port, kind, violation);
}

const struct link_addressing lid_addressing = {
	.disturb = disturb,
	.ends_of = ends_of,
	.route = route_by_lid,
	.trace = trace,
};

const struct link_operations subnet_operations = {
	.start = start,
	.stop = stop,
	.add_node = add_node,
	.add_default_node = add_default_node,
	.node_named = node_named,
	.refit_node = subnet_refit_node,
	.node_is_called = is_called,
	.device_is_called = device_is_called,
	.device_has_name = device_has_name,
	.wake_by_address = wake_by_address,
	.find_ports = find_ports,
	.find_device = find_device,
	.cable_at = cable_at,
	.plug = plug,
	.transmit = transmit,
	.transmit_one = transmit_one,
	.forward = switching_forward,
	.discard = discard,
	.complete = switching_complete,
	.drain = switching_drain,
	.hooks = { .outlets = &nic_outlets,
		   .lay_trail = lay_trail,
		   .update_counters = update_counters,
		   .key_violated = key_violated },
};
