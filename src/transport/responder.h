/* transport/responder.h: how a connected queue pair executes a request, on either path.
 * Sequence numbers are the caller's business. The caller holds the receiver's lock. */
#pragma once

#include "hca/qp.h"
#include "hca/violation.h"

enum answer {
	ANSWER_ACK,
	ANSWER_NOT_READY,
	ANSWER_INVALID_REQUEST,
	ANSWER_ACCESS_ERROR,
	ANSWER_OPERATION_ERROR,
	ANSWER_NONE,
	/* These never travel. */
	ANSWER_BUSY,	      /* nothing was decided: offer the request again */
	ANSWER_DATA_FAULT,    /* the request's own `data` is not mapped */
	ANSWER_NEEDS_PACKETS, /* the direct path may not carry it */
};

/* Part of a message, or all of it. */
struct inbound {
	const struct remote_operation *remote;
	uint32_t total; /* the length of a write or read */
	uint32_t offset, length;
	bool last;
	bool malformed; /* its packets do not have the sizes or the order that they must */
	bool repeated;	/* a read that was served before: a bad key fails nothing here */
	const struct spans *data; /* the payload, or where a read's data goes */
	uint64_t original;	  /* set by an atomic */
};

/* Whether the state lets it receive, and the packet's port and partition are its own. */
bool responder_admits(struct view *view, struct qp *qp, uint8_t port, uint16_t pkey,
		      struct packet_source source);

/* A refusal takes all its consequences: state, completion or event. */
enum answer responder_execute(struct worker *worker, struct qp *qp, struct inbound *inbound);

/* An XRC target takes on the SRQ that a request names, with its PD and CQ. False if it cannot. */
bool responder_adopt_srq(struct view *view, struct qp *qp, const struct remote_operation *remote);
/* Copies into the claimed receive, from `offset` on. A failure completes that receive. */
enum answer responder_scatter(struct worker *worker, struct qp *qp, const struct spans *data,
			      uint32_t offset, uint32_t length);

/* For a screened queue pair: fails the claimed receive if that is its outcome, or else acks. */
RARE enum answer responder_screen(struct view *view, struct qp *qp);
