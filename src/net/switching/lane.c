#include "net/switching/lane.h"

#include "net/packet_queue.h"

#include <stdlib.h>

/* Twice what a link carries in a turn, so that a lone flow never waits for credit. */
#define LANE_PACKETS 64

static struct port_queues *queues_create(struct lane_lists *lists, struct subnet_port *port)
{
	struct port_queues *queues = calloc(1, sizeof(*queues));

	if (!queues)
		return NULL;
	queues->port = port;
	queues->lists = lists;
	list_init(&queues->scheduled);
	for (struct lane *lane = queues->lanes; lane < queues->lanes + LANES; lane++) {
		lane->queues = queues;
		list_init(&lane->frames);
		list_init(&lane->waiters);
		list_init(&lane->waiting);
		list_init(&lane->landed);
	}
	return queues;
}

struct lane *lane_of(struct lane_lists *lists, struct subnet_port *port, uint8_t index)
{
	if (unlikely(!port->queues))
		port->queues = queues_create(lists, port);
	return port->queues ? &port->queues->lanes[index] : NULL;
}

struct frame *frame_create(const struct packet *packet, uint32_t switches)
{
	struct frame *frame = malloc(sizeof(*frame) + packet->payload_bytes);

	if (frame) {
		frame->switches = switches;
		packet_copy(&frame->packet, frame->payload, packet);
	}
	return frame;
}

static void wake(struct port_queues *queues)
{
	if (list_empty(&queues->scheduled))
		list_append(&queues->lists->ready, &queues->scheduled);
}

void lane_push(struct lane *lane, struct frame *frame)
{
	list_append(&lane->frames, &frame->link);
	if (lane->count++)
		return;
	lane_note_progress(lane);
	lane->queues->filled |= 1U << lane_index(lane);
	list_append(&lane->queues->lists->occupied, &lane->occupying);
	wake(lane->queues);
}

struct frame *lane_pop(struct lane *lane)
{
	struct frame *frame = lane_head(lane);

	list_remove(&frame->link);
	list_remove(&lane->waiting);
	lane->has_credit = false;
	lane->head_ticks = 0;
	if (!--lane->count) {
		lane->queues->filled &= ~(1U << lane_index(lane));
		list_remove(&lane->occupying);
	}
	/* An empty lane has no later packet that could pass room on. */
	list_for_each(waiter, &lane->waiters, struct lane, waiting) {
		list_remove(&waiter->waiting);
		waiter->has_credit = true;
		wake(waiter->queues);
		if (lane->count)
			break;
	}
	return frame;
}

bool lane_ask_credit(struct lane *lane, struct lane *next)
{
	if (lane->has_credit || lane_index(next) == LANE_MANAGEMENT ||
	    (next->count < LANE_PACKETS && list_empty(&next->waiters)))
		return true;
	list_append(&next->waiters, &lane->waiting);
	return false;
}

uint32_t lanes_ready(const struct port_queues *queues)
{
	uint32_t ready = queues->filled;

	for (uint32_t rest = ready; rest; rest &= rest - 1)
		if (!list_empty(&queues->lanes[__builtin_ctz(rest)].waiting))
			ready &= ~(rest & -rest);
	return ready;
}
