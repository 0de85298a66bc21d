/* providers/usnic/rings.h: turns a queue pair's descriptors into frames, and frames into
 * completions, for any executor. A function for one side needs that side's lock.
 *
 * A usNIC has no sequence numbers, so each side's PSN counts the descriptors that it has taken. */
#pragma once

#include "datapath/qp.h"
#include "providers/usnic/usnic.h"

#define USNIC_FRAME_MAX 16383 /* what a descriptor's length can say */

enum usnic_outcome {
	USNIC_DONE,
	USNIC_EMPTY, /* no whole packet is posted, or the ring does not run */
	USNIC_BUSY,  /* try again later; a poster also leaves faults and new regions to the service
		      */
};

/* What a frame does to one side. Its completion is ready in that side's `pending`. */
struct usnic_step {
	uint32_t psn;
	uint32_t length; /* of a frame that is read */
	bool completes;
};

/* What the adapter keeps for a ring. It lies in the page of the queue that verbs asked for. */
struct usnic_ring_state {
	/* The service sets this while frames that have passed the ring, or are on their way to it,
	 * are in its hands. Posters would overtake them. */
	_Atomic bool has_frames_in_transit;
	bool is_halted; /* by a fault, for good */
	/* As on the card, posted descriptors are read ahead. The first has that PSN. */
	uint32_t fetched_psn, fetched_count;
	struct usnic_descriptor fetched[32];
	/* The regions that the service has found last. A poster knows no others. */
	uint32_t next_key;
	uint32_t keys[64];
};

static inline struct queue *usnic_queue(struct qp *qp, enum queue_role role)
{
	return role == QUEUE_SEND ? &qp->sender.queue : &qp->own_queue.guarded.queue;
}

/* NULL if it cannot be reached just now. */
static inline struct usnic_ring_state *usnic_state(struct executor *executor, struct qp *qp,
						   enum queue_role role)
{
	return queue_ring(executor, usnic_queue(qp, role));
}

/* The number of the queue pair that has each UDP port of a device, or 0. NULL before the first. */
static inline _Atomic uint32_t *usnic_udp_ports(struct view *view, const struct hca *hca)
{
	const shm_ref ports = hca->udp_ports;

	return ports ? arena_at(&view->arena, ports) : NULL;
}

/* It needs no lock, so the answer may be stale. */
bool usnic_has_sends(struct view *view, const struct qp *qp);

/* Reads the frame at the head of the send ring. One that has more than `room` bytes is only
 * measured. The side has no completion waiting. */
enum usnic_outcome usnic_read_frame(struct executor *executor, struct qp *qp, uint8_t *frame,
				    uint32_t room, struct usnic_step *step);
/* Fills the buffers at the head of the receive ring, which may be done again until the step is
 * taken. With no `frame`, they complete as damaged. */
enum usnic_outcome usnic_place_frame(struct executor *executor, struct qp *qp, const uint8_t *frame,
				     uint32_t length, struct usnic_step *step);
/* Takes a step on one side alone, as only the service and its guardian may. */
void usnic_take_step(struct view *view, struct qp *qp, enum queue_role role,
		     const struct usnic_step *step);

/* The format's `write_completion`. Like the card, it overwrites a CQ that is full. */
bool usnic_write_completion(struct executor *executor, const struct queue *queue, void *ring,
			    uint32_t index, const struct ibv_wc *wc, uint64_t time_ns);
