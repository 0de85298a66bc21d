/* net/switching/switching.h: moves packets through an InfiniBand subnet, hop by hop, and counts
 * them at each port. A link carries a fixed number in each turn of the loop, so a shared link is a
 * bottleneck. A packet that meets no queue crosses the subnet in one turn. */
#pragma once

#include "base/timer.h"
#include "net/switching/lane.h"

struct switching {
	struct fabric *fabric;
	struct lane_lists lists;
	struct list spent;   /* ports whose link has no more room in this turn */
	struct list landing; /* lanes with frames to deliver */
	uint64_t turn;
	struct timer next_turn, tick;
};

void switching_init(struct switching *switching, struct fabric *fabric);
/* Drops what waits. It must come before the subnet's end. */
void switching_destroy(struct switching *switching);

/* Whether the packet's origin has room for it. */
bool switching_has_room(const struct switching *switching, const struct packet *packet);
/* Captures it and queues a copy at its origin, even without room, or counts a drop. With the
 * permissive LID, it crosses that port's cable and no more. */
void switching_send(struct switching *switching, const struct packet *packet);
/* Moves and delivers what waits now, and not from the loop. */
void switching_drain(struct switching *switching);
