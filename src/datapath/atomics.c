#include "datapath/atomics.h"

#include "datapath/executor.h"

#define WORD_BYTES 8U
/* A stripe follows the offset in the page, which is the same in every mapping of that page. */
#define STRIPE_BYTES (4096 / ROOT_ATOMIC_STRIPES)

static struct lock *stripe_at(struct view *view, uint64_t number)
{
	return &view->root->atomic_stripes[number % ROOT_ATOMIC_STRIPES].lock;
}

void stripes_release(struct executor *executor, stripe_set taken)
{
	for (; taken; taken &= taken - 1)
		lock_release(executor, stripe_at(executor->view, (uint64_t)__builtin_ctzll(taken)));
}

bool stripes_take(struct executor *executor, const struct span *target, stripe_set *taken)
{
	const struct address_range *guarded =
		&executor->view->root->exports[export_index(target->process)].guarded;
	const uint64_t start = MAX(target->address, atomic_load(&guarded->start));
	const uint64_t end = MIN(target->address + target->length, atomic_load(&guarded->end));
	stripe_set wanted = 0;

	for (uint64_t at = align_down(start, STRIPE_BYTES); start < end && at < end && ~wanted;
	     at += STRIPE_BYTES)
		wanted |= UINT64_C(1) << at / STRIPE_BYTES % ROOT_ATOMIC_STRIPES;
	for (; wanted; wanted &= wanted - 1) {
		const uint64_t number = (uint64_t)__builtin_ctzll(wanted);

		if (!lock_take_fairly(executor, stripe_at(executor->view, number))) {
			stripes_release(executor, *taken);
			return false;
		}
		*taken |= UINT64_C(1) << number;
	}
	return true;
}

static enum copy_result read_word(struct executor *executor, const struct span *word,
				  uint64_t *value)
{
	const struct span own = span_of_own(value, WORD_BYTES);

	return memory_copy(executor, &own, word, WORD_BYTES, COPY_TAIL_LAST);
}

/* The bytes that change. Where one store cannot write just those, it is the aligned field that
 * holds them, lest a program that watches the word see half of the change. Both kinds of processor
 * are little-endian. */
static struct span changed_part(struct span word, uint64_t changes)
{
	uint32_t first = (uint32_t)__builtin_ctzll(changes) / 8;
	const uint32_t last = log2_floor(changes) / 8U;

	word.length = last + 1 - first;
	if (word.length & (word.length - 1)) {
		word.length = UINT32_C(2) << log2_floor(first ^ last);
		first &= ~(word.length - 1);
	}
	word.address += first;
	return word;
}

static enum copy_result store_changes(struct executor *executor, const struct span *word,
				      uint64_t original, uint64_t value)
{
	struct landing_record *landing = &executor->journal->landing;
	const struct span part = changed_part(*word, original ^ value);
	const struct span own =
		span_of_own((uint8_t *)&value + (part.address - word->address), part.length);
	struct umem_run run;

	if (!umem_locate(executor->view, word->umem, word->address, WORD_BYTES, &run))
		return COPY_BUSY;
	landing->message_length = WORD_BYTES;
	landing->process = word->process;
	landing->address = run.address + (part.address - word->address);
	landing->value = value >> (part.address - word->address) * 8;

	const enum copy_result result =
		memory_land(executor, &part, &own, part.length, LANDING_ATOMIC);

	return result == COPY_TARGET_FAULT ? COPY_SOURCE_FAULT : result;
}

static enum copy_result modify(struct executor *executor, const struct remote_operation *remote,
			       const struct span *word, const struct span *result)
{
	uint64_t original = 0;
	const struct span found = span_of_own(&original, WORD_BYTES);
	enum copy_result outcome = read_word(executor, word, &original);

	if (outcome == COPY_DONE)
		outcome = memory_copy(executor, result, &found, WORD_BYTES, COPY_TAIL_LAST);
	if (outcome != COPY_DONE ||
	    (remote->operation == OP_COMPARE_SWAP && original != remote->compare))
		return outcome;

	const uint64_t value = remote->operand + (remote->operation == OP_FETCH_ADD ? original : 0);

	return value == original ? COPY_DONE : store_changes(executor, word, original, value);
}

__attribute__((noinline, flatten)) enum copy_result
atomic_execute(struct executor *executor, const struct remote_operation *remote,
	       const struct span *word, const struct span *result)
{
	struct view *view = executor->view;
	struct export_entry *process = &view->root->exports[export_index(word->process)];
	struct lock *stripe = stripe_at(view, word->address / STRIPE_BYTES);

	if (unlikely(!range_contains(&process->atomic, word->address)) &&
	    !SERVICE_STEP(view, admit_atomics, view, process, word->address))
		return COPY_BUSY;
	if (!lock_take_fairly(executor, stripe))
		return COPY_BUSY;

	const enum copy_result outcome = modify(executor, remote, word, result);

	lock_release(executor, stripe);
	return outcome;
}
