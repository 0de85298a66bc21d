/* core/transport/receiver.h: puts request packets in sequence and has the responder execute
 * them. Each function returns how many packets are dealt with; the rest must be offered again. */
#pragma once

#include "core/transport/flow.h"

/* For RC and UC. The caller holds the receiver's lock. */
uint32_t packet_receiver_take(struct flow *flow, const struct packet *packets, uint32_t count);

uint32_t packet_receiver_take_datagrams(struct flow *flow, const struct packet *packets,
					uint32_t count);
