/* datapath/requester.h: the requester: the one machine that sends packets, retries, waits
 * out an RNR NAK and migrates. Its state is the queue pair's `outbound`, and it is told the time.
 */
#pragma once

#include "core/transport/engine.h"
#include "core/transport/flow.h"
#include "proto/ib/packet.h"

/* Where a queue pair's packets go. */
struct packet_output {
	/* Returns how many it took. */
	uint32_t (*transmit)(struct packet_output *output, const struct packet *packets,
			     uint32_t count);
	/* Whether a response is only waiting for a lock or for its turn, at either end. */
	bool (*is_held_up)(const struct packet_output *output);
	bool was_full; /* so the next try is one packet, which costs little if it is refused */
	bool becn_due; /* a request came with a congestion mark */
};

/* One who holds the sender's lock. */
struct requester {
	struct view *view;
	struct qp *qp;
	uint64_t now_ns;
	struct packet_output *output;
};

/* After send_queue_run has returned PROGRESS_PACKETS. Sets the next deadline for PROGRESS_WAITING.
 * With PROGRESS_MORE, the posters may own the queue again. */
enum progress qp_progress(const struct requester *requester, uint64_t *due_ns);

/* Cuts the next requests of a send queue into packets, as many as the
 * window, the credits and the order of requests allow. The caller holds the sender's lock. */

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
