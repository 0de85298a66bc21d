#include "datapath/executor.h"

#include "base/sys.h"

#include <errno.h>
#include <sys/socket.h>

#define LOCK_TRIES 1024 /* some microseconds, for a poster */

/* Returning to the same slot keeps its cache lines on this core. */
static _Thread_local struct {
	uint32_t process, slot;
	int32_t tid;
} thread __attribute__((tls_model("initial-exec")));

static void give_back(struct view *view, struct journal *journal)
{
	atomic_store_explicit(&journal->process, 0, memory_order_release);
	if (fence_is_raised(&journal->fence))
		view->ops->notify(
			view, &(struct service_request){ .kind = REQUEST_OF_FENCE,
							 .number = journal_slot(view, journal) });
}

/* The service raises the fence and then looks at the claim, so we do the reverse. */
static inline bool claim(struct view *view, uint32_t slot)
{
	struct journal *journal = &view->root->journals[slot];
	uint32_t nobody = 0;

	if (fence_is_raised(&journal->fence) ||
	    !atomic_compare_exchange_strong(&journal->process, &nobody, view->self))
		return false;
	if (likely(!atomic_load(&journal->fence.is_raised)))
		return true;
	give_back(view, journal);
	return false;
}

/* Processes share a slot only when there are none left. Returns the slot, or 0. */
static RARE uint32_t claim_another(struct view *view)
{
	struct root *root = view->root;

	if (thread.process != view->self)
		thread.tid = (int32_t)syscall(SYS_gettid);
	thread.process = view->self;
	for (uint32_t turn = 0; turn < 2 * JOURNAL_SLOTS; turn++) {
		const uint32_t slot = turn % JOURNAL_SLOTS;
		const uint32_t last = root->journals[slot].last_process;
		uint32_t end = atomic_load(&root->journal_end);

		if (!slot || (turn < JOURNAL_SLOTS && last && last != view->self &&
			      export_alive(root, last)))
			continue;
		while (end <= slot &&
		       !atomic_compare_exchange_weak(&root->journal_end, &end, slot + 1))
			continue;
		if (claim(view, slot))
			return thread.slot = slot;
	}
	return thread.slot = 0;
}

static void occupy(struct executor *executor, struct view *view, uint32_t slot, uint64_t *sequence)
{
	struct journal *journal = &view->root->journals[slot];

	*executor = (struct executor){ .view = view,
				       .journal = journal,
				       .fenced = { &journal->fence, sequence },
				       .token = journal_token(journal, slot) };
	atomic_store_explicit(&journal->last_process, view->self, memory_order_relaxed);
	journal->contexts = (uintptr_t)view->arena.contexts;
	executor_step(executor);
}

static inline bool enter(struct executor *executor, struct view *view)
{
	struct fence_thread_area *area = fence_thread_area();
	uint32_t slot = thread.slot;

	if (unlikely(!area))
		return false;
	if (unlikely(!slot || thread.process != view->self || !claim(view, slot)))
		slot = claim_another(view);
	if (unlikely(!slot))
		return false;
	occupy(executor, view, slot, &area->sequence);
	executor->journal->tid = thread.tid;
	executor->journal->thread_area = (uintptr_t)area;
	return true;
}

bool executor_begin(struct executor *executor, struct view *view)
{
	if (!enter(executor, view))
		return false;
	executor_drop_kept_keys(executor);
	return true;
}

/* Others are sure to see `usual_qp` only if it was there before the claim. */
bool executor_begin_on(struct executor *executor, struct view *view, shm_ref qp)
{
	if (unlikely(!enter(executor, view)))
		return false;

	struct journal *journal = executor->journal;

	journal->qp = qp;
	if (likely(atomic_load_explicit(&journal->usual_qp, memory_order_relaxed) == qp))
		executor->bias = (uint64_t)qp << 32 | executor->token;
	else if (executor_publish(executor, journal->usual_qp, qp))
		executor_drop_kept_keys(executor);
	return true;
}

void executor_end(struct executor *executor)
{
	executor_drop_keys(executor, 0);
	give_back(executor->view, executor->journal);
}

void executor_begin_service(struct view *view)
{
	static uint64_t no_sequence;

	occupy(&view->executor, view, SERVICE_SLOT, &no_sequence);
}

static ALWAYS_INLINE bool begin_call(struct executor *executor, void *first, size_t pieces)
{
	executor->journal->call_pieces = (uint32_t)pieces;
	return executor_publish(executor, executor->journal->call->iov_base, first);
}

static ALWAYS_INLINE long end_call(struct executor *executor, long result)
{
	__atomic_store_n(&executor->journal->call->iov_base, NULL, __ATOMIC_RELEASE);
	return result;
}

long executor_call(struct executor *executor, void *first, long number, long target,
		   unsigned long count, uint64_t fourth, unsigned long fifth)
{
	if (!begin_call(executor, first, count))
		return -EFAULT;
	return end_call(executor, sys_trap(number, target, (long)executor->journal->call,
					   (long)count, (long)fourth, (long)fifth, 0));
}

long executor_call_messages(struct executor *executor, void *first, long number, int fd,
			    struct mmsghdr *messages, uint32_t count)
{
	if (!begin_call(executor, first, messages->msg_hdr.msg_iovlen))
		return -EFAULT;
	return end_call(executor, sys_trap(number, fd, (long)messages, count, MSG_DONTWAIT, 0, 0));
}

/* With `entry` 0, any key counts. A poster that gives up a kept key holds it first if it still
 * needs it, so we look in that order. */
static bool holds_key(const struct journal *journal, shm_ref entry)
{
	for (uint32_t i = 0; i < KEPT_KEYS && atomic_load(&journal->process); i++) {
		const shm_ref kept = atomic_load(&journal->kept_keys[i]);

		if (kept && (kept == entry || !entry))
			return true;
	}
	for (uint32_t i = 0; i < JOURNAL_MAX_KEYS; i++) {
		const shm_ref held = atomic_load(&journal->keys[i]);

		if (!held || held == entry || !entry)
			return held;
	}
	return false;
}

/* With `entry` 0, this looks for posters that have not seen the last widening. */
static bool find_holders(struct view *view, shm_ref entry)
{
	const struct root *root = view->root;
	const uint32_t end = atomic_load(&root->journal_end);
	bool found = false;

	for (uint32_t slot = SERVICE_SLOT + 1; slot < end; slot++) {
		const struct journal *journal = &root->journals[slot];
		const bool holds = holds_key(journal, entry) &&
				   (entry || journal->widenings != root->widenings);

		if (holds && !journal->is_relieved) {
			view->ops->suspect(view, slot);
			found = true;
		}
	}
	return found;
}

bool executors_hold_key(struct view *view, shm_ref entry)
{
	return find_holders(view, entry);
}

bool executors_lag(struct view *view)
{
	return find_holders(view, 0);
}

bool executors_are_at_work(const struct view *view)
{
	const struct root *root = view->root;
	const uint32_t end = atomic_load(&root->journal_end);

	for (const struct journal *journal = root->journals; journal < root->journals + end;
	     journal++)
		if (atomic_load(&journal->process) == view->self)
			return true;
	return false;
}

uint32_t lock_holder(const struct lock *lock)
{
	return (atomic_load(&lock->word) ?: (uint32_t)atomic_load(&lock->bias)) % JOURNAL_SLOTS;
}

/* Whether another poster may hold a lock by that bias. One that has left behind a raised fence
 * does until it is relieved, since its step may be half done. */
static bool bias_is_in_use(const struct executor *executor, uint64_t bias)
{
	const uint32_t token = (uint32_t)bias;
	const struct journal *journal = &executor->view->root->journals[token % JOURNAL_SLOTS];

	return bias && token != executor->token &&
	       (atomic_load(&journal->process) || fence_is_raised(&journal->fence)) &&
	       atomic_load(&journal->usual_qp) == bias >> 32 &&
	       !token_is_stale(executor->view, token);
}

NOINLINE bool lock_end_bias(struct executor *executor, struct lock *lock)
{
	const uint64_t bias = atomic_load(&lock->bias);

	if (bias_is_in_use(executor, bias)) {
		lock_release(executor, lock);
		return false;
	}
	if ((uint32_t)bias != executor->token)
		executor_set(executor, lock->bias, 0);
	return true;
}

bool lock_try(struct executor *executor, struct lock *lock)
{
	const uint32_t word = atomic_load(&lock->word);

	/* Taking the word would hinder a poster that has the bias. */
	return (word ? token_is_stale(executor->view, word)
		     : !bias_is_in_use(executor, atomic_load(&lock->bias))) &&
	       lock_swap(executor, lock, word);
}

bool lock_take_contended(struct executor *executor, struct lock *lock, bool fairly)
{
	if (executor->view->steps)
		return executor->view->steps->take_lock(executor, lock, fairly);
	for (uint32_t tries = LOCK_TRIES;
	     tries && !executor_is_fenced(executor) && !lock->is_reserved; tries--) {
		if (lock_try(executor, lock))
			return true;
		cpu_relax();
	}
	return false;
}
