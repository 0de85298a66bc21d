/* check/diagnosis.h: explains a failure that is about to happen. Only the service
 * does. The caller holds the lock of the side that fails, and has not yet completed the request. */
#pragma once

#include "datapath/responder.h"

/* A send has failed, or is unreliable and has ended in silence. `psn` is the first that is not
 * acknowledged. */
void diagnose_send(struct view *view, struct qp *qp, const struct send_request *request,
		   enum ibv_wc_status status, uint32_t psn);
/* The claimed receive fails. The message has at least `bytes`. */
RARE void diagnose_receive(struct view *view, struct qp *qp, enum ibv_wc_status status,
			   uint64_t bytes);
RARE void diagnose_refusal(struct view *view, struct qp *qp, const struct inbound *inbound);

/* These are for messages that UC and UD drop in silence. `datagram` is NULL on UC. */
RARE void diagnose_no_receive(struct view *view, struct qp *qp, const struct datagram *datagram);
RARE void diagnose_packet_keys(struct view *view, struct qp *qp, const struct datagram *datagram);
RARE void diagnose_short_receive(struct view *view, struct qp *qp, const struct datagram *datagram);
