/* Finds, under --check, the misuse of posts and polls that only the program's own arguments and
 * order of calls show: a provider passes over it, crashes or hangs. */
#include "check/check.h"
#include "preload/verbs/hooks.h"
#include "preload/verbs/verbs.h"

#include <inttypes.h>
#include <pthread.h>

/* It leaves room for flags that later versions of libibverbs may add. */
#define POSSIBLE_FLAGS 0xffU

static RARE void explain_request(const struct hooked_call *call, const struct ibv_send_wr *wr,
				 const char *fault)
{
	struct view *view = &attachment.view;
	const struct qp *qp = attach() ? NULL : hooked_qp(call);

	if (qp && !atomic_exchange(&check_state_of(view, qp)->has_unset_request, true))
		explain_finding(view, FINDING_UNINITIALISED_REQUEST, qp_subject(view, qp),
				"in the request with wr_id %" PRIu64 " and send_flags 0x%x, %s; "
				"zero each ibv_send_wr, and then fill it",
				wr->wr_id, wr->send_flags, fault);
}

/* A list with a loop is refused as a full queue would refuse it, since other hooks walk it. */
static int look_at_sends(const struct hooked_call *call)
{
	const struct ibv_send_wr *mark = NULL;
	uint32_t count = 0;

	for (const struct ibv_send_wr *wr = call->send_wr; wr; wr = wr->next) {
		if (unlikely(wr->send_flags > POSSIBLE_FLAGS))
			explain_request(call, wr,
					"some bits are no flags, so it is signalled, inline or "
					"fenced by chance");
		if (unlikely(wr->num_sge > 0 && !wr->sg_list))
			explain_request(call, wr, "sg_list is NULL, so the provider will crash");
		if (unlikely(call->qp->qp_type == IBV_QPT_UD && !wr->wr.ud.ah))
			explain_request(call, wr, "wr.ud.ah is NULL, so the provider will crash");
		/* This is Brent's way of finding a loop. */
		count++;
		if (!(count & (count - 1)))
			mark = wr;
		if (unlikely(wr->next == mark)) {
			explain_request(call, wr,
					"next leads back into the list, which has no end");
			return ENOMEM;
		}
	}
	return 0;
}

static RARE void explain_order(const struct hooked_call *call, struct cq *cq, const char *text)
{
	if (!attach() && !atomic_exchange(&cq->has_unpaired_poll, true))
		explain_finding(
			&attachment.view, FINDING_UNPAIRED_POLL, own_subject(call->file, 0),
			"%s; call ibv_end_poll once after each ibv_start_poll that returns 0, "
			"and only then",
			text);
}

static void look_at_poll(const struct hooked_call *call)
{
	struct cq *cq = hooked_cq(call);

	if (!cq)
		return;

	const uint64_t poller = atomic_load_explicit(&cq->poller, memory_order_relaxed);

	if (call->function == HOOKED_START_POLL && poller == (uint64_t)pthread_self())
		explain_order(
			call, cq,
			"this thread starts a poll of a CQ whose last one it has not ended, so "
			"it will wait for ever for the CQ's lock");
	if (call->function != HOOKED_START_POLL && !poller)
		explain_order(call, cq,
			      "ibv_next_poll or ibv_end_poll is called with no poll started, which "
			      "loses completions and breaks the CQ's lock");
	if (call->function == HOOKED_END_POLL)
		atomic_store_explicit(&cq->poller, 0, memory_order_relaxed);
}

static int before(struct hooked_call *call)
{
	if (call->verb == VERB_poll_cq && call->function != HOOKED_POLL_CQ)
		look_at_poll(call);
	return look_at_sends(call);
}

static void after(struct hooked_call *call)
{
	struct cq *cq = call->polled ? hooked_cq(call) : NULL;

	if (!cq)
		return;
	atomic_store_explicit(&cq->fruitful_polls,
			      atomic_load_explicit(&cq->fruitful_polls, memory_order_relaxed) + 1,
			      memory_order_relaxed);
	if (call->function == HOOKED_START_POLL)
		atomic_store_explicit(&cq->poller, (uint64_t)pthread_self(), memory_order_relaxed);
}

static uint64_t wants(void)
{
	return mistakes_are_checked() ? VERB_BIT(VERB_post_send) | VERB_BIT(VERB_poll_cq) : 0;
}

const struct hook misuse_hook = { wants, before, after };
