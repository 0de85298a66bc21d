/* mgmt/mad/transaction.h: what a client has sent, while it awaits a response or RMPP's ACKs. */
#pragma once

#include "mgmt/mad/layer.h"

struct transaction {
	struct list by_id, by_agent;
	struct mad_agent *agent;
	struct mad_request request; /* with its own copy of the message */
	struct timer timer;
	uint32_t retries_left;
	/* Segments, which count from 1. All are 0 without RMPP. */
	uint32_t segment_count, sent, acknowledged, window_last;
	uint8_t short_message[MAD_SIZE];
};

/* The one that this datagram answers or acknowledges, or NULL. */
struct transaction *transaction_find(const struct mad_agent *agent,
				     const struct mad_datagram *datagram);
/* The peer is making progress: the time-out starts again. */
void transaction_extend(struct transaction *transaction);

/* These end it. The first two tell the client, after which the agent may be gone. */
void transaction_complete(struct transaction *transaction, const struct mad_datagram *response);
void transaction_fail(struct transaction *transaction, int status);
void transaction_drop(struct transaction *transaction);

void transactions_drop(struct mad_agent *agent);
void transactions_free_spare(struct mad_layer *layer);
