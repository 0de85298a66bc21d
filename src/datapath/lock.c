#include "datapath/lock.h"

/* How many times to look at a busy lock. The service comes back by timer. */
#define SERVICE_TRIES 64
#define POSTER_TRIES 1024

bool lock_take_contended(struct executor *executor, struct lock *lock)
{
	struct view *view = executor->view;
	uint32_t word = 0;

	for (uint32_t tries = view->is_service ? SERVICE_TRIES : POSTER_TRIES; tries; tries--) {
		if (executor_is_fenced(executor) || (!view->is_service && lock->is_reserved))
			return false;
		word = atomic_load(&lock->word);
		if ((!word || token_is_stale(view, word)) &&
		    atomic_compare_exchange_strong(&lock->word, &word, executor->token)) {
			if (view->is_service)
				lock->is_reserved = false;
			return true;
		}
		cpu_relax();
	}
	if (view->is_service && word % JOURNAL_SLOTS != SERVICE_SLOT)
		view->ops->suspect(view, word % JOURNAL_SLOTS);
	return false;
}
