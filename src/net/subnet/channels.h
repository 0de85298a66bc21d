/* net/subnet/channels.h: an Omni-Path port's maps between service levels, channels and lanes.
 * A packet gets its channel from its level, a switch may change it, and each link picks a lane by
 * it. A map has one byte for each entry, of which five bits count. The defaults carry traffic on
 * every level that verbs can name, and take no memory. */
#pragma once

#include "net/subnet/subnet.h"

#define SERVICE_CHANNELS 32
#define MANAGEMENT_SC 15

enum channel_map {
	MAP_SL_TO_SC,
	MAP_SC_TO_SL,
	MAP_SC_TO_VL_RECEIVE,
	MAP_SC_TO_VL_TRANSMIT,
	MAP_SC_TO_VL_NEIGHBOR,
	PORT_CHANNEL_MAPS
};

/* SERVICE_CHANNELS entries, valid until the next write. */
const uint8_t *port_channel_map(const struct subnet_port *port, enum channel_map map);
/* For packets that enter a switch at `in_port`, which must exist, and leave by `out`. */
const uint8_t *port_sc_to_sc(const struct subnet_port *out, uint8_t in_port);

/* These make routes stale, and return 0, -ENOMEM, or -EINVAL for a port that no switch has. */
int port_write_channel_map(struct subnet_port *port, enum channel_map map,
			   const uint8_t entries[SERVICE_CHANNELS]);
int port_write_sc_to_sc(struct subnet_port *out, uint8_t in_port,
			const uint8_t entries[SERVICE_CHANNELS]);
