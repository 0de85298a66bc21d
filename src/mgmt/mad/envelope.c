#include "mgmt/mad/envelope.h"

#include "core/address.h"
#include "datapath/framing.h"
#include "datapath/qp.h"
#include "mgmt/mad/layer.h"
#include "mgmt/sma/sma.h"
#include "net/subnet/port_tables.h"
#include "proto/ib/opcode.h"
#include "proto/mad/directed.h"

#include <errno.h>

#define REPLY_HOP_LIMIT 255
#define MAD_OPCODE (OPCODE_UD | OPCODE_SEND_ONLY)
#define GSI_UDP_SOURCE_PORT 0xc001

static struct port *roce_port(struct mad_port port)
{
	return hca_port(port.device->hca, port.number);
}

static uint8_t gid_index(struct mad_port at, const union ibv_gid *gid)
{
	if (!at.subnet_port)
		return (uint8_t)MAX(port_gid_find(roce_port(at), gid), 0);
	for (uint32_t index = 0; index < GUID_CAPACITY; index++)
		if (subnet_port_gid(at.subnet_port, index).global.interface_id ==
		    gid->global.interface_id)
			return (uint8_t)index;
	return 0;
}

static uint8_t path_bits(const struct subnet_port *port, uint32_t lid)
{
	return (uint8_t)(lid & ((1U << port->lmc) - 1));
}

static int address_on_roce(struct mad_port from, const struct mad_address *to,
			   struct packet *packet)
{
	const struct port *port = roce_port(from);
	const struct ibv_ah_attr vector = {
		.grh = to->grh, .sl = to->sl, .is_global = to->is_global, .port_num = from.number
	};
	const int status = address_check(from.device, &vector);

	if (status)
		return status;
	if (to->pkey_index >= port->pkey_count || packet->source_qpn == SMI_QPN)
		return -EINVAL;
	packet->network = port_network_header(port, &vector, &port->gids[to->grh.sgid_index].gid);
	packet->network.udp_source_port = GSI_UDP_SOURCE_PORT;
	packet->pkey = port->pkeys[to->pkey_index];
	return 0;
}

/* On Omni-Path an SMP has one of the two management keys; elsewhere its key counts for nothing. */
static uint16_t smp_pkey(const struct subnet_port *from, uint16_t index)
{
	return subnet_is_opa(from->node->subnet) &&
			       subnet_port_pkey(from, index) == OPA_PKEY_LIMITED_MANAGEMENT
		       ? OPA_PKEY_LIMITED_MANAGEMENT
		       : PKEY_DEFAULT;
}

static int address_on_subnet(const struct subnet_port *from, const struct mad_address *to,
			     struct packet *packet)
{
	struct network_header *network = &packet->network;

	network->framing = FRAMING_IB_LOCAL;
	network->slid = from->lid | path_bits(from, to->path_bits);
	network->dlid = to->lid == OPA_DIRECTED_PERMISSIVE_LID ? mad_permissive_lid(from) : to->lid;
	if (packet->source_qpn == SMI_QPN) {
		network->vl = MANAGEMENT_VL;
		packet->pkey = smp_pkey(from, to->pkey_index);
		packet->dest_qpn = SMI_QPN;
		packet->qkey = 0;
		return 0;
	}
	if (to->pkey_index >= END_PORT_PKEYS ||
	    (to->is_global && to->grh.sgid_index >= GUID_CAPACITY))
		return -EINVAL;
	network->sl = to->sl % SERVICE_LEVELS;
	packet->pkey = subnet_port_pkey(from, to->pkey_index);
	if (!to->is_global)
		return 0;
	network->framing = FRAMING_IB_GLOBAL;
	network->sgid = subnet_port_gid(from, to->grh.sgid_index);
	network->dgid = to->grh.dgid;
	network->flow_label = to->grh.flow_label;
	network->traffic_class = to->grh.traffic_class;
	network->hop_limit = to->grh.hop_limit;
	return network->sgid.global.interface_id ? 0 : -ENODATA;
}

int mad_wrap(struct mad_port from, const struct mad_address *to, struct bytes mad,
	     struct packet *packet)
{
	const bool is_smp = mad_class_is_subnet(field_get8(mad, MAD_CLASS));

	/* A Q_Key with its top bit set stands for the queue pair's own (10.2.5). */
	*packet = (struct packet){ .opcode = MAD_OPCODE,
				   .dest_qpn = to->qpn & QPN_MASK,
				   .psn = from.fabric->mad->psn++ & PSN_MASK,
				   .qkey = to->qkey >> 31 ? GSI_QKEY : to->qkey,
				   .source_qpn = is_smp ? SMI_QPN : GSI_QPN,
				   .payload = mad.data,
				   .payload_bytes = (uint32_t)mad.length };
	return from.subnet_port ? address_on_subnet(from.subnet_port, to, packet)
				: address_on_roce(from, to, packet);
}

static struct mad_address reply_address(struct mad_port at, const struct packet *packet,
					uint16_t pkey_index)
{
	const struct network_header *sent = &packet->network;
	struct mad_address address = {
		.lid = sent->slid,
		.qpn = packet->source_qpn,
		.qkey = packet->qkey,
		.pkey_index = pkey_index,
		.sl = sent->sl,
		.path_bits = at.subnet_port && sent->dlid != mad_permissive_lid(at.subnet_port)
				     ? path_bits(at.subnet_port, sent->dlid)
				     : 0,
		.is_global = sent->framing != FRAMING_IB_LOCAL,
	};

	if (address.is_global)
		address.grh = (struct ibv_global_route){ .dgid = sent->sgid,
							 .flow_label = sent->flow_label,
							 .sgid_index = gid_index(at, &sent->dgid),
							 .hop_limit = REPLY_HOP_LIMIT,
							 .traffic_class = sent->traffic_class };
	return address;
}

RARE static void count_malformed(struct mad_port at)
{
	const struct device *device = at.subnet_port ? at.subnet_port->node->device : at.device;
	const uint8_t number = at.subnet_port ? subnet_device_port(at.subnet_port) : at.number;

	if (device)
		hca_port(device->hca, number)->hw_counters[HW_MALFORMED]++;
}

RARE static void report_bad_key(struct mad_port at, const struct packet *packet, bool is_pkey)
{
	if (at.subnet_port)
		sma_bad_key(at.subnet_port, is_pkey ? PARTITION_KEY : QUEUE_KEY, packet);
	else
		++*(is_pkey ? &roce_port(at)->bad_pkeys : &roce_port(at)->bad_qkeys);
}

static int match_pkey(struct mad_port at, uint16_t pkey)
{
	return at.subnet_port ? subnet_port_pkey_match(at.subnet_port, pkey)
			      : port_pkey_match(roce_port(at), pkey);
}

static bool comes_from_here(struct mad_port at, const struct packet *packet)
{
	const struct bytes mad = { packet->payload, packet->payload_bytes };
	const uint32_t lid = packet->network.slid;

	if (field_get(mad, MAD_CLASS) == MAD_CLASS_SUBNET_DIRECTED &&
	    field_get(mad, DIRECTED_HOP_COUNT))
		return false;
	if (lid == mad_permissive_lid(at.subnet_port))
		return field_get(mad, MAD_CLASS) != MAD_CLASS_SUBNET;
	return subnet_port_has_lid(at.subnet_port, lid);
}

/* A limited member of the management partition may ask its own node, and answer or alert any. */
static int match_opa_pkey(struct mad_port at, const struct packet *packet)
{
	const struct bytes mad = { packet->payload, packet->payload_bytes };
	const uint8_t method = field_get8(mad, MAD_METHOD);
	const bool is_local =
		packet->pkey == OPA_PKEY_LIMITED_MANAGEMENT && comes_from_here(at, packet);

	if (packet->dest_qpn != SMI_QPN)
		return match_pkey(at, is_local ? OPA_PKEY_FULL_MANAGEMENT : packet->pkey);
	if (packet->pkey != OPA_PKEY_FULL_MANAGEMENT && !is_local &&
	    (method == MAD_METHOD_GET || method == MAD_METHOD_SET))
		return -1;
	return MAX(match_pkey(at, OPA_PKEY_FULL_MANAGEMENT), 0);
}

bool mad_unwrap(struct mad_port at, uint8_t entry_port, const struct packet *packet,
		struct mad_datagram *datagram)
{
	const struct bytes mad = { packet->payload, packet->payload_bytes };
	const bool is_smp = packet->dest_qpn == SMI_QPN;
	const bool is_well_formed = packet->opcode == MAD_OPCODE &&
				    mad.length >= mad_length_min(at, mad) &&
				    is_smp == mad_class_is_subnet(field_get8(mad, MAD_CLASS)) &&
				    (!is_smp || (at.subnet_port && packet->source_qpn == SMI_QPN));
	const int pkey_index = mad_port_is_opa(at) ? match_opa_pkey(at, packet)
			       : is_smp		   ? 0
						   : match_pkey(at, packet->pkey);

	if (is_well_formed && pkey_index >= 0 && (is_smp || packet->qkey == GSI_QKEY)) {
		*datagram = (struct mad_datagram){ at,
						   entry_port,
						   reply_address(at, packet, (uint16_t)pkey_index),
						   { mad.data,
						     MIN(mad.length, mad_length_max(at, mad)) } };
		return true;
	}
	if (is_well_formed)
		report_bad_key(at, packet, pkey_index < 0);
	else
		count_malformed(at);
	return false;
}
