/* net/opa/opa.h: an Omni-Path port's maps between service levels, channels and lanes.
 * A packet gets its channel from its level, a switch may change it, and each link picks a lane by
 * it. A map has one byte for each entry, of which five bits count. The defaults carry traffic on
 * every level that verbs can name, and take no memory. */
#pragma once

#include "net/subnet/subnet.h"
#include "proto/ib/packet.h"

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

/* Each lane's share of an Omni-Path port's counters.
 * Lane 0 has what no other lane has, so its traffic costs nothing here. */

enum lane_counter {
	LANE_XMIT_BYTES,
	LANE_RCV_BYTES,
	LANE_XMIT_PACKETS,
	LANE_RCV_PACKETS,
	LANE_XMIT_WAIT,
	LANE_XMIT_DISCARDS,
	LANE_FECN_SET,
	LANE_FECN_RECEIVED,
	LANE_BECN_RECEIVED,
	LANE_COUNTERS
};

/* These two follow a count in the port's own counters, and do nothing on InfiniBand. `vl` is a
 * data lane or MANAGEMENT_VL. */
void lane_count(struct subnet_port *port, uint8_t vl, enum lane_counter counter, uint64_t amount);
/* At both ends of the link. */
void lane_count_link(struct subnet_port *out, uint8_t vl, struct traffic traffic);

/* The part of the port's `total` that is lane `vl`'s. The parts add up to it. */
uint64_t lane_share(const struct subnet_port *port, uint32_t vl, enum lane_counter counter,
		    uint64_t total);
void lanes_clear(struct subnet_port *port, enum lane_counter counter);

/* What Omni-Path's ports add to a packet: its header, its entropy and
 * congestion marks. */

void packet_choose_opa_header(const struct subnet *subnet, struct packet *packet);

/* Whether a congested link gives it a forward mark: only programs' data gets one. */
bool packet_takes_mark(const struct packet *packet);
/* A packet with a mark crosses the link of `out`. */
RARE void marks_count(struct subnet_port *out, uint8_t vl, const struct packet *packet,
		      bool is_first_link);
/* A packet with a forward mark has reached `end`. Unless an acknowledgement will carry the backward
 * mark, this sends a congestion notification. */
RARE void marks_answer(struct subnet_port *end, const struct packet *packet);
