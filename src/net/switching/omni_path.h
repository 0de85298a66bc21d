/* net/switching/omni_path.h: what Omni-Path's ports add to a packet: its header, its entropy and
 * congestion marks. */
#pragma once

#include "net/subnet/subnet.h"
#include "proto/ib/packet.h"

void packet_choose_opa_header(const struct subnet *subnet, struct packet *packet);

/* Whether a congested link gives it a forward mark: only programs' data gets one. */
bool packet_takes_mark(const struct packet *packet);
/* A packet with a mark crosses the link of `out`. */
RARE void marks_count(struct subnet_port *out, uint8_t vl, const struct packet *packet,
		      bool is_first_link);
/* A packet with a forward mark has reached `end`. Unless an acknowledgement will carry the backward
 * mark, this sends a congestion notification. */
RARE void marks_answer(struct subnet_port *end, const struct packet *packet);
