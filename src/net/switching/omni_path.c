#include "net/switching/omni_path.h"

#include "base/hash.h"
#include "datapath/framing.h"
#include "mgmt/mad/port.h"
#include "net/link.h"
#include "net/subnet/lane_counts.h"
#include "proto/ib/opcode.h"

void packet_choose_opa_header(const struct subnet *subnet, struct packet *packet)
{
	struct network_header *network = &packet->network;
	const enum opa_header forced = subnet->opa.header;
	/* The short headers have no room for a management datagram, or for its P_Key. */
	const bool is_exempt = packet->dest_qpn <= GSI_QPN &&
			       (forced == OPA_HEADER_8B || forced == OPA_HEADER_10B);
	const uint64_t flow = hash_add(
		hash_add(hash_add(0, network->flow_label), packet->source_qpn), packet->dest_qpn);

	network->opa_header = opa_header_between(is_exempt ? OPA_HEADER_NONE : forced,
						 network->slid, network->dlid);
	network->entropy = (uint16_t)(flow >> (network->opa_header == OPA_HEADER_10B ? 56 : 48));
}

bool packet_takes_mark(const struct packet *packet)
{
	const enum packet_kind kind = OPCODES[packet->opcode].kind;

	return packet->network.opa_header && packet->dest_qpn > GSI_QPN && kind != PACKET_ACK &&
	       kind != PACKET_CNP;
}

void marks_count(struct subnet_port *out, uint8_t vl, const struct packet *packet,
		 bool is_first_link)
{
	subnet_port_counters(out)->marks[MARK_FECN_SET] += packet->fecn && is_first_link;
	subnet_port_counters(out->peer)->marks[MARK_FECN_RECEIVED] += packet->fecn;
	subnet_port_counters(out->peer)->marks[MARK_BECN_RECEIVED] += packet->becn;
	lane_count(out, vl, LANE_FECN_SET, packet->fecn && is_first_link);
	lane_count(out->peer, vl, LANE_FECN_RECEIVED, packet->fecn);
	lane_count(out->peer, vl, LANE_BECN_RECEIVED, packet->becn);
}

static bool will_be_acknowledged(uint8_t opcode)
{
	const enum opcode_transport transport = opcode_transport(opcode);

	return (transport == OPCODE_RC || transport == OPCODE_XRC) && !opcode_is_response(opcode);
}

void marks_answer(struct subnet_port *end, const struct packet *packet)
{
	const struct subnet *subnet = end->node->subnet;
	const struct network_header *came = &packet->network;

	if (will_be_acknowledged(packet->opcode) || !subnet_lid_is_unicast(subnet, came->dlid))
		return;

	struct packet notification = { .network = *came,
				       .opcode = OPCODE_CNP,
				       .becn = true,
				       .pkey = packet->pkey,
				       .dest_qpn = packet->source_qpn,
				       .source_qpn = packet->dest_qpn };

	notification.network.slid = came->dlid;
	notification.network.dlid = came->slid;
	notification.network.sgid = came->dgid;
	notification.network.dgid = came->sgid;
	link_transmit_from(subnet->fabric->link, end, &notification);
}
