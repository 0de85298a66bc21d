/* Shows the checks of buffers what a doorbell does not: where inline data came from, and the moment
 * of a post whose doorbell is polled. */
#include "check/check.h"
#include "preload/verbs/hooks.h"
#include "preload/verbs/poller.h"
#include "preload/verbs/verbs.h"

static uint64_t wants(void)
{
	return mistakes_are_checked() ? VERB_BIT(VERB_post_send) : 0;
}

static int before(struct hooked_call *call)
{
	struct qp *qp = NULL;

	for (const struct ibv_send_wr *wr = call->send_wr; wr; wr = wr->next) {
		if (!(wr->send_flags & IBV_SEND_INLINE))
			continue;
		qp = qp ?: hooked_qp(call);
		if (qp)
			inspect_inline(&attachment.view, qp, call->send_wr, wr);
	}
	return 0;
}

/* The polling thread would take its digest after the program has changed the buffer. */
static void after(struct hooked_call *call)
{
	struct qp *qp = hooked_qp(call);

	if (qp && qp->sender.queue.is_polled && inspection_wants_buffers(&attachment.view, qp))
		poller_help_with(qp);
}

const struct hook buffer_hook = { .wants = wants, .before = before, .after = after };
