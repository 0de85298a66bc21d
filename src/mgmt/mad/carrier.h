/* mgmt/mad/carrier.h: takes datagrams from port to port. On InfiniBand it walks the route at
 * once, unless something needs to see packets. It implements mad_send. */
#pragma once

#include "mgmt/mad/port.h"
#include "proto/ib/packet.h"

/* For a packet to QP0 or QP1 that has reached the port, and has been counted. `entry_port` is the
 * number of the node's port by which it came. */
void mad_receive_packet(struct mad_port at, uint8_t entry_port, const struct packet *packet);
