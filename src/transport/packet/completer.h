/* transport/packet/completer.h: what a requester makes of responses, and of their absence.
 * The caller holds the sender's lock, and the service owns the send queue. */
#pragma once

#include "transport/packet/flow.h"

/* Returns how many of the responses are dealt with. The rest met something busy. */
uint32_t completer_receive(struct worker *worker, struct flow *flow, const struct packet *packets,
			   uint32_t count);

/* Counts all before `psn` as acknowledged, up to a read or atomic that lacks its response.
 * False if the CQ is busy. */
bool completer_acknowledge(struct flow *flow, void *ring, uint64_t psn);
/* Completes the request at the head, which has no packet outstanding or has failed. */
void completer_end_unsent(struct flow *flow, void *ring, const struct send_request *request,
			  enum ibv_wc_status status);

/* Starts those that are not running. */
void completer_start_timers(struct flow *flow);
/* Acts on a timer that is due. False if the CQ is busy. */
bool completer_check_timers(struct flow *flow, void *ring);
