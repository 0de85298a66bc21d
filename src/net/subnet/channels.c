#include "net/subnet/channels.h"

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
