/* net/subnet/lane_counts.h: each lane's share of an Omni-Path port's counters.
 * Lane 0 has what no other lane has, so its traffic costs nothing here. */
#pragma once

#include "net/subnet/subnet.h"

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
