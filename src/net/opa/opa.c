#include "net/opa/opa.h"

#include "base/util.h"
#include "datapath/framing.h"
#include "mgmt/mad/mad.h"
#include "net/link.h"
#include "proto/ib/opcode.h"

#include <errno.h>
#include <stdlib.h>

#define EIGHT_FROM(n) (n), (n) + 1, (n) + 2, (n) + 3, (n) + 4, (n) + 5, (n) + 6, (n) + 7

/* The maps of the enum, and then on a switch one for each port that a packet may come in at. */
struct channel_row {
	uint8_t entries[SERVICE_CHANNELS];
};

/* Channel 15 is management's, so levels 15 and 31 trade places. */
static const uint8_t default_levels[SERVICE_CHANNELS] = {
	EIGHT_FROM(0), 8, 9, 10, 11, 12, 13, 14, 31, EIGHT_FROM(16), 24, 25, 26, 27, 28, 29, 30, 15
};
static const uint8_t default_lanes[SERVICE_CHANNELS] = {
	EIGHT_FROM(0), 0, 1, 2, 3, 4, 5, 6, MANAGEMENT_VL, EIGHT_FROM(0), EIGHT_FROM(0)
};
static const uint8_t unchanged[SERVICE_CHANNELS] = { EIGHT_FROM(0), EIGHT_FROM(8), EIGHT_FROM(16),
						     EIGHT_FROM(24) };

static const uint8_t *default_row(size_t row)
{
	if (row >= PORT_CHANNEL_MAPS)
		return unchanged;
	return row <= MAP_SC_TO_SL ? default_levels : default_lanes;
}

static const uint8_t *read_row(const struct subnet_port *port, size_t row)
{
	return port->channels ? port->channels[row].entries : default_row(row);
}

static size_t row_count(const struct subnet_port *port)
{
	return PORT_CHANNEL_MAPS +
	       (port->node->kind == NODE_SWITCH ? port->node->port_count + 1U : 0);
}

static bool own_rows(struct subnet_port *port)
{
	if (port->channels)
		return true;
	port->channels = calloc(row_count(port), sizeof(*port->channels));
	for (size_t row = 0; port->channels && row < row_count(port); row++)
		memcpy(port->channels[row].entries, default_row(row), SERVICE_CHANNELS);
	return port->channels;
}

static int write_row(struct subnet_port *port, size_t row, const uint8_t *entries)
{
	struct channel_row wanted;

	if (row >= row_count(port))
		return -EINVAL;
	for (size_t i = 0; i < SERVICE_CHANNELS; i++)
		wanted.entries[i] = entries[i] % SERVICE_CHANNELS;
	if (memcmp(read_row(port, row), wanted.entries, SERVICE_CHANNELS) == 0)
		return 0;
	if (!own_rows(port))
		return -ENOMEM;
	port->channels[row] = wanted;
	subnet_reroute(port->node->subnet);
	return 0;
}

const uint8_t *port_channel_map(const struct subnet_port *port, enum channel_map map)
{
	return read_row(port, map);
}

const uint8_t *port_sc_to_sc(const struct subnet_port *out, uint8_t in_port)
{
	return read_row(out, (size_t)PORT_CHANNEL_MAPS + in_port);
}

int port_write_channel_map(struct subnet_port *port, enum channel_map map,
			   const uint8_t entries[SERVICE_CHANNELS])
{
	return write_row(port, map, entries);
}

int port_write_sc_to_sc(struct subnet_port *out, uint8_t in_port,
			const uint8_t entries[SERVICE_CHANNELS])
{
	return write_row(out, (size_t)PORT_CHANNEL_MAPS + in_port, entries);
}

/* Every port carries management, so that lane has the row that lane 0 does not need. */
struct lane_counts {
	uint32_t row_count;
	uint64_t rows[][LANE_COUNTERS];
};

static uint32_t counted_rows(const struct subnet_port *port)
{
	return port->lane_counts ? port->lane_counts->row_count : 0;
}

static bool add_rows(struct subnet_port *port, uint32_t count)
{
	const uint32_t had = counted_rows(port);
	struct lane_counts *counts =
		realloc(port->lane_counts, sizeof(*counts) + count * sizeof(*counts->rows));

	if (!counts)
		return false;
	memset(counts->rows[had], 0, (count - had) * sizeof(*counts->rows));
	counts->row_count = count;
	port->lane_counts = counts;
	return true;
}

void lane_count(struct subnet_port *port, uint8_t vl, enum lane_counter counter, uint64_t amount)
{
	const uint32_t row = vl == MANAGEMENT_VL ? 0 : vl;

	if (vl && subnet_is_opa(port->node->subnet) &&
	    (row < counted_rows(port) || add_rows(port, row + 1)))
		port->lane_counts->rows[row][counter] += amount;
}

void lane_count_link(struct subnet_port *out, uint8_t vl, struct traffic traffic)
{
	if (!subnet_is_opa(out->node->subnet))
		return;
	lane_count(out, vl, LANE_XMIT_BYTES, traffic.bytes);
	lane_count(out, vl, LANE_XMIT_PACKETS, traffic.packets);
	lane_count(out->peer, vl, LANE_RCV_BYTES, traffic.bytes);
	lane_count(out->peer, vl, LANE_RCV_PACKETS, traffic.packets);
}

/* A user may have set the total below what the lanes counted. */
uint64_t lane_share(const struct subnet_port *port, uint32_t vl, enum lane_counter counter,
		    uint64_t total)
{
	for (uint32_t row = 0; row < counted_rows(port); row++) {
		const uint64_t share = MIN(port->lane_counts->rows[row][counter], total);

		if (vl == (row ?: MANAGEMENT_VL))
			return share;
		total -= share;
	}
	return vl ? 0 : total;
}

void lanes_clear(struct subnet_port *port, enum lane_counter counter)
{
	for (uint32_t row = 0; row < counted_rows(port); row++)
		port->lane_counts->rows[row][counter] = 0;
}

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
