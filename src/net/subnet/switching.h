/* net/subnet/switching.h: moves packets through a subnet, as events on the fabric's timeline.
 * sending.c takes them in at their origin, egress.c sends them over a link, and switching.c passes
 * them through a switch or hands them to an end port. */
#pragma once

#include "base/footprint.h"
#include "net/subnet/egress.h"

struct forward_header;
struct hop;

struct switching {
	struct subnet *subnet;
	struct timeline *timeline;
	struct egress *egresses; /* laid out as the subnet's ports */
	struct flow_control control;
	const struct egress_source *source; /* whoever offers a lane sets it */
	uint64_t latency_ps;		    /* of a switch */
	bool cuts_through;
	bool has_deadlock;	  /* that has been logged */
	uint16_t *suspect_counts; /* deadlock.c's: of each node's lanes */
	struct timer tick;
	struct lane *uncounted;
	struct landed *landings, **landings_end;
	struct course *courses;
	const struct course *last_course; /* that was looked up */
	/* For each egress: what the end port's work for its next packet touches. NULL unless the
	 * fabric is timed, and too large for the caches. */
	struct footprint *footprints;
	uint32_t course_count; /* a power of two */
	uint32_t egress_count;
	struct frame_pool frames;
	uint64_t used[]; /* a bit for each egress */
};

/* NULL when memory runs out. */
struct switching *switching_create(struct subnet *subnet);
/* Drops what waits. It must come before the subnet's end, and the timeline must not run again. */
void switching_destroy(struct switching *switching);

/* Sends packets from any port, through the filter, and returns how many it took. A switch's port 0
 * forwards by its table. With the permissive LID, a packet crosses the port's cable and no more. */
uint32_t subnet_transmit(struct subnet_port *from, const struct packet *packets, uint32_t count,
			 bool may_refuse);

static inline void subnet_transmit_one(struct subnet_port *from, const struct packet *packet)
{
	subnet_transmit(from, packet, 1, false);
}

/* These two are the link operations `forward` and `drain`. The first captures the packet and queues
 * a copy at its origin, even without room, or counts a drop. One that has `reached` a port goes on
 * from there. A timed fabric cannot be drained. */
void switching_forward(struct fabric *fabric, const struct packet *packet);
void switching_complete(struct endpoint from, struct packet *packet);
void switching_drain(struct fabric *fabric);

/* Sets a packet's origin and completes its header. Returns the lane by which it would leave now, or
 * the internal one if it would be dropped. NULL without memory. */
struct lane *switching_prepare(struct subnet_port *from, struct packet *packet);
/* Captures a parcel's packet, whose origin is set, and makes its frame, which is to leave by
 * `*first`. Packets must set out in their order. NULL, with the drop counted, if it goes nowhere.
 */
struct frame *switching_set_out(struct switching *switching, struct parcel *parcel, uint8_t index,
				struct lane **first);

/* Lanes count for themselves. This adds it to their ports' counters, as each turn of an untimed
 * fabric does, and each call of device_update_counters. */
void switching_update_counters(struct switching *switching);

/* Goes through the ports that have sent, from NULL to NULL. */
struct egress *switching_next_egress(const struct switching *switching, const struct egress *last);

/* These two wait for no memory, since ports and egresses are laid out alike. The second may give
 * one that is not made yet. */
static inline struct subnet_port *lane_port(const struct lane *lane)
{
	const struct switching *switching = lane->egress->switching;

	return &switching->subnet->ports[lane->egress - switching->egresses];
}

static inline struct egress *switching_egress(const struct switching *switching,
					      const struct subnet_port *port)
{
	return &switching->egresses[port - switching->subnet->ports];
}

/* The rest is for the files of the switching itself. */

/* Both are NULL without memory. The second copies the packet into a parcel of its own. */
struct frame *frame_from_parcel(struct switching *switching, struct parcel *parcel, uint8_t index);
struct frame *frame_create(struct switching *switching, const struct packet *packet);

/* Those that a port counts. */
static inline uint32_t frame_bytes(const struct switching *switching, const struct frame *frame)
{
	return frame->wire_bytes - (uint32_t)switching->subnet->traits.framing_bytes;
}

static inline void frame_free(struct switching *switching, struct frame *frame)
{
	frame_pool_give(&switching->frames, frame);
}

/* Whether flow control has charged a frame in a switch to the lane by which it came. */
static inline bool frame_is_controlled(const struct frame *frame)
{
	return frame->from && frame->from->index < DATA_VLS;
}

#define LANE_ID_BITS 4
#define FOOTPRINT_USES 16

static inline uint32_t lane_id(const struct subnet_port *port, uint8_t index)
{
	return (uint32_t)(port - port->node->subnet->ports) << LANE_ID_BITS | index;
}

/* The lane must exist. */
static inline struct lane *lane_with_id(const struct switching *switching, uint32_t id)
{
	return egress_lane(&switching->egresses[id >> LANE_ID_BITS], id % (1U << LANE_ID_BITS));
}

uint8_t lane_for_hop(const struct hop *hop);

size_t courses_bytes(uint32_t count);
/* Gives a unicast frame at its origin its steps, and returns its first lane and its channel. NULL
 * if switches must decide for it. */
struct lane *course_set(struct switching *switching, struct frame *frame,
			const struct forward_header *header, uint8_t *sc);

/* A frame has crossed the link of its `from`. For a switch, the value is how long its tail takes to
 * follow. */
post_handler switching_reach_switch, switching_reach_end;
/* Lets a packet go on from the port at which the filter took it. It needs no credit. */
void switching_resume(struct switching *switching, const struct packet *packet);

/* NULL if the fabric keeps none. */
static inline struct footprint *egress_footprint(const struct egress *egress)
{
	const struct switching *switching = egress->switching;

	return switching->footprints ? &switching->footprints[egress - switching->egresses] : NULL;
}

/* Has the timeline fetch what the lane's next packet will touch. */
static inline void post_fetch_next(struct post *post, const struct egress *egress,
				   const struct lane *lane)
{
	post->pair = egress;
	if (lane->frames.head) {
		post->other_pair = lane->frames.head;
		post->link = egress->switching->footprints ? offsetof(struct frame, from) : 0;
	}
	if (egress->offered)
		post->footprint = egress_footprint(egress);
}

/* The footprint of the lane's egress, emptied, when it is time to note it anew. Otherwise NULL. */
static inline struct footprint *lane_renew_footprint(const struct lane *lane)
{
	struct footprint *footprint = egress_footprint(lane->egress);

	if (!footprint || (footprint->count && ++footprint->uses % FOOTPRINT_USES))
		return NULL;
	footprint->count = 0;
	return footprint;
}

/* A frame has to wait, so its lifetime runs. */
static inline void switching_watch(struct switching *switching)
{
	if (unlikely(!timer_armed(&switching->tick)))
		timer_arm_after(switching->timeline->timers, &switching->tick, LIFETIME_TICK_NS);
}
