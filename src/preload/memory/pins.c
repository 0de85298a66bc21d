/* The table of pinned pages, and their move to a hidden address when the program lets them go. */
#include "preload/memory/pins.h"
#include "datapath/umem.h"
#include "preload/attachment.h"
#include "preload/library.h"
#include "preload/memory/internal.h"
#include "preload/rpc.h"

#include <pthread.h>
#include <stdatomic.h>

/* Only a hint. Far from other mappings, we fill no hole that the program means to use again. */
#define HIDING_ADDRESS UINT64_C(0x2a0000000000)
#define HIDING_BYTES (UINT64_C(1) << 42)
#define SLAB_BYTES (UINT64_C(1) << 16)

/* Neighbours that are hidden one after the other become one mapping again. */
static struct span reserve(uint64_t bytes, int protection)
{
	static _Atomic uint64_t used;
	const uint64_t hint = HIDING_ADDRESS + atomic_fetch_add(&used, bytes) % HIDING_BYTES;
	const uint64_t start = span_reserve(hint, bytes, protection, 0);

	return (struct span){ start, start + bytes };
}

static uint64_t remap(struct span from, uint64_t bytes, int flags)
{
	const struct span place = reserve(bytes, PROT_NONE);

	if (!place.start ||
	    !sys_error(span_remap(from, bytes, MREMAP_MAYMOVE | MREMAP_FIXED | flags, place.start)))
		return place.start;
	/* A failure may have unmapped the place, and another thread's mapping may be there now. */
	if (place.start - HIDING_ADDRESS < HIDING_BYTES)
		span_unmap(place);
	return 0;
}

/* Each hide_ function returns the hidden address of `pages`, which lie in one mapping, or 0. */

/* Moves private pages, and leaves their mapping in place but empty. The kernel would unlock the
 * whole mapping. */
static uint64_t hide_pages(struct span pages)
{
	return span_locked(pages) ? 0 : remap(pages, span_bytes(pages), MREMAP_DONTUNMAP);
}

/* Maps shared pages a second time. */
static uint64_t hide_alias(struct span pages)
{
	return remap((struct span){ pages.start, pages.start }, span_bytes(pages), 0);
}

/* Zeros stand in for pages that are lost already. */
static uint64_t hide_zeros(struct span pages)
{
	return reserve(span_bytes(pages), PROT_READ | PROT_WRITE).start;
}

/* `protection` is that of the mapping. */
static uint64_t hide_copy(struct span pages, int protection)
{
	const uint64_t copy = hide_zeros(pages);

	if (!copy)
		return 0;
	if (!(protection & PROT_READ))
		span_protect(pages, protection | PROT_READ);
	QUIET_BEGIN();
	for (uint64_t at = 0; at < span_bytes(pages); at += page_bytes())
		if (page_readable(pages.start + at))
			span_copy(copy + at, span_of_pages(pages.start + at, 1));
	QUIET_END();
	if (!(protection & PROT_READ))
		span_protect(pages, protection);
	return copy;
}

void *slab_take(struct slab *slab, size_t bytes)
{
	void **record = (void **)slab->first_free;

	if (record) {
		slab->first_free = *record;
		return (void *)record;
	}
	if (span_bytes(slab->unused) < bytes) {
		const struct span more = reserve(SLAB_BYTES, PROT_READ | PROT_WRITE);

		if (!more.start)
			return NULL;
		slab->unused = more;
	}
	slab->unused.end -= bytes;
	return (void *)slab->unused.end;
}

void slab_give(struct slab *slab, void *record)
{
	*(void **)record = slab->first_free;
	slab->first_free = record;
}

static struct pin_table {
	struct bare_lock lock;
	_Atomic uint32_t changes; /* odd during one of `pieces` */
	struct intervals pieces, pins;
	struct slab piece_slab, pin_slab, stretch_slab;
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
 * So the child reads nothing of the old table. ThreadSanitizer does not know that the table's
 * readers are gone. */
__attribute__((no_sanitize("thread"))) static void forget_in_child(void)
{
	table = (struct pin_table){ 0 };
}

WATCHES_FORKS(FORK_PINS) static void watch_forks(void)
{
	pthread_atfork(NULL, NULL, forget_in_child);
}

bool pins_are_ours(void)
{
	return table.pid == getpid();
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

/* Cuts the pieces to fit `pages`, and chains those within that were not yet moving to `*first`.
 * False when out of memory. */
static bool pieces_claim(struct span pages, struct piece **first)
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

static void piece_move(struct piece *piece, uint64_t address)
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

struct pin *pin_file(int fd, uint64_t offset, uint64_t length, bool writable, uint64_t *address)
{
	const uint64_t within = offset % page_bytes();
	const struct span place = reserve(align_up(within + length, page_bytes()), PROT_NONE);

	if (!place.start) {
		errno = ENOMEM;
		return NULL;
	}

	const long mapped = sys_trap(SYS_mmap, (long)place.start, (long)span_bytes(place),
				     PROT_READ | (writable ? PROT_WRITE : 0),
				     MAP_SHARED | MAP_FIXED, fd, (long)(offset - within));
	struct pin *pin =
		sys_error(mapped) ? NULL : pin_create(place.start, span_bytes(place), NULL);

	if (!pin) {
		span_unmap(place);
		errno = sys_error(mapped) ? (int)-mapped : ENOMEM;
		return NULL;
	}
	span_advise(place, MADV_DONTFORK);
	span_advise(place, MADV_DONTDUMP);
	pin->pieces->is_hidden = true;
	*address = place.start + within;
	return pin;
}

/* Unmaps what no piece holds of a hidden mapping. */
static void pins_unmap_unheld(struct span hidden)
{
	for (struct span gap; !span_empty(gap = pins_first_gap(hidden)); hidden.start = gap.end)
		span_unmap(gap);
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

	struct share *ended = destroy(former);

	/* The command has named pages of the file that the program has left since. */
	if (pin->pieces && share_has_lost_pages(pin->share)) {
		struct move move = { .is_unshared = true };

		move_add(&move, &(struct mapping){ .span = pin->pieces->interval.span },
			 KEEP_FOLLOWING, LOSS_NONE);
		move_finish(&move, move_prepare(&move));
	}
	pins_unlock(&mask);
	share_release(ended);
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

#define BATCH_MAX 256

/* A stretch is pinned pages that lie within one mapping. */
struct stretch {
	struct stretch *next;
	struct span pages;
	struct piece *pieces;
	uint64_t hidden; /* 0 while they have no such address */
	int protection;
	enum keeping keeping;
	enum page_loss loss;
};

/* One request to the service, sent in as many messages as it needs. */
struct batch {
	enum request_kind kind;
	uint32_t count;
	int status;
};

static struct page_move batched[BATCH_MAX];

static void batch_send(struct batch *batch)
{
	struct rpc rpc = { .request = { .kind = batch->kind, .process = attachment.view.self },
			   .class = COMMAND_TEARDOWN,
			   .payload = { batched, batch->count * sizeof(batched[0]) } };

	if (batch->count)
		batch->status = rpc_call(&rpc) ?: batch->status;
	batch->count = 0;
}

static void batch_add(struct batch *batch, const struct piece *piece, uint16_t flags,
		      enum page_loss loss)
{
	batched[batch->count++] =
		(struct page_move){ .start = piece->registered,
				    .end = piece->registered + span_bytes(piece->interval.span),
				    .address = piece->interval.span.start,
				    .key = piece->pin->key,
				    .device = piece->pin->device,
				    .flags = flags,
				    .loss = loss,
				    .lost_at = loss ? stack_of_call(&attachment.view) : 0 };
	if (batch->count == BATCH_MAX)
		batch_send(batch);
}

void move_add(struct move *move, const struct mapping *mapping, enum keeping keeping,
	      enum page_loss loss)
{
	struct span rest = mapping->span;

	for (struct span pages; !span_empty(pages = pins_first_stretch(rest));
	     rest.start = pages.end) {
		struct stretch *stretch = slab_take(&table.stretch_slab, sizeof(*stretch));

		if (!stretch) {
			move->lacks_memory = true;
			return;
		}
		*stretch = (struct stretch){ .pages = pages,
					     .protection = mapping->protection,
					     .keeping = keeping,
					     .loss = loss };
		*(move->last ? &move->last->next : &move->stretches) = stretch;
		move->last = stretch;
		move->lacks_memory |= !pieces_claim(pages, &stretch->pieces);
	}
}

/* Once the service has gone, nothing uses a region any more. */
static bool hold_regions(const struct move *move)
{
	struct batch batch = { .kind = REQUEST_HOLD_PAGES };

	for (const struct stretch *stretch = move->stretches; stretch; stretch = stretch->next)
		for (const struct piece *piece = stretch->pieces; piece; piece = piece->next_moving)
			batch_add(&batch, piece, 0, LOSS_NONE);
	batch_send(&batch);
	return !batch.status || batch.status == -EIO;
}

static bool is_alias(const struct stretch *stretch)
{
	return stretch->keeping == KEEP_ALIAS || stretch->keeping == KEEP_ALIAS_OR_STAY;
}

static bool hide(struct stretch *stretch)
{
	if (!stretch->pieces || stretch->keeping == KEEP_FOLLOWING)
		return true;
	if (stretch->keeping == KEEP_NOTHING) {
		stretch->hidden = hide_zeros(stretch->pages);
		return stretch->hidden != 0;
	}
	if (stretch->keeping == KEEP_PAGES)
		stretch->hidden = hide_pages(stretch->pages);
	else if (is_alias(stretch))
		stretch->hidden = hide_alias(stretch->pages);
	if (stretch->hidden || stretch->keeping == KEEP_ALIAS_OR_STAY)
		return true;
	stretch->keeping = KEEP_COPY;
	stretch->hidden = hide_copy(stretch->pages, stretch->protection);
	return stretch->hidden != 0;
}

bool move_prepare(struct move *move)
{
	move->is_prepared = !move->lacks_memory && hold_regions(move);
	for (struct stretch *stretch = move->stretches; stretch && move->is_prepared;
	     stretch = stretch->next)
		move->is_prepared = hide(stretch);
	return move->is_prepared;
}

static struct span hidden_pages(const struct stretch *stretch)
{
	return (struct span){ stretch->hidden, stretch->hidden + span_bytes(stretch->pages) };
}

static void put_back(struct stretch *stretch)
{
	if (stretch->keeping != KEEP_PAGES)
		span_unmap(hidden_pages(stretch));
	else if (!span_relocate(hidden_pages(stretch), stretch->pages.start))
		return;
	stretch->hidden = 0;
}

/* Returns the flags for the service. */
static uint16_t settle_hidden(const struct stretch *stretch)
{
	if (stretch->keeping == KEEP_PAGES && stretch->protection != (PROT_READ | PROT_WRITE))
		span_protect(hidden_pages(stretch), PROT_READ | PROT_WRITE);
	span_advise(hidden_pages(stretch), MADV_DONTFORK);
	return is_alias(stretch) ? 0 : PAGES_UNSHARED;
}

static void finish(const struct move *move, const struct stretch *stretch, bool took_effect,
		   struct batch *batch)
{
	const bool was_hidden = stretch->pieces && stretch->pieces->is_hidden;
	uint64_t shift = 0;
	uint16_t flags = 0;

	if (stretch->hidden) {
		shift = stretch->hidden - stretch->pages.start;
		flags = settle_hidden(stretch);
	} else if (stretch->keeping == KEEP_FOLLOWING) {
		shift = took_effect ? move->shift : 0;
		flags = move->is_unshared ? PAGES_UNSHARED : 0;
	}
	for (struct piece *piece = stretch->pieces; piece; piece = piece->next_moving) {
		piece_move(piece, piece->interval.span.start + shift);
		piece->is_hidden |= stretch->hidden != 0;
		piece->is_moving = false;
		batch_add(batch, piece, flags | (--piece->pin->moving ? 0 : PAGES_LAST),
			  shift && took_effect ? stretch->loss : LOSS_NONE);
	}
	if (was_hidden && stretch->loss != LOSS_UNMAPPED && stretch->hidden)
		span_unmap(stretch->pages);
}

void move_finish(struct move *move, bool took_effect)
{
	struct batch batch = { .kind = REQUEST_MOVE_PAGES };

	for (struct stretch *stretch; (stretch = move->stretches);) {
		if (stretch->hidden && !took_effect)
			put_back(stretch);
		finish(move, stretch, took_effect, &batch);
		move->stretches = stretch->next;
		slab_give(&table.stretch_slab, stretch);
	}
	batch_send(&batch);
}
