/* datapath/direct.h: the direct path: one thread, mostly the poster at its doorbell, carries a
 * request to its responder and ends it at both ends. It is a shortcut for success: whatever would
 * fail or wait is left to the requester and its packets. */
#pragma once

#include "datapath/qp.h"

enum direct_result {
	DIRECT_ADVANCED, /* the request has ended, or a part of it is placed */
	DIRECT_BUSY,
	DIRECT_DECLINED, /* a poster also declines what only the service can do */
};

/* Takes the request at the head on by at most `most_bytes`. It is then in the executor's scratch.
 * The caller holds the sender's lock, and that side has no completion waiting. */
enum direct_result direct_send(struct executor *executor, struct qp *qp, void *ring,
			       uint32_t most_bytes);

/* Ends a request on the direct path at both of its ends, as one step.
 * The executor holds the sender's lock and the peer's receiver's, and has filled in its record. */

/* It can be repeated. The completions are left for each side to settle. */
static inline void exchange_apply(struct executor *executor, const struct exchange_record *record,
				  struct qp *qp, struct qp *peer, void *ring)
{
	if (unlikely(record->is_tapped))
		executor_publish(executor, container_of(record, struct journal, exchange)->tap.head,
				 record->tap_head);
	executor_set(executor, peer->receiver.psn, record->receiver_psn);
	executor_set(executor, peer->receiver.msn, record->receiver_msn);
	if (record->completes_receive)
		stage_set(executor, &peer->receiver.pending.stage, PHASE_COMPLETED);
	executor_set(executor, qp->sender.psn, record->sender_psn);
	sender_retire(executor, qp, ring, record->cursor);
	if (record->completes_send)
		stage_set(executor, &qp->sender.pending.stage, PHASE_COMPLETED);
}

/* Returns false if the fence was raised before the step began. Otherwise we or the service finish
 * it. */
static inline bool exchange_commit(struct executor *executor, struct qp *qp, struct qp *peer,
				   void *ring)
{
	struct journal *journal = executor->journal;

	if (!executor_publish(executor, journal->exchange.is_committed, true))
		return false;
	exchange_apply(executor, &journal->exchange, qp, peer, ring);
	executor_set(executor, journal->landing.kind, LANDING_NONE);
	executor_publish(executor, journal->exchange.is_committed, false);
	return true;
}

/* A posting thread runs the send queue as far as it simply succeeds, and leaves the rest to the
 * service. */

/* Carries what is posted by the direct path, and leaves the rest to the service. */
void doorbell_ring(struct view *view, struct qp *qp);
