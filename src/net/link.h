/* net/link.h: carries packets from port to port: through the fault rules and the capture, then
 * by a queue to a local port or to the wire, or through the switches of a subnet. It counts the
 * ports' traffic. */
#pragma once

#include "base/list.h"
#include "net/fabric.h"
#include "proto/ib/codec.h"
#include "proto/ib/packet.h"

/* Copies of packets in order, which are read in bursts where they lie. */

#define QUEUE_PACKETS 256
#define QUEUE_PAYLOAD_BYTES 4224 /* PLAIN_PAYLOAD_MAX, in whole cache lines */
#define QUEUE_OVERFLOW_PACKETS 65536

struct packet_queue {
	uint32_t head, count;
	struct list overflow; /* what did not fit, and could not be refused */
	uint32_t overflow_count;
	struct packet packets[QUEUE_PACKETS];
	uint8_t payloads[QUEUE_PACKETS][QUEUE_PAYLOAD_BYTES];
};

static inline bool packet_queue_full(const struct packet_queue *queue)
{
	return queue->count == QUEUE_PACKETS;
}

/* Makes `to` a copy whose payload is at `payload`. */
static inline void packet_copy(struct packet *to, uint8_t *payload, const struct packet *from)
{
	*to = *from;
	to->payload = payload;
	if (from->payload_bytes)
		memcpy(payload, from->payload, from->payload_bytes);
}

/* What a port does with the packets that reach it: it checks and counts them,
 * and hands them to QP1 or to the transport. */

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

/* NULL when memory runs out. */
struct link *link_create(struct fabric *fabric);
void link_destroy(struct link *link);

/* Copies what it takes, and delivers from the loop. Takes fewer than `count` while it is full. */
uint32_t link_transmit(struct link *link, struct device *from, uint8_t port,
		       const struct packet *packets, uint32_t count);
/* For a sender that cannot try again: the packet waits behind a full queue. */
void link_transmit_one(struct link *link, struct device *from, uint8_t port,
		       const struct packet *packet);
/* The same from any port of a subnet. A switch's port 0 forwards by its table. With the permissive
 * LID, the packet crosses the port's cable and no more. */
struct subnet_port;
void link_transmit_from(struct link *link, struct subnet_port *from, const struct packet *packet);

/* For packets from the wire whose CRC is right. They may be delivered inside the call. */
void link_receive(struct link *link, const struct packet *packets, uint32_t count);
/* The wire has room again. */
void link_resume(struct link *link);
