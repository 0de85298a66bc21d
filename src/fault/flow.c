#include "fault/flow.h"

#include "base/hash.h"
#include "core/qp.h"
#include "net/route.h"
#include "net/switching/header.h"
#include "proto/ib/opcode.h"

#include <search.h>
#include <stdlib.h>

static const struct qp_record *find_qp(const struct device *device, uint32_t qpn)
{
	return device ? qp_record_find(device, qpn) : NULL;
}

static const struct device *receiver_on_subnet(struct subnet *subnet, const struct packet *packet)
{
	const struct forward_header header = packet_forward_header(packet);
	struct subnet_port *origin = packet_origin(subnet, packet);
	const struct subnet_port *end = NULL;

	if (subnet_lid_is_permissive(subnet, header.dlid))
		end = origin->peer;
	else if (!subnet_lid_is_multicast(subnet, header.dlid))
		end = forward_walk(origin, &header, NULL, NULL).arrived;
	return end ? end->node->device : NULL;
}

/* A packet on a subnet need not have GIDs. */
static union ibv_gid address_of(const struct subnet *subnet, const union ibv_gid *gid, uint32_t lid)
{
	return subnet ? gid_from_guid(0, lid) : *gid;
}

struct fault_flow flow_of_packet(struct fabric *fabric, const struct packet *packet)
{
	const struct network_header *network = &packet->network;
	struct subnet *subnet = fabric->subnet;
	const struct device *from = subnet ? packet_origin(subnet, packet)->node->device
					   : fabric_locate(fabric, &network->sgid).device;
	const struct device *to = subnet ? receiver_on_subnet(subnet, packet)
					 : fabric_locate(fabric, &network->dgid).device;
	uint32_t source_qpn = packet->source_qpn;

	/* On the wire, only a datagram names its sender. */
	if (!source_qpn) {
		const struct qp_record *receiver = find_qp(to, packet->dest_qpn);

		source_qpn = receiver ? receiver->qp->attr.dest_qp_num : 0;
	}
	return (struct fault_flow){
		.key = { address_of(subnet, &network->sgid, network->slid),
			 address_of(subnet, &network->dgid, network->dlid), source_qpn,
			 packet->dest_qpn, opcode_is_response(packet->opcode) },
		.from = { from ? from->node : NULL, source_qpn },
		.to = { to ? to->node : NULL, packet->dest_qpn },
		.sender = from,
		.receiver = to,
	};
}

struct flow_end flow_peer_of(const struct device *device, struct qp *qp)
{
	if (qp->type == IBV_QPT_UD || !qp->path.address.port_num)
		return (struct flow_end){ 0 };

	const struct route route = path_route(&device->registry->view, device->hca, &qp->path);

	return (struct flow_end){ route.port ? device->registry->devices[route.device]->node : NULL,
				  qp->attr.dest_qp_num };
}

static uint64_t add_end(uint64_t hash, const struct device *device, uint32_t qpn)
{
	const struct qp_record *record = find_qp(device, qpn);

	hash = hash_add_text(hash, device ? device->node->name : "");
	return hash_add(hash, record ? record->ordinal : 0);
}

uint64_t flow_identity(const struct fault_flow *flow)
{
	const struct flow_key *key = &flow->key;

	/* Calls have a node, and no devices. */
	if (!flow->sender && !flow->receiver && flow->from.node)
		return hash_add_text(0, flow->from.node->name);
	return add_end(add_end(key->is_response, flow->sender, key->source_qpn), flow->receiver,
		       key->dest_qpn);
}

int flow_key_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct flow_key));
}

void *flow_tree_find(void *const *tree, const struct flow_key *key)
{
	void *const *found = tfind(key, tree, flow_key_compare);

	return found ? *found : NULL;
}

void *flow_tree_add(void **tree, const struct flow_key *key, size_t bytes)
{
	struct flow_key *object = calloc(1, bytes);

	if (!object)
		return NULL;
	*object = *key;
	if (tsearch(object, tree, flow_key_compare))
		return object;
	free(object);
	return NULL;
}
