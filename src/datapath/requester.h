/* datapath/requester.h: the requester: the one machine that sends packets, retries, waits out an
 * RNR NAK and migrates. Its state is the queue pair's `outbound`, and it is told the time, so
 * whoever holds the sender's lock can advance it. */
#pragma once

#include "datapath/qp.h"
#include "datapath/segment.h"
#include "proto/ib/packet.h"

#define BURST_PACKETS 64U
#define BURST_BYTES (64U * 1024)
#define BURSTS_PER_TURN 4 /* few, so that the link and other queue pairs get theirs */
#define LINK_RETRY_NS (50 * NS_PER_US)

/* How many more full packets fit the payloads of a burst. */
static inline uint32_t burst_room(const struct qp *qp, uint32_t used_bytes)
{
	return qp->moves_no_bytes ? BURST_PACKETS
				  : (BURST_BYTES - used_bytes) / mtu_bytes(qp->attr.path_mtu);
}

enum progress {
	PROGRESS_IDLE,	  /* nothing to do until the next doorbell */
	PROGRESS_WAITING, /* for a time */
	PROGRESS_BLOCKED, /* on something that is busy */
	PROGRESS_MORE,	  /* the budget ran out */
	PROGRESS_PACKETS, /* the requester must go on with it */
};

/* Where a queue pair's packets go, and what else their sender does for the requester. */
struct packet_output {
	/* How many packets to offer. With 0, the requester is run again when there is room. */
	uint32_t (*room)(struct packet_output *output);
	/* Where to load that many bytes of payload. It may be `spare`. */
	uint8_t *(*choose_buffer)(struct packet_output *output, uint32_t bytes, uint8_t *spare);
	/* Returns how many of the packets the link took. */
	uint32_t (*transmit)(struct packet_output *output, const struct packet *packets,
			     uint32_t count);
	/* Takes back the packets that have not left, because the requester goes back. */
	void (*go_back)(struct packet_output *output);
	/* Whether a response is only waiting for a lock or for its turn, at either end. */
	bool (*is_held_up)(const struct packet_output *output);
	/* Takes the alternate path. False while the receiver is busy. */
	bool (*migrate)(struct view *view, struct qp *qp);
	/* Whether the request of an intercepted queue pair, that far from the head, may start. */
	bool (*may_start)(struct view *view, struct qp *qp, void *ring, uint32_t position);
	/* Whether posters should go on from the request at the cursor, which has not started. May
	 * be NULL. */
	bool (*is_for_posters)(struct packet_output *output, const struct send_request *request,
			       const struct cursor *cursor);
	/* The request at the head is about to end with that status, and `psn` is not acknowledged.
	 */
	void (*report_end)(struct view *view, struct qp *qp, const struct send_request *request,
			   enum ibv_wc_status status, uint32_t psn);
	struct placer *placer; /* for the responses to reads; may be NULL */
	/* These four are of a link that keeps packets before it sends them. */
	uint32_t unsent;
	uint32_t asked_psn;  /* of the last packet that has left and asks for an ACK */
	uint64_t asked_ns;   /* since when such a packet has waited for one, or TIME_NEVER */
	bool completes_late; /* an unreliable request does so only once it has left */
	bool is_timed;	     /* so it acts as hardware does, with no cwnd and no probes */
	bool sends_ect;	     /* switches may mark its RoCE packets */
};

/* Whoever advances the machine. It holds the sender's lock. */
struct requester {
	struct view *view;
	struct executor *executor;
	struct qp *qp;
	struct outbound *out; /* the queue pair's; a poster has a copy, which it commits */
	uint64_t now_ns;
	struct packet_output *output; /* a poster's only chooses buffers and transmits */
};

/* A poster leaves every failure and retry to the service, as if it had met something busy. */
static inline bool requester_is_poster(const struct requester *requester)
{
	return requester->out != &requester->qp->sender.outbound;
}

/* Short messages mostly lie side by side, and a system call costs as much for one as for a page. */
#define READ_AHEAD_BYTES 4096

/* The rest of a page, as it was after the burst's requests had been posted. */
struct read_ahead {
	struct ibv_sge range; /* its length is 0 while there is none */
	bool is_futile;	      /* it has served only the request that it was read for */
	uint8_t bytes[READ_AHEAD_BYTES];
};

/* The packets that are offered to the link together. */
struct burst {
	uint32_t count, bytes;
	enum ibv_wc_status
		status; /* of a request that ends unsent; a local one is yet to be executed */
	struct send_request request; /* the one that is being cut */
	struct packet blank;	     /* what its packets have in common */
	struct packet packets[BURST_PACKETS];
	struct cursor after[BURST_PACKETS];
	alignas(CACHE_LINE) uint8_t payloads[BURST_BYTES];
	struct read_ahead ahead;
};

/* Goes on with a request that the direct path has declined. Sets the next deadline for
 * PROGRESS_WAITING. With PROGRESS_MORE, the posters may own the queue again. */
enum progress qp_progress(const struct requester *requester, uint64_t *due_ns);
/* A poster sends what was never sent, as far as the cwnd allows. The queue pair is reliable, and
 * not the posters' own. False if something is left that no acknowledgement will bring on. */
bool requester_send_fresh(const struct requester *requester, void *ring, struct burst *burst);
