/* core/event_queue.h: the ring through which some adapters report events. The adapter
 * produces entries; the driver's part consumes them, and finds the pipe that each is for. */
#pragma once

#include "base/loop.h"

#include <stdbool.h>

#define EVENT_QUEUE_DEPTH 64

struct ucontext;

enum event_entry_type {
	EVENT_ENTRY_COMPLETION,
	EVENT_ENTRY_ASYNCHRONOUS
};

struct event_entry {
	enum event_entry_type type;
	uint32_t subtype; /* of an asynchronous one: enum ibv_event_type */
	uint64_t element; /* a CQ's number; if asynchronous, the program's handle or a port */
};

struct event_queue {
	uint32_t producer, consumer; /* they run freely */
	struct timer interrupt;
	struct event_entry entries[EVENT_QUEUE_DEPTH];
};

/* It is consumed in the loop's next turn, or when the ring fills. So it never overflows. */
void event_queue_produce(struct ucontext *context, struct event_entry entry);
/* Also comes before events are taken back from a pipe, and before the context ends. */
void event_queue_consume(struct ucontext *context);
