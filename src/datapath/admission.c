#include "datapath/admission.h"

#include "datapath/framing.h"

/* Whether it comes from the address that the queue pair is connected to (C9-57). */
static bool from_peer(const struct qp *qp, const struct network_header *network)
{
	const struct ibv_ah_attr *peer = &qp->path.address;

	if (!framing_is_roce(network->framing) && network->slid != qp->path.dlid)
		return false;
	return network->framing == FRAMING_IB_LOCAL || !peer->is_global ||
	       (network->plane == qp->path.plane && gid_equal(&network->sgid, &peer->grh.dgid) &&
		gid_equal(&network->dgid, &qp->path.sgid));
}

enum admission admission_of(struct view *view, const struct qp *qp, uint8_t port, uint8_t opcode,
			    uint16_t pkey, const struct network_header *network)
{
	if (opcode_transport(opcode) != qp_transport(qp) ||
	    (qp->xrc && opcode_is_response(opcode) != (qp->xrc == XRC_INITIATOR)))
		return ADMISSION_REFUSED;

	const enum admission admission = admission_at_port(view, qp, port, pkey);

	if (admission != ADMISSION_GRANTED || qp->type == IBV_QPT_UD)
		return admission;
	return from_peer(qp, network) ? ADMISSION_GRANTED : ADMISSION_REFUSED;
}

static bool would_arrive(struct view *view, struct qp *from, const struct qp *to, uint8_t operation)
{
	const struct route route = path_route(view, qp_hca(view, from), &from->path);

	if (route.verdict != VERDICT_DIRECT || route.device != qp_hca(view, to)->index ||
	    from->attr.dest_qp_num != to->number)
		return false;

	const struct network_header network =
		port_network_header(qp_port(view, from), &from->path.address, &from->path.sgid);

	return admission_of(view, to, route.port, (uint8_t)(qp_transport(from) | operation),
			    qp_pkey(view, from), &network) == ADMISSION_GRANTED;
}

bool connection_is_direct(struct view *view, struct qp *qp, struct qp *peer)
{
	return would_arrive(view, qp, peer, OPCODE_SEND_ONLY) &&
	       (qp->type != IBV_QPT_RC || would_arrive(view, peer, qp, OPCODE_ACK)) &&
	       qp->attr.path_mtu == peer->attr.path_mtu && qp->psn_mask == peer->psn_mask;
}
