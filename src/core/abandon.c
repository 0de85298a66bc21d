#include "core/abandon.h"

#include "base/sys.h"
#include "core/takeover.h"

/* Returns the first entry that exists from `*index` on, and moves the index past it. */
static void *next_entry(struct view *view, const struct table *table, uint32_t *index)
{
	for (; *index < table->capacity; *index += UINT32_C(1) << table->leaf_order) {
		void *entry = table_find(&view->arena, table, *index);

		if (entry) {
			++*index;
			return entry;
		}
	}
	return NULL;
}

/* An XRC target only remembers the SRQ of its last receive, which may have gone since. */
static struct srq *shared_queue(struct view *view, struct qp *qp)
{
	if (qp->srq)
		return qp->shares_queue ? arena_at(&view->arena, qp->srq) : NULL;
	return qp->service.receives == RECEIVES_NAMED && qp->receiver.request.srq &&
			       receiver_queue(view, qp)->xrc_domain == qp->xrc_domain
		       ? receiver_queue(view, qp)
		       : NULL;
}

/* No queue pair is left to take an SRQ's requests, and their program may wait for nothing else. */
static bool flush_shared_queue(struct view *view, struct qp *qp, struct srq *srq)
{
	static const struct ibv_wc flushed = { .status = IBV_WC_WR_FLUSH_ERR };

	for (uint32_t left = HCA_MAX_WR; left && receiver_settle(&view->executor, qp); left--) {
		const enum claim_result claim = receiver_claim(&view->executor, qp, srq);

		if (claim != CLAIM_DONE)
			return claim == CLAIM_EMPTY;
		receiver_complete(view, qp, &flushed, false);
	}
	return false;
}

static bool flush_sends(struct view *view, struct qp *qp)
{
	if (!lock_take(&view->executor, &qp->sender.lock))
		return false;
	atomic_store(&qp->sender.owner, OWNER_POSTERS);

	const bool done = sender_flush(&view->executor, qp);

	lock_release(&view->executor, &qp->sender.lock);
	return done;
}

static bool flush_receives(struct view *view, struct qp *qp)
{
	if (receiver_lock(&view->executor, qp, qp->number) != RECEIVER_LOCKED)
		return false;

	struct srq *srq = shared_queue(view, qp);
	const bool done = srq ? flush_shared_queue(view, qp, srq) : receiver_flush(view, qp);

	receiver_unlock(&view->executor, qp);
	return done;
}

static void send_events(struct view *view, struct cq *cq)
{
	const struct cq_event event = cq_make_event(view, cq);
	uint32_t owed = atomic_exchange(&cq->events_for_service, 0) +
			atomic_exchange(&cq->event_in_doubt, false);
	struct peer_fd *channel =
		owed ? peer_fd_get(&view->executor, cq->channel, PEER_FD_NEEDED) : NULL;

	if (!channel)
		return;
	for (; owed; owed--)
		sys_write(channel->fd, &event, sizeof(event));
	peer_fd_put(channel);
}

static bool abandon_adapter(struct view *view, struct hca *hca)
{
	const struct queue_format *format = &view->adapters[hca->adapter]->format;
	bool done = true;
	struct qp *qp;
	struct cq *cq;

	for (uint32_t index = 0; (qp = next_entry(view, &hca->qps, &index));) {
		if (!qp->number || qp_state(qp) == IBV_QPS_RESET)
			continue;
		atomic_store(&qp->state, IBV_QPS_ERR);
		if (format->abandon) {
			done &= format->abandon(view, qp);
			continue;
		}
		done &= flush_sends(view, qp);
		done &= flush_receives(view, qp);
	}
	for (uint32_t index = 0; (cq = next_entry(view, &hca->cqs, &index));)
		if (cq->context && cq->channel && cq->channel != CHANNEL_OF_DRIVER)
			send_events(view, cq);
	return done;
}

bool abandon_queues(struct view *view)
{
	bool done = true;

	for (uint32_t slot = SERVICE_SLOT + 1; slot < view->root->journal_end; slot++) {
		struct journal *journal = &view->root->journals[slot];

		if (fence_is_raised(&journal->fence) || journal->process)
			takeover_reopen(view, journal);
	}
	for (uint16_t index = 0; index < ROOT_MAX_DEVICES && view->root->devices[index]; index++)
		done &= abandon_adapter(view, view_hca(view, index));
	return done;
}
