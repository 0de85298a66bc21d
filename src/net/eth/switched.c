/* net/eth/switched.c: Ethernet on the switches of net/subnet. The hosts of one switch are a subnet,
 * and the switches route between those. A port's address there is private, and lies in `dlid`. */
#include "datapath/framing.h"
#include "net/cable.h"
#include "net/eth/internal.h"
#include "net/eth/pfc.h"
#include "net/subnet/ecmp.h"
#include "net/subnet/forward.h"

#include <stdlib.h>

struct switched {
	struct gid_index gids; /* first, for gid_index_of */
	struct group_trees trees;
};

static struct switched *switched_of(const struct subnet *subnet)
{
	return subnet->fabric->network;
}

static bool start(struct subnet *subnet)
{
	subnet->fabric->network = calloc(1, sizeof(struct switched));
	return subnet->fabric->network;
}

static void stop(struct subnet *subnet)
{
	struct switched *switched = switched_of(subnet);

	if (!switched)
		return;
	group_trees_destroy(&switched->trees);
	gid_index_destroy(&switched->gids);
	free(switched);
}

/* Ports with a cable get the first interfaces, so that the node's own address is of use. */
static void start_ports(struct node *node)
{
	ethernet_forget_ports(node);
	for (int is_loose = 0; is_loose <= 1; is_loose++) {
		for (uint32_t i = 0; i < node->device_count; i++) {
			struct device *device = node->devices[i];

			for (uint32_t number = 1; number <= device->hca->port_count; number++)
				if ((subnet_port_of(device, (uint8_t)number)->peer == NULL) ==
				    is_loose)
					ethernet_start_port(device, hca_port(device->hca, number));
		}
	}
	registry_reroute(node->fabric->registry);
}

/* RoCE v1 has no IP header, and no router passes a link-local address on. */
static bool is_routable(const union ibv_gid *sgid, const union ibv_gid *dgid, uint16_t plane)
{
	return !(plane & PLANE_ROCE_V1) && !gid_is_link_local(sgid) && !gid_is_link_local(dgid) &&
	       !group_is_link_local(dgid);
}

static bool share_subnet(const struct subnet_port *a, const struct subnet_port *b)
{
	return a->peer == b || (a->peer && b->peer && ecmp_same_switch(a->lid, b->lid));
}

/* A host that no program has used yet has its address all the same. */
static struct endpoint find_port(struct fabric *fabric, const union ibv_gid *gid)
{
	const struct endpoint found = gid_index_find(fabric, gid);
	struct in_addr address;

	if (found.device || !gid_is_of_nodes(gid))
		return found;
	memcpy(&address, &gid->raw[sizeof(*gid) - sizeof(address)], sizeof(address));
	fabric_node_with_address(fabric, address);
	return gid_index_find(fabric, gid);
}

/* Returns 0, which no switch has a route for, if the GID cannot be reached. */
static uint32_t address_of(const struct subnet_port *from, const union ibv_gid *sgid,
			   const union ibv_gid *dgid, uint16_t plane)
{
	const struct endpoint to = find_port(from->node->subnet->fabric, dgid);
	const struct subnet_port *end = to.device ? subnet_port_of(to.device, to.port) : NULL;

	if (!end || !endpoint_takes(to, dgid, plane))
		return 0;
	return is_routable(sgid, dgid, plane) || share_subnet(from, end) ? end->lid : 0;
}

static uint32_t find_dlid(const struct device *from, const struct path *path)
{
	const struct subnet_port *source = subnet_port_of(from, path->address.port_num);

	return source ? address_of(source, &path->sgid, &path->address.grh.dgid, path->plane) : 0;
}

static uint8_t priority_of(uint8_t traffic_class, uint8_t sl, uint16_t plane)
{
	if (likely(!(plane & PLANE_ROCE_V1)))
		return traffic_class_priority(traffic_class);
	/* Without a DSCP, only a VLAN's tag can carry one. */
	return plane == PLANE_ROCE_V1 ? 0 : sl % DATA_VLS;
}

/* A queue pair's packets bring their address from its path. */
static void frame(const struct subnet *subnet, struct packet *packet)
{
	struct network_header *network = &packet->network;

	network->sl = priority_of(network->traffic_class, network->sl, network->plane);
	if (likely(network->dlid))
		return;

	const struct subnet_port *from = packet_origin(subnet, packet);

	network->dlid = gid_is_multicast(&network->dgid)
				? group_tree_find(&switched_of(subnet)->trees, from, &network->dgid,
						  is_routable(&network->sgid, &network->dgid,
							      network->plane))
				: address_of(from, &network->sgid, &network->dgid, network->plane);
}

static bool is_on_tree(const struct subnet_port *out, uint32_t address)
{
	return group_tree_has(&switched_of(out->node->subnet)->trees, out, address);
}

/* The functions of an adapter share its cable, and each takes what is for its own GIDs. */
static void deliver(struct subnet_port *in, const struct packet *packets, uint32_t count)
{
	struct device *physical = in->node->device;

	if (likely(!physical->identity.function.virtual_count)) {
		ethernet_hand_over((struct endpoint){ physical, in->number }, packets, count);
		return;
	}

	struct device *const *functions = device_functions(physical);

	for (const struct packet *packet = packets; packet < packets + count; packet++) {
		for (uint32_t i = 0; i < node_functions(physical->node); i++) {
			const struct endpoint at = { functions[i], in->number };

			if (!endpoint_is_addressed(at, &packet->network.dgid))
				continue;
			if (at.device != physical)
				port_count_received(device_port_counters(at.device, at.port),
						    packet_traffic(packet),
						    roce_packet_cast(packet));
			ethernet_hand_over(at, packet, 1);
		}
	}
}

static struct forward_header header_of_path(const struct subnet_port *source,
					    const struct path *path, const struct qp *qp)
{
	const struct ibv_global_route *grh = &path->address.grh;

	return (struct forward_header){
		.dlid = path->dlid,
		.flow = forward_flow((uint32_t)(source - source->node->subnet->ports), path->dlid,
				     udp_source_port(grh->flow_label, qp ? qp->number : 0)),
		.payload_bytes = mtu_bytes(qp ? qp->attr.path_mtu
					      : machine_mtu(subnet_node_machine(source->node))),
		.sl = priority_of(grh->traffic_class, path->address.sl, path->plane),
	};
}

static struct walk walk_path(const struct device *from, const struct path *path,
			     const struct qp *qp)
{
	struct subnet_port *source = subnet_port_of(from, path->address.port_num);
	const struct forward_header header = header_of_path(source, path, qp);

	return forward_walk(source, &header, NULL, NULL);
}

/* What a switch would drop goes by packets, so that it is counted there. A handle's datagrams take
 * a way for each queue pair, so the ways must be alike. */
static struct route route(struct fabric *fabric, const struct device *from, const struct path *path)
{
	struct route route = ethernet_route(fabric, from, path);
	const struct qp *qp = path_owner(from, path);

	if (route_is_sure(route) &&
	    (!walk_path(from, path, qp).arrived ||
	     (!qp && fabric->subnet->least_trunk_mtu < machine_mtu(&from->node->machine))))
		route.verdict = VERDICT_PACKET;
	return route;
}

/* A neighbour's MAC address is asked for on one subnet alone. */
static int resolve_gid(const struct device *from, const union ibv_gid *sgid,
		       const union ibv_gid *dgid, uint8_t *hop_limit)
{
	const struct endpoint own = gid_index_find(from->node->fabric, sgid);
	const struct endpoint to = find_port(from->node->fabric, dgid);
	const int status = ethernet_resolve_gid(from, sgid, dgid, hop_limit);

	return !status && own.device && gid_is_link_local(dgid) &&
			       !share_subnet(subnet_port_of(own.device, own.port),
					     subnet_port_of(to.device, to.port))
		       ? -EHOSTUNREACH
		       : status;
}

static void report_drop(struct route_report *report, const struct walk *walk, const struct qp *qp)
{
	const struct subnet_port *at = walk->dropped_at;

	report->has_remedy = true;
	if (walk->drop == DROP_TOO_LONG)
		REPORT_END(report,
			   "packets of the path MTU, %u bytes, are dropped at port %u of \"%s\", "
			   "whose link has room for %u; lower path_mtu, or raise that link's MTU",
			   mtu_bytes(qp->attr.path_mtu), at->number, subnet_node_name(at->node),
			   link_mtu_bytes(at->neighbor_mtu));
	else
		REPORT_END(
			report,
			"packets stop at port %u of \"%s\", after %u links, because no link that "
			"is up leads on to the peer; `verbfab link up` mends one",
			at->number, subnet_node_name(at->node), walk->links);
}

static struct endpoint trace(const struct device *from, const struct qp *qp,
			     struct route_report *report)
{
	const struct endpoint to = ethernet_trace(from, qp, report);
	const struct path *path = &qp->path;

	if (!to.device || report->end[0])
		return to;
	if (!find_dlid(from, path)) {
		REPORT_END(report,
			   "the peer is on another switch, and so in another subnet, and no router "
			   "forwards %s; use a RoCE v2 GID that is an IPv4 or global IPv6 address",
			   path->plane & PLANE_ROCE_V1 ? "RoCE v1" : "a link-local GID");
		report->is_misaddressed = report->has_remedy = true;
		return (struct endpoint){ 0 };
	}

	const struct walk walk = walk_path(from, path, qp);

	if (walk.arrived)
		return to;
	report_drop(report, &walk, qp);
	return (struct endpoint){ 0 };
}

static const struct link_addressing addressing = {
	.disturb = ethernet_disturb,
	.ends_of = ethernet_ends_of,
	.route = route,
	.trace = trace,
	.resolve_gid = resolve_gid,
	.find_dlid = find_dlid,
	.transmit_frame = frames_transmit,
	.claim_udp_port = frames_claim_port,
};

#define SWITCH_LATENCY_NS 300

const struct link_layer switched_eth_link_layer = {
	.name = ETHERNET_NAME,
	.port = { ETHERNET_PORT_TRAITS, .counts_at_switches = true },
	.has_subnet = true,
	.subnet = { .multicast_first_lid = ECMP_FIRST_GROUP,
		    .permissive_lid = LID_WIDE_PERMISSIVE,
		    .mtu_cap = IBV_MTU_4096,
		    .switch_latency_ns = SWITCH_LATENCY_NS,
		    .framing_bytes = ETHERNET_FRAMING_BYTES,
		    .flow_control = &pfc_flow_control,
		    .mark_queued = ecn_mark_queued,
		    .hold_paused = pfc_hold_paused,
		    .routes_itself = true,
		    .start = start,
		    .stop = stop,
		    .start_ports = start_ports,
		    .header_of_path = header_of_path,
		    .is_on_tree = is_on_tree,
		    .deliver = deliver,
		    .frame = frame },
	.capture_format = CAPTURE_ETHERNET,
	.describe_interface = ethernet_describe_interface,
	.operations = &subnet_operations,
	.addressing = &addressing,
};
