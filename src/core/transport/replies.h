/* core/transport/replies.h: what an RC responder sends: acknowledgements, and the responses to
 * reads and atomics, which it saves in its extent of the adapter's responder table. */
#pragma once

#include "core/transport/flow.h"
#include "core/transport/responder.h"

/* Each takes the place of an acknowledgement that has not left yet. */
void replies_acknowledge(struct flow *flow, enum opcode_operation opcode, uint32_t psn);
void replies_refuse(struct flow *flow, uint32_t psn, enum response response);
void replies_report_gap(struct flow *flow);

/* Saves a read that has passed its checks, or an executed atomic, in place of the oldest. */
void replies_save(struct flow *flow, const struct packet *request, uint64_t original);
/* Answers a duplicate request. It executes nothing, and needs no lock. */
void replies_repeat(struct flow *flow, const struct packet *request);

static inline bool replies_have_response(const struct flow *flow)
{
	return flow->replies.first_unsent < flow->replies.saved;
}

static inline bool replies_pending(const struct flow *flow)
{
	return replies_have_response(flow) || flow->replies.acknowledgement_due;
}

/* Sends what the pace and the link allow, in order. The caller holds the receiver's lock. */
void replies_send(struct flow *flow);
