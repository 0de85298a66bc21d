/* net/switching/lane.h: the packets that wait to leave a port, and the credits that let them.
 * A lane whose next lane is full waits in line there, and gets a credit when a packet leaves. */
#pragma once

#include "base/list.h"
#include "net/switching/arbiter.h"
#include "proto/ib/packet.h"

/* A port's lanes are the data lanes and these. */
enum {
	LANE_MANAGEMENT = DATA_VLS,
	LANE_INTERNAL, /* to the port itself, over no cable */
	LANES
};

struct frame {
	struct list link;
	uint32_t switches; /* that it has passed */
	struct packet packet;
	uint8_t payload[];
};

struct lane {
	struct port_queues *queues;
	struct list frames;
	uint32_t count;
	uint32_t head_ticks;   /* for which its first packet has been the first */
	uint32_t stuck_ticks;  /* since it sent a packet, or was empty */
	uint32_t stalls;       /* packets discarded from its head since then */
	bool has_credit;       /* for its first packet */
	struct list waiters;   /* lanes that want room here */
	struct list waiting;   /* in another's `waiters` */
	struct list occupying; /* in `occupied` */
	struct list landed;    /* frames that have reached the end port in this turn */
	struct list landing;   /* in the list of lanes that have those */
};

/* Of a whole subnet. */
struct lane_lists {
	struct list ready;    /* ports that may be able to send */
	struct list occupied; /* lanes with packets */
};

struct port_queues {
	struct subnet_port *port;
	struct lane_lists *lists;
	struct list scheduled; /* in `ready`, or in the list for the next turn */
	uint64_t turn;	       /* in which it has sent `sent` */
	uint32_t sent;
	uint32_t filled; /* a bit for each lane with packets */
	struct arbiter arbiter;
	struct lane lanes[LANES];
};

/* These make what they return. NULL without memory. */
struct lane *lane_of(struct lane_lists *lists, struct subnet_port *port, uint8_t index);
struct frame *frame_create(const struct packet *packet, uint32_t switches);

static inline uint8_t lane_index(const struct lane *lane)
{
	return (uint8_t)(lane - lane->queues->lanes);
}

static inline struct frame *lane_head(const struct lane *lane)
{
	return container_of(lane->frames.next, struct frame, link);
}

void lane_push(struct lane *lane, struct frame *frame);
/* Takes the first frame, and passes the room on. */
struct frame *lane_pop(struct lane *lane);

static inline void lane_note_progress(struct lane *lane)
{
	lane->stuck_ticks = lane->stalls = 0;
}

/* Whether `lane` may send into `next`. If not, it now waits. */
bool lane_ask_credit(struct lane *lane, struct lane *next);
/* A bit for each lane that has a packet and does not wait. */
uint32_t lanes_ready(const struct port_queues *queues);
