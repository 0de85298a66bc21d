/* hca/worker.h: a thread's announcement that it is executing work requests, and with which keys.
 * It lets deregistration wait until no byte can arrive, and tells the service whether a killed
 * process may have left something half done. */
#pragma once

#include "hca/view.h"

struct worker {
	struct view *view;
	struct actor *actor;
	uint32_t key_count;
};

/* False when every slot is taken. Slot 0 is kept for the service, which always gets it. */
bool worker_begin(struct worker *worker, struct view *view);
void worker_end(struct worker *worker);

/* Announce first, check the key afterwards: whoever retires it does the reverse. */
static inline void worker_hold_key(struct worker *worker, shm_ref entry)
{
	atomic_store(&worker->actor->keys[worker->key_count++], entry);
}

/* Lets go of all but the first `keep` keys. */
static inline void worker_drop_keys(struct worker *worker, uint32_t keep)
{
	while (worker->key_count > keep)
		atomic_store_explicit(&worker->actor->keys[--worker->key_count], 0,
				      memory_order_release);
}

bool workers_hold_key(const struct root *root, shm_ref entry);

/* Frees the slots of a dead process. True if it had any. */
bool workers_reclaim(struct root *root, uint32_t process);
