#include "preload/pin/pins.h"

#include "preload/bare_lock.h"
#include "preload/forks.h"
#include "preload/own_proc.h"
#include "preload/pin/hiding.h"
#include "preload/pin/pieces.h"
#include "preload/share/share.h"

#include <pthread.h>
#include <stdatomic.h>

static struct table {
	struct bare_lock lock;
	_Atomic uint32_t changes; /* odd during one of `pieces` */
	struct intervals pieces, pins;
	struct slab piece_slab, pin_slab, scratch;
	pid_t pid;
} table;

void pins_lock(uint64_t *saved)
{
	*saved = bare_lock_enter(&table.lock);
}

void pins_unlock(const uint64_t *saved)
{
	bare_lock_leave(&table.lock, *saved);
}

void pins_start(void)
{
	table.pid = getpid();
	own_proc_maps();
}

/* The lock cannot be held across a fork, which waits for allocators that may be waiting for it.
 * So the child reads nothing of the old table. */
static void forget_in_child(void)
{
	table = (struct table){ 0 };
}

WATCHES_FORKS(FORK_PINS) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_in_child);
}

bool pins_are_ours(void)
{
	return table.pid == getpid();
}

struct slab *pins_scratch(void)
{
	return &table.scratch;
}

void pins_begin_maps(struct maps *maps)
{
	maps_begin(maps, MAPS_SHARED);
}

/* A piece's memory stays a piece's, so a search that meets a change only gets a wrong answer. */
bool pins_may_overlap(struct span pages)
{
	const uint32_t before = atomic_load(&table.changes);

	if (span_empty(pages))
		return false;

	const bool found = before % 2 || intervals_first(&table.pieces, pages);

	atomic_thread_fence(memory_order_acquire);
	return found || atomic_load(&table.changes) != before;
}

struct span pins_first_gap(struct span pages)
{
	return intervals_first_gap(&table.pieces, pages);
}

struct span pins_first_stretch(struct span pages)
{
	const struct interval *first =
		span_empty(pages) ? NULL : intervals_first(&table.pieces, pages);

	if (!first)
		return (struct span){ 0, 0 };
	pages.start = MAX(pages.start, first->span.start);
	pages.end = MIN(pages.end, pins_first_gap(pages).start);
	return pages;
}

/* The piece keeps the part below `address`. Returns the rest, or NULL. */
static struct piece *cut(struct piece *piece, uint64_t address)
{
	struct piece *upper = slab_take(&table.piece_slab, sizeof(*upper));

	if (!upper)
		return NULL;
	*upper = (struct piece){ .interval.span = { address, piece->interval.span.end },
				 .registered =
					 piece->registered + (address - piece->interval.span.start),
				 .pin = piece->pin,
				 .sibling = piece->sibling,
				 .is_hidden = piece->is_hidden };
	piece->sibling = upper;
	table.changes++;
	intervals_remove(&table.pieces, &piece->interval);
	piece->interval.span.end = address;
	intervals_add(&table.pieces, &piece->interval);
	intervals_add(&table.pieces, &upper->interval);
	table.changes++;
	return upper;
}

static void chain_if_still(struct interval *interval, void *first)
{
	struct piece *piece = container_of(interval, struct piece, interval);

	if (piece->is_moving)
		return;
	piece->next_moving = *(struct piece **)first;
	*(struct piece **)first = piece;
}

bool pieces_claim(struct span pages, struct piece **first)
{
	struct piece *next = NULL;

	intervals_visit(&table.pieces, pages, chain_if_still, (void *)&next);
	for (struct piece *piece; (piece = next);) {
		next = piece->next_moving;
		if (piece->interval.span.start < pages.start)
			piece = cut(piece, pages.start);
		if (!piece || (piece->interval.span.end > pages.end && !cut(piece, pages.end)))
			return false;
		piece->is_moving = true;
		piece->pin->moving++;
		piece->next_moving = *first;
		*first = piece;
	}
	return true;
}

void piece_move(struct piece *piece, uint64_t address)
{
	table.changes++;
	intervals_remove(&table.pieces, &piece->interval);
	piece->interval.span = (struct span){ address, address + span_bytes(piece->interval.span) };
	intervals_add(&table.pieces, &piece->interval);
	table.changes++;
}

struct pin *pin_create(uint64_t address, uint64_t length, struct share *share)
{
	const struct span pages = span_of_pages(address, length);
	uint64_t mask;

	pins_lock(&mask);

	struct pin *pin = slab_take(&table.pin_slab, sizeof(*pin));
	struct piece *piece =
		pin && !span_empty(pages) ? slab_take(&table.piece_slab, sizeof(*piece)) : NULL;

	if (piece)
		*piece = (struct piece){ .interval.span = pages,
					 .registered = pages.start,
					 .pin = pin };
	if (pin)
		*pin = (struct pin){ .pieces = piece, .share = share };
	pins_unlock(&mask);
	if (pin && (piece || span_empty(pages)))
		return pin;
	if (pin)
		pin_discard(pin);
	else
		share_release(share);
	return NULL;
}

/* Returns the pin's share, to be released without the lock. `pin` may be NULL. */
static struct share *destroy(struct pin *pin)
{
	if (!pin)
		return NULL;

	const bool is_assigned = !span_empty(pin->name.span);
	struct share *share = pin->share;

	for (struct piece *piece; (piece = pin->pieces);) {
		pin->pieces = piece->sibling;
		if (is_assigned) {
			table.changes++;
			intervals_remove(&table.pieces, &piece->interval);
			table.changes++;
		}
		if (piece->is_hidden)
			pins_unmap_unheld(piece->interval.span);
		slab_give(&table.piece_slab, piece);
	}
	if (is_assigned)
		intervals_remove(&table.pins, &pin->name);
	slab_give(&table.pin_slab, pin);
	return share;
}

void pins_unmap_unheld(struct span hidden)
{
	for (struct span gap; !span_empty(gap = pins_first_gap(hidden)); hidden.start = gap.end)
		span_unmap(gap);
}

static void destroy_and_unlock(struct pin *pin, const uint64_t *mask)
{
	struct share *share = destroy(pin);

	pins_unlock(mask);
	share_release(share);
}

void pin_discard(struct pin *pin)
{
	uint64_t mask;

	pins_lock(&mask);
	destroy_and_unlock(pin, &mask);
}

static struct span name_of(uint16_t device, uint32_t key)
{
	const uint64_t name = (uint64_t)device << 32 | key;

	return (struct span){ name, name + 1 };
}

static struct pin *find(struct span names)
{
	struct interval *found = intervals_first(&table.pins, names);

	return found ? container_of(found, struct pin, name) : NULL;
}

void pin_assign(struct pin *pin, uint16_t device, uint32_t key)
{
	uint64_t mask;

	pins_lock(&mask);

	struct pin *former = find(name_of(device, key));

	pin->name.span = name_of(device, key);
	pin->device = device;
	pin->key = key;
	intervals_add(&table.pins, &pin->name);
	if (pin->pieces) {
		table.changes++;
		intervals_add(&table.pieces, &pin->pieces->interval);
		table.changes++;
	}
	destroy_and_unlock(former, &mask);
}

void pin_release(uint16_t device, uint32_t key)
{
	uint64_t mask;

	pins_lock(&mask);
	destroy_and_unlock(find(name_of(device, key)), &mask);
}

void pins_release_ended(uint16_t device, bool (*has_ended)(uint16_t device, uint32_t key))
{
	struct span rest = { name_of(device, 0).start, name_of(device, UINT32_MAX).end };
	uint64_t mask;

	for (bool found = pins_are_ours(); found;) {
		pins_lock(&mask);

		struct pin *pin = find(rest);

		found = pin != NULL;
		if (found)
			rest.start = pin->name.span.end;
		destroy_and_unlock(found && has_ended(device, pin->key) ? pin : NULL, &mask);
	}
}
