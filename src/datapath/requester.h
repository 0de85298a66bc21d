/* datapath/requester.h: the rules of the sending side that both paths share.
 * The caller holds the sender's lock. */
#pragma once

#include "datapath/qp.h"

/* Checks what can be checked before anything is sent. Cuts an atomic's length to 8. */
enum ibv_wc_status requester_check(const struct qp *qp, struct send_request *request);

/* Finds part of a request's local data. It stays valid until the worker drops its keys. */
enum ibv_wc_status requester_gather(struct executor *executor, const struct qp *qp,
				    const struct send_request *request, uint32_t offset,
				    uint32_t length, struct spans *data);

/* Binds or invalidates. False if it must be called again later. */
RARE bool requester_execute_local(struct executor *executor, const struct qp *qp,
				  const struct send_request *request, enum ibv_wc_status *status);

/* Reports that the send queue has drained, if the program is waiting for that. */
RARE void requester_drained(struct view *view, struct qp *qp);
