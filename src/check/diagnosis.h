/* check/diagnosis.h: explains a failure that is about to happen. Only the service
 * does. The caller holds the lock of the side that fails, and has not yet completed the request. */
#pragma once

#include "core/transport/flow.h"

/* What is said only once of a queue pair, since it can happen to every message. */
enum diagnosed {
	DIAGNOSED_CONNECTION = 1 << 0,
	DIAGNOSED_NO_RECEIVE = 1 << 1,
	DIAGNOSED_PACKET_KEY = 1 << 2,
	DIAGNOSED_TOO_LONG = 1 << 3,
	DIAGNOSED_REFUSAL = 1 << 4,
	DIAGNOSED_SHORT_RECEIVE = 1 << 5,
};

/* `psn` is the first that is not acknowledged. */
RARE void diagnose_send(struct view *view, struct qp *qp, const struct send_request *request,
			enum ibv_wc_status status, uint32_t psn);
/* The claimed receive fails. The message has at least `bytes`. */
RARE void diagnose_receive(struct view *view, struct qp *qp, enum ibv_wc_status status,
			   uint64_t bytes);
RARE void diagnose_refusal(struct view *view, struct qp *qp, const struct inbound *inbound);

/* These are for messages that UC and UD drop in silence. `datagram` is NULL on UC. */
RARE void diagnose_no_receive(struct view *view, struct qp *qp, const struct datagram *datagram);
RARE void diagnose_packet_keys(struct view *view, struct qp *qp, const struct datagram *datagram);
RARE void diagnose_short_receive(struct view *view, struct qp *qp, const struct datagram *datagram);
RARE void diagnose_long_datagram(struct view *view, struct qp *qp, uint64_t length);
RARE void diagnose_connection(struct view *view, struct qp *qp);

/* Nothing tells a UC sender of a wrong connection, so its first message prompts a look. */
static inline void diagnose_first_unreliable(struct view *view, struct qp *qp)
{
	if (unlikely(!(atomic_load_explicit(&qp->diagnosed, memory_order_relaxed) &
		       DIAGNOSED_CONNECTION)))
		diagnose_connection(view, qp);
}

static inline bool diagnosed_first(struct qp *qp, enum diagnosed what)
{
	return !(atomic_load(&qp->diagnosed) & what) &&
	       !(atomic_fetch_or(&qp->diagnosed, what) & what);
}
