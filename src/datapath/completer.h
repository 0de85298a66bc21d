/* datapath/completer.h: what a requester makes of responses and of their absence, and its
 * congestion window. The specification leaves the window open, since it expects links that lose
 * nothing. The caller holds the sender's lock, and the posters do not own the send queue. */
#pragma once

#include "datapath/qp.h"
#include "datapath/requester.h"

void cwnd_init(struct cwnd *cwnd);
/* A packet has been sent for the first time. */
void cwnd_sent(struct cwnd *cwnd, uint64_t psn, uint64_t now_ns);

/* Reads the request `position` slots behind the head, and checks it. */
enum ibv_wc_status requester_read(const struct requester *requester, void *ring, uint32_t position,
				  struct send_request *request);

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

/* Whether a packet has left the link's queue, has asked for an ACK and has none. */
static inline bool completer_awaits_ack(const struct qp *qp, const struct packet_output *output)
{
	return output->asked_ns != TIME_NEVER &&
	       !psn_precedes(qp, output->asked_psn, (uint32_t)qp->sender.outbound.acked_psn);
}

/* Starts the timers that are not running. */
void completer_start_timers(const struct requester *requester);
/* No timer that starts now is due sooner than this. It may be TIME_NEVER. */
uint64_t completer_patience_ns(const struct requester *requester);
/* Acts on a timer that is due. False if the CQ is busy. */
bool completer_check_timers(const struct requester *requester, void *ring);
