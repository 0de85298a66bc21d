/* transport/direct.h: the direct path: one thread carries a whole message to its responder.
 * The caller holds the sender's lock, and the request has passed requester_check. */
#pragma once

#include "transport/requester.h"

/* One attempt on an RC or UC queue pair. */
enum answer direct_send_connected(struct worker *worker, struct qp *qp,
				  const struct send_request *request);

/* ANSWER_ACK once the request has its `status`; else ANSWER_BUSY or ANSWER_NEEDS_PACKETS. */
enum answer direct_send_datagram(struct worker *worker, struct qp *qp,
				 const struct send_request *request, enum ibv_wc_status *status);
