#include "net/packet_queue.h"

#include <stdlib.h>

struct spilled {
	struct list link;
	struct packet packet;
	uint8_t payload[];
};

void packet_queue_init(struct packet_queue *queue)
{
	list_init(&queue->overflow);
}

void packet_queue_destroy(struct packet_queue *queue)
{
	list_for_each(spilled, &queue->overflow, struct spilled, link)
		free(spilled);
}

static void store(struct packet_queue *queue, const struct packet *packet)
{
	const uint32_t slot = (queue->head + queue->count++) % QUEUE_PACKETS;

	packet_copy(&queue->packets[slot], queue->payloads[slot], packet);
}

static bool spill(struct packet_queue *queue, const struct packet *packet)
{
	struct spilled *spilled = queue->overflow_count < QUEUE_OVERFLOW_PACKETS
					  ? malloc(sizeof(*spilled) + packet->payload_bytes)
					  : NULL;

	if (!spilled)
		return false;
	packet_copy(&spilled->packet, spilled->payload, packet);
	list_append(&queue->overflow, &spilled->link);
	queue->overflow_count++;
	return true;
}

bool packet_queue_push(struct packet_queue *queue, const struct packet *packet)
{
	if (packet->payload_bytes > QUEUE_PAYLOAD_BYTES)
		return false;
	if (packet_queue_full(queue))
		return spill(queue, packet);
	store(queue, packet);
	return true;
}

uint32_t packet_queue_peek(const struct packet_queue *queue, const struct packet **packets)
{
	*packets = &queue->packets[queue->head];
	return MIN(queue->count, QUEUE_PACKETS - queue->head);
}

void packet_queue_pop(struct packet_queue *queue, uint32_t count)
{
	queue->count -= count;
	/* Starting over keeps light traffic in a few cache lines. */
	queue->head = queue->count ? (queue->head + count) % QUEUE_PACKETS : 0;
	list_for_each(spilled, &queue->overflow, struct spilled, link) {
		if (packet_queue_full(queue))
			break;
		store(queue, &spilled->packet);
		list_remove(&spilled->link);
		queue->overflow_count--;
		free(spilled);
	}
}
