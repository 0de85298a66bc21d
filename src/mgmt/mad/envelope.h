/* mgmt/mad/envelope.h: between a datagram with its address, and the packet that carries it. */
#pragma once

#include "mgmt/mad/port.h"
#include "proto/ib/packet.h"

/* The packet borrows `mad`. Returns as mad_send. */
int mad_wrap(struct mad_port from, const struct mad_address *to, struct bytes mad,
	     struct packet *packet);
/* Makes the checks of QP0 or QP1. False for a packet that fails one, which is counted. */
bool mad_unwrap(struct mad_port at, uint8_t entry_port, const struct packet *packet,
		struct mad_datagram *datagram);
