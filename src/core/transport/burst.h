/* core/transport/burst.h: cuts the next requests of a send queue into packets, as many as the
 * window, the credits and the order of requests allow. The caller holds the sender's lock. */
#pragma once

#include "core/transport/flow.h"

/* Why a burst has no more packets. */
enum burst_end {
	BURST_FULL,
	BURST_EMPTY,   /* nothing more is posted */
	BURST_WAITING, /* for an acknowledgement, or for the state or the path to change */
	BURST_BUSY,
	BURST_UNSENT, /* the next request ends without a packet, once it is at the head */
};

struct burst {
	uint32_t count, bytes;
	enum ibv_wc_status status; /* with BURST_UNSENT; a local operation has yet to be executed */
	struct packet packets[BURST_PACKETS];
	struct cursor after[BURST_PACKETS];
	uint8_t payloads[BURST_BYTES];
};

/* Leaves `outbound` as it is, since the link may take only some. Without `may_start`, it only goes
 * on with requests that have been started. */
enum burst_end burst_fill(struct burst *burst, const struct requester *requester, void *ring,
			  bool may_start);

/* Reads the request `position` places behind the head, and checks it. */
enum ibv_wc_status burst_read_request(const struct requester *requester, void *ring,
				      uint32_t position, struct send_request *request);
/* How many PSNs a request takes. */
uint32_t burst_psn_count(const struct qp *qp, const struct send_request *request);
