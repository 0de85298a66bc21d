#include "hca/worker.h"

/* Returning to the same slot keeps its cache line on this core. */
static _Thread_local uint32_t last_slot __attribute__((tls_model("initial-exec")));

static bool claim(struct worker *worker, uint32_t slot)
{
	uint32_t nobody = 0;

	worker->actor = &worker->view->root->actors[slot];
	return atomic_compare_exchange_strong(&worker->actor->process, &nobody, worker->view->self);
}

static RARE bool claim_another(struct worker *worker)
{
	struct root *root = worker->view->root;

	for (uint32_t tries = 0; tries < ROOT_MAX_ACTORS; tries++) {
		uint32_t end = atomic_load(&root->actor_end);

		/* Threads start in different slots, and share them only once all have been used. */
		if (end < ROOT_MAX_ACTORS &&
		    !atomic_compare_exchange_strong(&root->actor_end, &end, end + 1))
			continue;
		last_slot = end < ROOT_MAX_ACTORS
				    ? end
				    : 1 + (last_slot + worker->view->self + tries) % (end - 1);
		if (claim(worker, last_slot))
			return true;
	}
	return false;
}

bool worker_begin(struct worker *worker, struct view *view)
{
	*worker = (struct worker){ .view = view, .actor = &view->root->actors[0] };
	if (view->is_service)
		return true;
	return likely(last_slot && claim(worker, last_slot)) || claim_another(worker);
}

void worker_end(struct worker *worker)
{
	worker_drop_keys(worker, 0);
	atomic_store_explicit(&worker->actor->process, 0, memory_order_release);
}

bool workers_hold_key(const struct root *root, shm_ref entry)
{
	const uint32_t end = atomic_load(&root->actor_end);

	for (uint32_t slot = 0; slot < end; slot++) {
		for (uint32_t i = 0; i < ACTOR_MAX_KEYS; i++) {
			const shm_ref held = atomic_load(&root->actors[slot].keys[i]);

			if (held == entry)
				return true;
			if (!held)
				break;
		}
	}
	return false;
}

bool workers_reclaim(struct root *root, uint32_t process)
{
	const uint32_t end = atomic_load(&root->actor_end);
	bool found = false;

	for (uint32_t slot = 0; slot < end; slot++) {
		struct worker dead = { .actor = &root->actors[slot], .key_count = ACTOR_MAX_KEYS };

		if (atomic_load(&dead.actor->process) == process) {
			worker_end(&dead);
			found = true;
		}
	}
	return found;
}
