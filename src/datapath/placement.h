/* datapath/placement.h: checks a request at its responder and moves its data, on either path.
 * It completes nothing and fails nothing: it only says why a request cannot be placed.
 * The caller holds the receiver's lock. */
#pragma once

#include "datapath/qp.h"

enum placement {
	PLACEMENT_DONE,
	PLACEMENT_BUSY,	      /* nothing was decided: offer the request again */
	PLACEMENT_GONE,	      /* a process has died */
	PLACEMENT_DATA_FAULT, /* the request's own `data` is not mapped */
	PLACEMENT_NO_RECEIVE,
	PLACEMENT_MALFORMED, /* the packets do not have the sizes or the order that they must */
	PLACEMENT_DISABLED,  /* by the queue pair's access flags */
	PLACEMENT_INVALID,
	PLACEMENT_BAD_KEY,
	/* The rest are the fault of the claimed receive. */
	PLACEMENT_RECEIVE_MALFORMED,
	PLACEMENT_RECEIVE_TOO_SHORT,
	PLACEMENT_RECEIVE_BAD_KEY,
	PLACEMENT_BAD_INVALIDATION,
	PLACEMENTS
};

/* Part of a message, or all of it. */
struct inbound {
	const struct remote_operation *remote;
	uint32_t total; /* the length of a write or read */
	uint32_t offset, length;
	bool last;
	bool malformed;
	bool repeated;		 /* a read that was served before: a bad key fails nothing here */
	const struct span *data; /* the payload, or where a read's or an atomic's result goes */
};

/* For a connected queue pair. The keys that it takes stay held. */
enum placement placement_execute(struct executor *executor, struct qp *qp,
				 const struct inbound *inbound);

/* Claims a receive, unless one is claimed, and copies into it from `offset` on. */
enum placement placement_scatter(struct executor *executor, struct qp *qp, const struct span *data,
				 uint32_t offset, uint32_t length);

/* The completion of the receive that a message's last part has filled. */
struct ibv_wc placement_completion(struct view *view, const struct qp *qp,
				   const struct inbound *inbound);

/* An XRC target takes on the SRQ that a request names, with its PD and CQ. False if it cannot. */
bool placement_adopt_srq(struct executor *executor, struct qp *qp,
			 const struct remote_operation *remote);
