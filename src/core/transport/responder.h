/* core/transport/responder.h: how a queue pair answers a request, with all that a refusal brings
 * about. Only the service runs this. Sequence numbers are the caller's business. */
#pragma once

#include "datapath/datagram.h"
#include "datapath/placement.h"

enum response {
	RESPONSE_ACK,
	RESPONSE_RNR,
	RESPONSE_INVALID_REQUEST,
	RESPONSE_ACCESS_ERROR,
	RESPONSE_OPERATION_ERROR,
	RESPONSE_NONE,
	RESPONSE_BUSY, /* it never travels: nothing was decided, so offer the request again */
};

/* For a connected queue pair, whose receiver's lock the caller holds. */
enum response responder_execute(struct view *view, struct qp *qp, const struct inbound *inbound);

/* Offers a datagram to a queue pair. False if it must be offered again. */
bool responder_take_datagram(struct view *view, struct qp *qp, uint8_t port,
			     const struct datagram *datagram, const struct span *data);

/* Reports the first request that reaches a queue pair in RTR. */
void responder_establish(struct view *view, struct qp *qp);

static inline bool responder_awaits_first(const struct qp *qp)
{
	return unlikely(qp_state(qp) == IBV_QPS_RTR) && !qp->receiver.established;
}
