#include "transport/datagram.h"

#include <netinet/ip.h>
#include <netinet/ip6.h>

#define BTH_DETH_ICRC_BYTES (BTH_BYTES + DETH_BYTES + ICRC_BYTES)
#define NEXT_HEADER_IBA 0x1b

/* On RoCE, adapters put the kind of network header where the service level would be. */
enum {
	ROCE_HEADER_IPV6 = 1,
	ROCE_HEADER_IPV4 = 2
};

static void write_ipv4_header(uint8_t *grh, const struct path *path, uint32_t payload)
{
	const struct ibv_global_route *route = &path->address.grh;
	union {
		struct iphdr ip;
		uint16_t words[sizeof(struct iphdr) / 2];
	} header = { .ip = { .version = 4,
			     .ihl = sizeof(struct iphdr) / 4,
			     .tos = route->traffic_class,
			     .tot_len = htons((uint16_t)(sizeof(struct iphdr) + payload)),
			     .frag_off = htons(IP_DF),
			     .ttl = route->hop_limit,
			     .protocol = IPPROTO_UDP } };
	uint32_t sum = 0;

	memcpy(&header.ip.saddr, &path->sgid.raw[12], sizeof(header.ip.saddr));
	memcpy(&header.ip.daddr, &route->dgid.raw[12], sizeof(header.ip.daddr));
	/* libibverbs tells IPv4 from IPv6 by this checksum. */
	for (size_t i = 0; i < ARRAY_SIZE(header.words); i++)
		sum += header.words[i];
	sum = (sum & 0xffff) + (sum >> 16);
	header.ip.check = (uint16_t) ~(sum + (sum >> 16));
	memset(grh, 0, GRH_BYTES - sizeof(header));
	memcpy(grh + GRH_BYTES - sizeof(header), &header, sizeof(header));
}

static void write_grh(uint8_t *grh, const struct path *path, uint32_t payload, uint8_t next_header)
{
	const struct ibv_global_route *route = &path->address.grh;
	const struct ibv_grh header = {
		.version_tclass_flow =
			htonl(UINT32_C(6) << 28 | (uint32_t)route->traffic_class << 20 |
			      (route->flow_label & 0xfffff)),
		.paylen = htons((uint16_t)payload),
		.next_hdr = next_header,
		.hop_limit = route->hop_limit,
		.sgid = path->sgid,
		.dgid = route->dgid,
	};

	memcpy(grh, &header, GRH_BYTES);
}

void datagram_prepare(struct view *view, struct datagram *datagram, const struct qp *qp,
		      const struct path *path, const struct send_request *request)
{
	const struct port *port = qp_port(view, qp);
	const uint32_t qkey = request->datagram.qkey;
	const uint32_t payload = BTH_DETH_ICRC_BYTES + (uint32_t)align_up(request->length, 4) +
				 (request->remote.operation == OP_SEND_IMM ? 4 : 0);

	datagram->remote = &request->remote;
	datagram->source_qpn = qp->number;
	datagram->qkey = qkey & QKEY_USE_OWN ? qp->attr.qkey : qkey;
	datagram->pkey = qp_pkey(view, qp);
	datagram->slid = (uint16_t)(port->lid | path->address.src_path_bits);
	datagram->dlid = path->address.dlid;
	datagram->sl = path->address.sl;
	datagram->has_grh = path->address.is_global;
	datagram->length = (uint32_t)request->length;
	datagram->data.count = 0;
	datagram->multicast = (request->datagram.qpn & QPN_MASK) == QPN_MULTICAST;
	datagram->wire_bytes = payload;
	if (!datagram->has_grh)
		return;
	datagram->wire_bytes += network_header_bytes(port, &path->sgid);
	if (!port_is_roce(port))
		write_grh(datagram->grh, path, payload, NEXT_HEADER_IBA);
	else if (gid_is_ipv4(&path->sgid))
		write_ipv4_header(datagram->grh, path, UDP_BYTES + payload);
	else
		write_grh(datagram->grh, path, UDP_BYTES + payload, IPPROTO_UDP);
	spans_add_own(&datagram->data, datagram->grh, GRH_BYTES);
}

static void complete(struct view *view, struct qp *qp, const struct datagram *datagram)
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
		wc.slid = datagram->slid;
		wc.dlid_path_bits = port_path_bits(port, datagram->dlid);
	}
	if (datagram->remote->operation == OP_SEND_IMM) {
		wc.wc_flags |= IBV_WC_WITH_IMM;
		wc.imm_data = datagram->remote->immediate;
	}
	receiver_complete(view, qp, &wc, datagram->remote->solicited);
}

static enum answer receive(struct worker *worker, struct qp *qp, uint8_t port,
			   const struct datagram *datagram)
{
	struct view *view = worker->view;
	/* The buffer always has room for a GRH; without one, those bytes are left alone. */
	const uint32_t skipped = datagram->has_grh ? 0 : GRH_BYTES;

	if (qp->type != IBV_QPT_UD || !responder_admits(view, qp, port, datagram->pkey))
		return ANSWER_NONE;
	if (datagram->qkey != qp->attr.qkey) {
		atomic_fetch_add(&qp_port(view, qp)->bad_qkeys, 1);
		return ANSWER_NONE;
	}

	const enum claim_result claim = receiver_claim(view, qp);
	enum answer answer = claim == CLAIM_BUSY ? ANSWER_BUSY : ANSWER_NOT_READY;

	if (claim == CLAIM_DONE)
		answer = responder_scatter(worker, qp, &datagram->data, skipped,
					   GRH_BYTES - skipped + datagram->length);
	if (answer == ANSWER_ACK)
		complete(view, qp, datagram);
	if (answer != ANSWER_BUSY && !datagram->multicast) {
		qp_will_count(view, qp);
		traffic_add(&qp->receiver.counters.received, 1, datagram->wire_bytes);
	}
	return answer;
}

enum answer datagram_deliver(struct worker *worker, struct hca *hca, uint8_t port, uint32_t qpn,
			     const struct datagram *datagram)
{
	struct qp *qp = qp_find(worker->view, hca, qpn);
	const enum receiver_access access =
		qp ? receiver_lock(worker->view, qp, qpn) : RECEIVER_GONE;
	const uint32_t keys_before = worker->key_count;

	if (access != RECEIVER_LOCKED)
		return access == RECEIVER_BUSY ? ANSWER_BUSY : ANSWER_NONE;

	const enum answer answer = receive(worker, qp, port, datagram);

	lock_release(&qp->receiver.lock);
	worker_drop_keys(worker, keys_before);
	return answer;
}
