/* net/arrival.h: what a port does with the packets that reach it: it checks and counts them,
 * and hands them to QP1 or to the transport. */
#pragma once

#include "net/fabric.h"
#include "proto/ib/codec.h"

void arrival_deliver(struct fabric *fabric, const struct packet *packets, uint32_t count);
/* Its steps, for one who has found the port and counts by itself. */
RARE bool arrival_passes_crc(const struct packet *packet);
void arrival_hand_to_transport(struct endpoint at, const struct packet *packets, uint32_t count);

static inline enum cast packet_cast(const struct packet *packet)
{
	return gid_is_multicast(&packet->network.dgid) ? MULTICAST : UNICAST;
}

/* How many packets at the start have the first one's destination. */
static inline uint32_t packets_to_one_place(const struct packet *packets, uint32_t count)
{
	uint32_t same = 1;

	while (same < count && gid_equal(&packets[same].network.dgid, &packets->network.dgid))
		same++;
	return same;
}
