/* datapath/clearance.h: how many packets a queue pair may send to a peer before a fault rule could
 * fire. The rules are the service's alone. It looks ahead in their choices, and raises the limits
 * as it learns of the traffic from the taps. The sender's lock covers all but the limits. */
#pragma once

#include "base/numbers.h"
#include "datapath/qp.h"

#define CLEARANCE_GUARDS 4
#define CLEARANCES_OF_A_QP 32 /* a datagram queue pair has one for each peer */

/* What a clearance counts. The first two are a message's two sides. */
enum use {
	USE_REQUESTS,
	USE_RESPONSES,
#define OUTLINE_SIDES (USE_RESPONSES + 1)
	USE_MESSAGES,
	USES
};

/* A message's packets in one direction. */
struct packet_series {
	uint32_t count;
	uint16_t most_payload_bytes;
	uint8_t first, middle, last; /* opcodes; one that no packet has repeats `first` */
};

/* All that rules can know of a message. */
struct outline {
	uint64_t wr_id;
	uint32_t length;
	struct packet_series sides[OUTLINE_SIDES];
};

/* A message, and where it goes. */
struct passage {
	struct qp *qp, *peer;
	struct ah *ah; /* a datagram's; or NULL */
	struct outline outline;
};

/* The messages that some rules select, and how far those may go. */
struct guard {
	uint32_t operations; /* of their packets: a bit for each enum opcode_operation */
	struct range size, wr_id;
	_Atomic uint64_t limits[USES];
};

struct clearance {
	uint32_t number; /* for the taps; never 0 */
	shm_ref next, peer, ah;
	/* It holds until the fabric, either end or the address handle changes. */
	uint32_t generation, revision, peer_revision, ah_revision;
	uint64_t used[USES]; /* by all messages, selected or not; these only rise */
	uint16_t most_payload_bytes[OUTLINE_SIDES]; /* a longer packet has more bits to go wrong */
	uint8_t guard_count;
	bool is_counted; /* some rule wants to know of the messages */
	struct guard guards[CLEARANCE_GUARDS];
};

static inline uint32_t operation_bit(uint8_t opcode)
{
	return UINT32_C(1) << opcode_operation(opcode);
}

static inline uint32_t outline_use(const struct outline *outline, enum use use)
{
	return use == USE_MESSAGES ? 1 : outline->sides[use].count;
}

static inline struct path *passage_path(const struct passage *passage)
{
	return passage->ah ? &passage->ah->path : &passage->qp->path;
}

/* The request has passed requester_check, and is no local one. */
void outline_request(struct outline *outline, const struct qp *qp,
		     const struct send_request *request);

/* The queue pair's clearance for that peer, which may be stale; or NULL. */
struct clearance *clearance_find(struct view *view, const struct passage *passage);
/* Whether it was made for this very way, and for packets as long as these. */
bool clearance_fits(const struct view *view, const struct clearance *clearance,
		    const struct passage *passage);
/* Whether no rule can fire for the message, even if `slack` more packets go before it. */
bool clearance_covers(const struct clearance *clearance, const struct outline *outline,
		      uint32_t slack);
