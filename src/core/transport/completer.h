/* core/transport/completer.h: what a requester makes of responses, and of their absence.
 * The caller holds the sender's lock, and the service owns the send queue. */
#pragma once

#include "core/transport/progress.h"

static inline bool qp_is_sending(const struct qp *qp)
{
	const enum ibv_qp_state state = qp_state(qp);

	return state == IBV_QPS_RTS || state == IBV_QPS_SQD;
}

/* Returns how many of the responses are dealt with. The rest met something busy. */
uint32_t completer_receive(const struct requester *requester, const struct packet *packets,
			   uint32_t count);

/* Counts all before `psn` as acknowledged, up to a read or atomic that lacks its response.
 * False if the CQ is busy. */
bool completer_acknowledge(const struct requester *requester, void *ring, uint64_t psn);
/* Completes the request at the head, which has no packet outstanding or has failed. */
void completer_end_unsent(const struct requester *requester, void *ring,
			  const struct send_request *request, enum ibv_wc_status status);

/* Starts those that are not running. */
void completer_start_timers(const struct requester *requester);
/* Acts on a timer that is due. False if the CQ is busy. */
bool completer_check_timers(const struct requester *requester, void *ring);
