/* Under --check, marks the CQs that the program polls in vain, so that the service can tell a
 * program that waits for a completion from one that computes. */
#include "preload/verbs/hooks.h"
#include "preload/verbs/verbs.h"

static uint64_t wants(void)
{
	return settings_get()->check ? VERB_BIT(VERB_poll_cq) : 0;
}

static void mark_if_empty(struct hooked_call *call)
{
	if (call->polled || call->function == HOOKED_NEXT_POLL || call->function == HOOKED_END_POLL)
		return;

	struct cq *cq = hooked_cq(call);

	/* Posters read this cache line, so it is written only when the service has cleared it. */
	if (cq && !atomic_load_explicit(&cq->was_found_empty, memory_order_relaxed))
		atomic_store_explicit(&cq->was_found_empty, true, memory_order_relaxed);
}

const struct hook wait_hook = { .wants = wants, .after = mark_if_empty };
