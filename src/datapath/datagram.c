#include "datapath/datagram.h"

#include "datapath/framing.h"
#include "proto/ib/headers.h"

#define BTH_DETH_ICRC_BYTES (BTH_BYTES + DETH_BYTES + ICRC_BYTES)

/* On RoCE, adapters put the kind of network header where the service level would be. */
enum {
	ROCE_HEADER_IPV6 = 1,
	ROCE_HEADER_IPV4 = 2
};

static struct ah *find_handle(struct view *view, struct qp *qp, const struct send_request *request)
{
	struct hca *hca = qp_hca(view, qp);

	if (unlikely(request->datagram.ah == AH_IN_REQUEST && qp->sender.queue.place.process))
		return address_vector_find(view, hca, qp->attr.port_num, &request->datagram.vector);

	struct ah *ah = table_find(&view->arena, &hca->ahs, request->datagram.ah);

	return ah && atomic_load(&ah->valid) && ah->pd == qp->pd ? ah : NULL;
}

struct ah *datagram_find_handle(struct view *view, struct qp *qp,
				const struct send_request *request)
{
	struct ah *ah = find_handle(view, qp, request);

	return ah && ah->path.address.port_num == qp->attr.port_num ? ah : NULL;
}

void datagram_prepare(struct view *view, struct datagram *datagram, const struct qp *qp,
		      const struct path *path, const struct send_request *request)
{
	const struct port *port = qp_port(view, qp);
	const uint32_t payload = BTH_DETH_ICRC_BYTES + (uint32_t)align_up(request->length, 4) +
				 (request->remote.operation == OP_SEND_IMM ? 4 : 0);

	datagram->remote = &request->remote;
	datagram->source_qpn = qp->number;
	datagram->qkey = datagram_qkey(qp, request);
	datagram->pkey = qp_pkey(view, qp);
	datagram->slid = port->lid | path->address.src_path_bits;
	datagram->dlid = path->dlid;
	datagram->sl = path->address.sl;
	datagram->has_grh = path->address.is_global;
	datagram->length = (uint32_t)request->length;
	datagram->wire_bytes = payload;
	if (!datagram->has_grh)
		return;
	datagram->wire_bytes += network_header_bytes(port, &path->sgid);

	struct network_header network = port_network_header(port, &path->address, &path->sgid);

	if (path->plane & PLANE_ROCE_V1)
		network.framing = FRAMING_IB_GLOBAL;
	network_encode_grh(&network, payload, datagram->grh);
}

enum placement datagram_place(struct executor *executor, struct qp *qp,
			      const struct datagram *datagram, const struct span *data)
{
	/* The buffer always has room for a GRH; without one, those bytes are left alone. */
	const uint32_t skipped = datagram->has_grh ? 0 : GRH_BYTES;

	return placement_scatter(executor, qp, data, skipped,
				 GRH_BYTES - skipped + datagram->length);
}

struct ibv_wc datagram_completion(struct view *view, const struct qp *qp,
				  const struct datagram *datagram)
{
	const struct port *port = qp_port(view, qp);
	struct ibv_wc wc = {
		.opcode = IBV_WC_RECV,
		.byte_len = GRH_BYTES + datagram->length,
		.src_qp = datagram->source_qpn,
		.wc_flags = datagram->has_grh ? IBV_WC_GRH : 0,
		.pkey_index = qp->attr.pkey_index,
	};

	if (port_is_roce(port)) {
		wc.sl = datagram->grh[0] >> 4 == 6 ? ROCE_HEADER_IPV6 : ROCE_HEADER_IPV4;
	} else {
		wc.sl = datagram->sl;
		wc.slid = port_verbs_lid(port, datagram->slid);
		wc.dlid_path_bits = port_path_bits(port, datagram->dlid);
	}
	if (datagram->remote->operation == OP_SEND_IMM) {
		wc.wc_flags |= IBV_WC_WITH_IMM;
		wc.imm_data = datagram->remote->immediate;
	}
	return wc;
}
