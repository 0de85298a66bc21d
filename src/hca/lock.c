#include "hca/lock.h"

/* Takes a lock whose word was just seen to be `word`, if that means free or orphaned. */
static enum lock_result take_from(struct view *view, struct lock *lock, uint32_t word)
{
	const enum lock_result result = word ? LOCK_INHERITED : LOCK_TAKEN;

	if (word && export_alive(view->root, word & ~LOCK_ASKED))
		return LOCK_BUSY;
	return atomic_compare_exchange_strong(&lock->word, &word, view->self) ? result : LOCK_BUSY;
}

enum lock_result lock_take_contended(struct view *view, struct lock *lock)
{
	for (uint32_t tries = view_patience(view); tries; tries--) {
		const enum lock_result result = take_from(view, lock, atomic_load(&lock->word));

		if (result != LOCK_BUSY)
			return result;
		cpu_relax();
	}
	return LOCK_BUSY;
}

enum lock_result lock_ask_contended(struct view *view, struct lock *lock)
{
	for (;;) {
		uint32_t word = atomic_load(&lock->word);
		const enum lock_result result = take_from(view, lock, word);

		if (result != LOCK_BUSY)
			return result;
		if (word && atomic_compare_exchange_strong(&lock->word, &word, word | LOCK_ASKED))
			return LOCK_BUSY;
	}
}
