#include "fabric/fault/flow.h"

#include "base/hash.h"
#include "fabric/route.h"
#include "hca/control/qp.h"
#include "packet/opcode.h"

static const struct qp_record *find_qp(const struct device *device, uint32_t qpn)
{
	const struct qp_record *record =
		device ? pool_find(&device->pools[RESOURCE_QP], qpn_index(qpn)) : NULL;

	return record && atomic_load(&record->qp->number) == qpn ? record : NULL;
}

struct flow flow_of_packet(struct fabric *fabric, const struct packet *packet)
{
	const struct network_header *network = &packet->network;
	const struct device *from = fabric_locate(fabric, &network->sgid).device;
	const struct device *to = fabric_locate(fabric, &network->dgid).device;
	uint32_t source_qpn = packet->source_qpn;

	/* On the wire, only a datagram names its sender. */
	if (!source_qpn) {
		const struct qp_record *receiver = find_qp(to, packet->dest_qpn);

		source_qpn = receiver ? receiver->qp->attr.dest_qp_num : 0;
	}
	return (struct flow){
		.key = { network->sgid, network->dgid, source_qpn, packet->dest_qpn,
			 opcode_is_response(packet->opcode) },
		.from = { from ? from->node : NULL, source_qpn },
		.to = { to ? to->node : NULL, packet->dest_qpn },
	};
}

static uint64_t add_end(uint64_t hash, struct fabric *fabric, const union ibv_gid *gid,
			uint32_t qpn)
{
	const struct device *device = fabric_locate(fabric, gid).device;
	const struct qp_record *record = find_qp(device, qpn);

	hash = hash_add_text(hash, device ? device->node->name : "");
	return hash_add(hash, record ? record->ordinal : 0);
}

uint64_t flow_identity(struct fabric *fabric, const struct flow *flow)
{
	const struct flow_key *key = &flow->key;

	return add_end(add_end(key->is_response, fabric, &key->sgid, key->source_qpn), fabric,
		       &key->dgid, key->dest_qpn);
}

int flow_key_compare(const void *a, const void *b)
{
	return memcmp(a, b, sizeof(struct flow_key));
}
