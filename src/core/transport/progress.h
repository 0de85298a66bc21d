/* core/transport/progress.h: the requester: the one machine that sends packets, retries, waits
 * out an RNR NAK and migrates. Its state is the queue pair's `outbound`, and it is told the time.
 */
#pragma once

#include "core/transport/send_queue.h"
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
