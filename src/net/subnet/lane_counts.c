#include "net/subnet/lane_counts.h"

#include <stdlib.h>

/* Every port carries management, so that lane has the row that lane 0 does not need. */
struct lane_counts {
	uint32_t row_count;
	uint64_t rows[][LANE_COUNTERS];
};

static uint32_t row_count(const struct subnet_port *port)
{
	return port->lane_counts ? port->lane_counts->row_count : 0;
}

static bool add_rows(struct subnet_port *port, uint32_t count)
{
	const uint32_t had = row_count(port);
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
	    (row < row_count(port) || add_rows(port, row + 1)))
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
	for (uint32_t row = 0; row < row_count(port); row++) {
		const uint64_t share = MIN(port->lane_counts->rows[row][counter], total);

		if (vl == (row ?: MANAGEMENT_VL))
			return share;
		total -= share;
	}
	return vl ? 0 : total;
}

void lanes_clear(struct subnet_port *port, enum lane_counter counter)
{
	for (uint32_t row = 0; row < row_count(port); row++)
		port->lane_counts->rows[row][counter] = 0;
}
