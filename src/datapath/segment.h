/* datapath/segment.h: cuts a request, and the response to a read, into packets. It changes nothing
 * of the queue pair and reads no payload, so any executor may use it. */
#pragma once

#include "datapath/qp.h"
#include "proto/ib/packet.h"

/* The fields that all of the queue pair's packets along `path` have in common. With `sends_ect`,
 * switches may mark them. */
struct packet packet_blank(struct view *view, const struct qp *qp, const struct path *path,
			   bool sends_ect);

/* Whether `psn` lies in the half of the PSNs that is behind `other` (9.7.1). */
static inline bool psn_precedes(const struct qp *qp, uint32_t psn, uint32_t other)
{
	return ((psn - other) & qp->psn_mask) > qp->psn_mask / 2;
}

/* How many PSNs a request takes. */
static inline uint32_t request_psn_count(const struct qp *qp, const struct send_request *request)
{
	return qp->service.is_connected ? packet_count((uint32_t)request->length, qp->attr.path_mtu)
					: 1;
}

/* Makes a blank packet the one for the request's PSN number `index`, which is `psn`. A read asks
 * for all from there on. The packet gets the length of its payload, and the caller gives it the
 * bytes: the request's own, or those of masks_encode. */
void segment_request(struct packet *packet, const struct qp *qp, const struct send_request *request,
		     uint32_t index, uint64_t psn);

/* Of a packet of the response to a read. */
static inline uint8_t response_opcode(bool first, bool last)
{
	if (first)
		return last ? OPCODE_READ_RESPONSE_ONLY : OPCODE_READ_RESPONSE_FIRST;
	return last ? OPCODE_READ_RESPONSE_LAST : OPCODE_READ_RESPONSE_MIDDLE;
}

/* The syndrome of a positive response, which tells the requester of the receives that wait in the
 * ring, and of `claimed` more. */
uint8_t receiver_credits_left(struct executor *executor, struct qp *qp, uint32_t claimed);

/* A receive that a message under way has claimed still counts (9.7.7.2.2). */
static inline uint8_t receiver_credit_syndrome(struct executor *executor, struct qp *qp)
{
	return receiver_credits_left(executor, qp,
				     stage_phase(&qp->receiver.pending.stage) == PHASE_CLAIMED);
}
