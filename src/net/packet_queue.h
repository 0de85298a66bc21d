/* net/packet_queue.h: copies of packets in order, which are read in bursts where they lie. */
#pragma once

#include "base/list.h"
#include "proto/ib/packet.h"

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

/* Its memory must be zeroed. */
void packet_queue_init(struct packet_queue *queue);
void packet_queue_destroy(struct packet_queue *queue);

static inline bool packet_queue_full(const struct packet_queue *queue)
{
	return queue->count == QUEUE_PACKETS;
}

/* A full queue takes it too. False if the overflow is full as well, or the payload too long. */
bool packet_queue_push(struct packet_queue *queue, const struct packet *packet);
/* Returns how many of the first packets lie in a row. They stay valid, whatever is pushed. */
uint32_t packet_queue_peek(const struct packet_queue *queue, const struct packet **packets);
void packet_queue_pop(struct packet_queue *queue, uint32_t count);

/* Makes `to` a copy whose payload is at `payload`. */
static inline void packet_copy(struct packet *to, uint8_t *payload, const struct packet *from)
{
	*to = *from;
	to->payload = payload;
	if (from->payload_bytes)
		memcpy(payload, from->payload, from->payload_bytes);
}
