/* datapath/exchange.h: ends a request on the direct path at both of its ends, as one step.
 * The worker holds the sender's lock and the peer's receiver's, and has filled in its record. */
#pragma once

#include "datapath/qp.h"

/* It can be repeated. The completions are left for each side to settle. */
static inline void exchange_apply(struct executor *executor, const struct exchange_record *record,
				  struct qp *qp, struct qp *peer, void *ring)
{
	executor_set(executor, peer->receiver.psn, record->receiver_psn);
	executor_set(executor, peer->receiver.msn, record->receiver_msn);
	if (record->completes_receive)
		stage_set(executor, &peer->receiver.pending.stage, PHASE_COMPLETED);
	executor_set(executor, qp->sender.psn, record->sender_psn);
	sender_retire(executor, qp, ring, record->cursor);
	if (record->completes_send)
		stage_set(executor, &qp->sender.pending.stage, PHASE_COMPLETED);
}

/* False if the fence was raised before the step began. Otherwise we or the service finish it. */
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
