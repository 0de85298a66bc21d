/* core/transport/handover.h: when the transport gives a queue pair back to posters who carry its
 * packets (datapath/carry.h). A loss shows only if more follows it, so the transport goes on
 * starting requests until those that a rule may have harmed are complete. */
#pragma once

#include "datapath/requester.h"

struct flow;
struct qp_record;

struct handover {
	uint64_t suspect_psn; /* behind the last request that posters could not have carried */
	enum {
		OPENING_NONE,
		OPENING_DUE,
		OPENING_SENT
	} opening;
	/* Nothing acknowledges unreliable requests, so these two keep them from being overtaken. */
	bool is_in_flight, awaits_arrival;
};

/* Precedes a turn of the queue pair, before any lock is taken. */
void handover_await_arrival(struct qp_record *record);
/* Precedes a turn of its requester. */
void handover_begin_turn(struct flow *flow);
/* How many packets to offer, of the `room` that the link has. */
uint32_t handover_limit(struct flow *flow, uint32_t room);
/* Precedes the sending of request packets. */
void handover_begin_burst(struct flow *flow);
/* Serves packet_output.is_for_posters. */
bool handover_is_due(struct packet_output *output, const struct send_request *request,
		     const struct cursor *cursor);
