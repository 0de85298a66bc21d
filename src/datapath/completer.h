/* datapath/completer.h: how much a requester may have unacknowledged, and when it suspects a
 * loss. The specification leaves both open, since it expects links that lose nothing. */
#pragma once

#include "datapath/qp.h"
#include "datapath/requester.h"

void cwnd_init(struct cwnd *cwnd);
/* Only for a packet's first transmission. */
void cwnd_sent(struct cwnd *cwnd, uint64_t psn, uint64_t now_ns);
/* `count` more packets are acknowledged: all before `psn`. */
void cwnd_acknowledged(struct cwnd *cwnd, uint32_t count, uint64_t psn, uint64_t now_ns);
void cwnd_lost(struct cwnd *cwnd, bool reported);

/* How long to wait for progress before sending again, ahead of the time-out, when that has been
 * done `probes` times in vain. TIME_NEVER unless the path is known to lose packets. */
uint64_t cwnd_probe_delay_ns(const struct cwnd *cwnd, uint8_t probes);

/* What a requester makes of responses, and of their absence.
 * The caller holds the sender's lock, and the service owns the send queue. */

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
