/* datapath/atomics.h: executes atomics, and keeps them and RDMA writes to the same word apart.
 * An atomic is a read and a write under the lock of a stripe. A write takes the stripes too, but
 * only where its process has met atomics, so that other writes pay nothing. */
#pragma once

#include "datapath/memory.h"
#include "datapath/request.h"

/* One bit for each stripe. */
typedef uint64_t stripe_set;

RARE bool stripes_take(struct executor *executor, const struct span *target, stripe_set *taken);
RARE void stripes_release(struct executor *executor, stripe_set taken);

/* Comes before a write to `target`, whose key is held. False if an atomic is under way. */
static inline bool atomics_hold_off(struct executor *executor, const struct span *target,
				    stripe_set *taken)
{
	const struct export_entry *process =
		&executor->view->root->exports[export_index(target->process)];

	*taken = 0;
	return likely(!atomic_load(&process->guarded.end)) || stripes_take(executor, target, taken);
}

static inline void atomics_let_in(struct executor *executor, stripe_set taken)
{
	if (unlikely(taken))
		stripes_release(executor, taken);
}

/* What the word held goes to `result` before the word changes. A fault of the word is the
 * source's. */
enum copy_result atomic_execute(struct executor *executor, const struct remote_operation *remote,
				const struct span *word, const struct span *result);
