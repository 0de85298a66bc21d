/* datapath/outbound.h: what a requester knows of its packets. It lies in the shared queue pair and
 * has no pointers, so whoever holds the sender's lock can carry on from it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define CREDITS_UNLIMITED UINT32_MAX

/* A place in the send queue. Its PSNs, like all the requester's, do not wrap: the wire carries
 * their low bits. */
struct cursor {
	uint64_t psn;
	uint64_t first_psn; /* of its request */
	uint32_t position;  /* of its request, from the head */
	/* Of the requests before it: the reads and atomics, and those that take a receive. */
	uint32_t rd_atomic, receives;
};

/* The congestion window. */
struct cwnd {
	uint32_t packets;
	uint32_t growth;	 /* packets acknowledged since it last grew */
	bool has_shrunk;	 /* until then it doubles with each round trip */
	uint32_t lossy_for;	 /* packets, after the peer has reported a gap */
	uint64_t round_trip_ns;	 /* smoothed; 0 while unknown */
	uint64_t timed_psn;	 /* the packet that is being timed */
	uint64_t timed_since_ns; /* TIME_NEVER if there is none */
};

struct outbound {
	uint64_t head_psn;  /* the first of the request at the head */
	uint64_t acked_psn; /* the first that is not acknowledged */
	uint64_t fresh_psn; /* the first that was never sent */
	struct cursor next;
	uint32_t credits; /* the responder's receives, from the head on */
	/* These count from the last progress. */
	uint8_t retries, rnr_retries, probes, late_turns;
	bool went_back;
	uint64_t timeout_ns, probe_ns; /* when they are due, or TIME_NEVER */
	uint64_t not_before_ns;	       /* after an RNR NAK */
	uint64_t last_sent_ns;
	struct cwnd cwnd;
};
