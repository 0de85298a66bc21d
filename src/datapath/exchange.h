/* datapath/exchange.h: ends a request on the direct path at both of its ends, as one step.
 * The worker holds the sender's lock and the peer's receiver's, and has filled in its record. */
#pragma once

#include "datapath/qp.h"

/* It can be repeated. The completions are left for each side to settle. */
static inline void exchange_apply(struct worker *worker, const struct exchange_record *record,
				  struct qp *qp, struct qp *peer, void *ring)
{
	worker_set(worker, peer->receiver.psn, record->receiver_psn);
	worker_set(worker, peer->receiver.msn, record->receiver_msn);
	if (record->completes_receive)
		stage_set(worker, &peer->receiver.pending.stage, PHASE_COMPLETED);
	worker_set(worker, qp->sender.psn, record->sender_psn);
	sender_retire(worker, qp, ring, record->cursor);
	if (record->completes_send)
		stage_set(worker, &qp->sender.pending.stage, PHASE_COMPLETED);
}

/* False if the fence was raised before the step began. Otherwise we or the service finish it. */
static inline bool exchange_commit(struct worker *worker, struct qp *qp, struct qp *peer,
				   void *ring)
{
	struct actor *actor = worker->actor;

	if (!worker_publish(worker, actor->exchange.is_committed, true))
		return false;
	exchange_apply(worker, &actor->exchange, qp, peer, ring);
	worker_set(worker, actor->landing.kind, LANDING_NONE);
	worker_publish(worker, actor->exchange.is_committed, false);
	return true;
}
