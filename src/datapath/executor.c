#include "datapath/executor.h"

#include "base/sys.h"

#include <errno.h>

/* Returning to the same slot keeps its cache lines on this core. */
static _Thread_local struct {
	uint32_t process, slot;
	int32_t tid;
} thread __attribute__((tls_model("initial-exec")));

static void give_back(struct view *view, struct actor *actor)
{
	atomic_store_explicit(&actor->process, 0, memory_order_release);
	if (fence_is_raised(&actor->fence))
		view->ops->notify(view, &(struct notice){ .kind = NOTICE_OF_FENCE,
							  .number = actor_slot(view, actor) });
}

/* The service raises the fence and then looks at the claim, so we do the reverse. */
static inline bool claim(struct view *view, uint32_t slot)
{
	struct actor *actor = &view->root->actors[slot];
	uint32_t nobody = 0;

	if (fence_is_raised(&actor->fence) ||
	    !atomic_compare_exchange_strong(&actor->process, &nobody, view->self))
		return false;
	if (likely(!atomic_load(&actor->fence.is_raised)))
		return true;
	give_back(view, actor);
	return false;
}

/* Processes share a slot only when there are none left. Returns the slot, or 0. */
static RARE uint32_t claim_another(struct view *view)
{
	struct root *root = view->root;

	if (thread.process != view->self)
		thread.tid = (int32_t)syscall(SYS_gettid);
	thread.process = view->self;
	for (uint32_t turn = 0; turn < 2 * ACTOR_SLOTS; turn++) {
		const uint32_t slot = turn % ACTOR_SLOTS;
		const uint32_t last = root->actors[slot].last_process;
		uint32_t end = atomic_load(&root->actor_end);

		if (!slot ||
		    (turn < ACTOR_SLOTS && last && last != view->self && export_alive(root, last)))
			continue;
		while (end <= slot &&
		       !atomic_compare_exchange_weak(&root->actor_end, &end, slot + 1))
			continue;
		if (claim(view, slot))
			return thread.slot = slot;
	}
	return thread.slot = 0;
}

static void occupy(struct worker *worker, struct view *view, uint32_t slot, uint64_t *sequence)
{
	struct actor *actor = &view->root->actors[slot];

	*worker = (struct worker){ .view = view,
				   .actor = actor,
				   .fenced = { &actor->fence, sequence },
				   .token = actor_token(view, actor) };
	actor->last_process = view->self;
	actor->contexts = (uintptr_t)view->arena.contexts;
	worker_step(worker);
}

bool worker_begin(struct worker *worker, struct view *view)
{
	struct fence_thread_area *area = fence_thread_area();
	uint32_t slot = thread.slot;

	if (unlikely(!area))
		return false;
	if (unlikely(!slot || thread.process != view->self || !claim(view, slot)))
		slot = claim_another(view);
	if (unlikely(!slot))
		return false;
	occupy(worker, view, slot, &area->sequence);
	worker->actor->tid = thread.tid;
	worker->actor->thread_area = (uintptr_t)area;
	return true;
}

void worker_end(struct worker *worker)
{
	worker_drop_keys(worker, 0);
	give_back(worker->view, worker->actor);
}

void worker_begin_service(struct view *view)
{
	static uint64_t no_sequence;

	occupy(&view->worker, view, SERVICE_SLOT, &no_sequence);
}

long worker_call(struct worker *worker, void *first, long number, long target, unsigned long count,
		 uint64_t fourth, unsigned long fifth)
{
	struct iovec *call = worker->actor->call;

	worker->actor->call_pieces = (uint32_t)count;
	if (!worker_publish(worker, call->iov_base, first))
		return -EFAULT;

	const long result =
		sys_trap(number, target, (long)call, (long)count, (long)fourth, (long)fifth, 0);

	__atomic_store_n(&call->iov_base, NULL, __ATOMIC_RELEASE);
	return result;
}

static bool holds_key(const struct actor *actor, shm_ref entry)
{
	for (uint32_t i = 0; i < ACTOR_MAX_KEYS; i++) {
		const shm_ref held = atomic_load(&actor->keys[i]);

		if (!held || held == entry)
			return held;
	}
	return false;
}

/* With `entry` 0, it looks for those that lag. */
static bool find_holders(struct view *view, shm_ref entry)
{
	const struct root *root = view->root;
	const uint32_t end = atomic_load(&root->actor_end);
	bool found = false;

	for (uint32_t slot = SERVICE_SLOT + 1; slot < end; slot++) {
		const struct actor *actor = &root->actors[slot];
		const bool holds = entry ? holds_key(actor, entry)
					 : actor->keys[0] && actor->widenings != root->widenings;

		if (holds && !actor->is_relieved) {
			view->ops->suspect(view, slot);
			found = true;
		}
	}
	return found;
}

bool workers_hold_key(struct view *view, shm_ref entry)
{
	return find_holders(view, entry);
}

bool workers_lag(struct view *view)
{
	return find_holders(view, 0);
}

bool worker_has_siblings(const struct worker *worker)
{
	const struct root *root = worker->view->root;
	const uint32_t end = atomic_load(&root->actor_end);

	for (const struct actor *actor = root->actors; actor < root->actors + end; actor++)
		if (actor != worker->actor && atomic_load(&actor->process) == worker->view->self)
			return true;
	return false;
}
