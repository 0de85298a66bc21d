/* Decides when pages move: onto the page file before their first region, back after their last,
 * and back sooner where sharing would show. */
#include "datapath/umem.h"
#include "preload/library.h"
#include "preload/memory/internal.h"
#include "preload/memory/pins.h"

#include <errno.h>

/* The three locks are taken in this order. */
static struct bare_lock forking;
static struct bare_lock changing;
static struct bare_lock reading;

void share_lock(uint64_t *saved)
{
	*saved = bare_lock_enter(&changing);
	bare_lock_take(&reading);
}

void share_unlock(const uint64_t *saved)
{
	copies_admit();
	memory_calls_admit();
	bare_lock_release(&reading);
	bare_lock_leave(&changing, *saved);
}

void share_lock_to_read(uint64_t *saved)
{
	*saved = bare_lock_enter(&reading);
}

void share_unlock_after_reading(const uint64_t *saved)
{
	bare_lock_leave(&reading, *saved);
}

void share_exclude_forks(uint64_t *saved)
{
	*saved = bare_lock_enter(&forking);
}

void share_admit_forks(const uint64_t *saved)
{
	bare_lock_leave(&forking, *saved);
}

void share_lock_for_fork(uint64_t *saved)
{
	share_exclude_forks(saved);
	bare_lock_take(&changing);
	bare_lock_take(&reading);
}

void share_lock_admit_readers(void)
{
	bare_lock_release(&reading);
}

void share_unlock_in_parent(const uint64_t *saved)
{
	bare_lock_release(&changing);
	share_admit_forks(saved);
}

void share_unlock_in_child(const uint64_t *saved)
{
	reading = (struct bare_lock){ 0 };
	share_unlock_in_parent(saved);
}

/* Further rings stay private, which leaves most of the room to regions. */
#define RINGS_MAX 256
/* Pages that must leave the page file wait so often for another process's copy. */
#define URGENT_TRIES 30

struct share {
	struct interval pin;  /* every page that the region touches */
	struct interval ring; /* the same, if they are a ring's */
	uint32_t generation;
	bool is_on_demand;
	bool has_lost_pages; /* under the lock of the pins */
};

/* Not malloc: ThreadSanitizer cannot see our locks, and would take another thread's free for a
 * race. */
static struct slab shares;
static struct intervals pins, rings;
static uint32_t ring_count;
static _Atomic bool started;
static bool may_hold_detached;
static uint32_t generation; /* rises in a forked child */
static _Atomic uint64_t suspensions;

int share_start(void)
{
	uint64_t mask;

	share_lock(&mask);

	const int fd = page_store_open();

	started = fd >= 0;
	share_unlock(&mask);
	return fd;
}

bool share_is_started(void)
{
	return started && pins_are_ours();
}

/* Whether the kernel may be using the file's pages, and would go on doing so after a move. */
static bool must_stay(struct span pages, bool alone)
{
	return kernel_may_do_io() ||
	       (!alone && (kernel_has_pins() || kernel_has_lasting_futex_in(pages)));
}

static void make_private(struct extent *extent, bool alone)
{
	if (!alone || is_live_stack(extent->interval.span) || !extent_restore(extent))
		extent_detach(extent);
}

/* Gives back the extents in `pages`, which no region covers. Nobody uses `unused` ones. Another
 * thread may free the others at any time, and its next mapping there must not be replaced. */
static void give_back(struct span pages, bool unused)
{
	if (!extents_next(&(struct span){ pages.start, pages.end }))
		return;

	const bool alone = unused || process_is_alone();
	const bool stays = !unused && (must_stay(pages, alone) || !copies_exclude(1) ||
				       (!alone && !memory_calls_exclude()));

	extents_cut(pages);
	if (!extents_verify(pages))
		return;
	for (struct extent *extent; (extent = extents_next(&pages));) {
		if (extent_is_mapped(extent) && !stays)
			make_private(extent, alone);
		if (extent_is_mapped(extent))
			may_hold_detached = true;
		else
			extent_destroy(extent);
	}
}

/* Giving back a part of an extent costs mappings. Without room, it waits for the other parts. */
static void give_back_unpinned(struct span extent)
{
	for (struct span rest = extent, gap; !span_empty(gap = intervals_first_gap(&pins, rest));
	     rest.start = gap.end) {
		if (span_bytes(gap) < span_bytes(extent) && !movable_has_room())
			return;
		give_back(gap, false);
	}
}

/* Gives back what no region covers of the extents that overlap `pages`. */
static void give_back_around(struct span pages)
{
	for (const struct extent *extent; (extent = extents_next(&pages));)
		give_back_unpinned(extent->interval.span);
}

static bool has_room_for(struct span pages)
{
	return span_bytes(pages) <= extents_bytes_left() && movable_has_room();
}

/* Extents that were detached while other threads ran still count against the limits. */
static bool make_room_for(struct span pages)
{
	if (!has_room_for(pages) && span_bytes(pages) <= EXTENT_BYTES_MAX && may_hold_detached) {
		may_hold_detached = false;
		give_back_around(EVERYWHERE);
	}
	return has_room_for(pages);
}

/* Returns how many extents it made, `wanted` at most. No region covers `pages`. Without a freezer,
 * no other thread runs. */
static uint32_t move_parts(struct span pages, uint32_t wanted, int freezer)
{
	uint32_t made = 0;

	if (kernel_may_do_io() || !copies_exclude(1))
		return 0;
	give_back(pages, freezer == NO_FREEZER);
	while (made < wanted && !span_empty(pages)) {
		const struct span part = movable_first(pages);
		struct span taken = part;

		if (span_empty(part) || extents_next(&taken) ||
		    !extent_create(part, freezer == NO_FREEZER, freezer))
			break;
		pages.start = part.end;
		made++;
	}
	return made;
}

/* The same, in whichever way keeps the other threads off the pages. */
static uint32_t move_gap(struct span pages, uint32_t wanted)
{
	if (process_is_alone())
		return move_parts(pages, wanted, NO_FREEZER);

	const int freezer = freezer_open();
	uint32_t made = 0;

	if (freezer != NO_FREEZER) {
		made = move_parts(pages, wanted, freezer);
		freezer_close(freezer);
	} else if (threads_halt(pages)) {
		made = move_parts(pages, wanted, NO_FREEZER);
		threads_resume();
	}
	return made;
}

static void move_unpinned(struct span pages)
{
	uint32_t made = 0;

	for (uint32_t tried = 0; tried < SHARED_RUNS_MAX && made < SHARED_RUNS_MAX; tried++) {
		const struct span gap = intervals_first_gap(&pins, pages);

		if (span_empty(gap) || !make_room_for(gap))
			return;
		/* The program may have moved another region's pages here. */
		if (!pins_may_overlap(gap))
			made += move_gap(gap, SHARED_RUNS_MAX - made);
		pages.start = gap.end;
	}
}

static bool add_run(struct shared_runs *runs, struct span pages, uint64_t offset)
{
	struct shared_run *last = runs->count ? &runs->runs[runs->count - 1] : NULL;

	if (last && last->address + last->length == pages.start &&
	    last->offset + last->length == offset && offset % PAGE_FILE_MAPPING_BYTES) {
		last->length += span_bytes(pages);
		return true;
	}
	if (runs->count == SHARED_RUNS_MAX)
		return false;
	runs->runs[runs->count++] = (struct shared_run){ pages.start, span_bytes(pages), offset };
	return true;
}

/* Verifying may cut the extent short, and leaves the remainder as the next one. */
static bool still_shared(const struct extent *extent)
{
	const struct span pages = extent->interval.span;

	if (extent->state != EXTENT_SHARED)
		return false;
	if (!maps_are_indexed() && page_store_backs_exactly(pages))
		return true;
	return extents_verify((struct span){ pages.start, pages.start + 1 }) &&
	       extent->state == EXTENT_SHARED;
}

static void collect_runs(struct span pages, struct shared_runs *runs)
{
	struct span rest = pages;

	for (const struct extent *extent; (extent = extents_next(&rest));) {
		const bool shared = still_shared(extent);
		const struct span part = span_common(extent->interval.span, pages);

		if (shared && !span_empty(part) &&
		    !add_run(runs, part, extent_offset_of(extent, part.start)))
			return;
		rest.start = MAX(extent->interval.span.end, pages.start);
	}
}

/* Moves what it can of `whole`, then pins `touched`. `runs` is NULL for an on-demand region. */
static struct share *share_pages(struct span touched, struct span whole, struct shared_runs *runs)
{
	uint64_t mask;

	share_lock(&mask);

	struct share *share = slab_take(&shares, sizeof(*share));

	if (share && started && !suspensions && !span_empty(whole)) {
		move_unpinned(whole);
		collect_runs(whole, runs);
	}
	if (share) {
		*share = (struct share){ .pin.span = touched,
					 .generation = generation,
					 .is_on_demand = !runs };
		intervals_add(&pins, &share->pin);
	}
	share_unlock(&mask);
	return share;
}

struct share *share_region(uint64_t address, uint64_t length, struct shared_runs *runs)
{
	const struct span touched = span_of_pages(address, length);
	const struct span whole =
		span_common(touched, (struct span){ align_up(address, page_bytes()),
						    align_down(address + length, page_bytes()) });
	struct shared_runs found = { 0 };
	struct share *share = share_pages(touched, whole, &found);

	*runs = found;
	return share;
}

struct share *share_hold(uint64_t address, uint64_t length)
{
	const struct span pages =
		length == UINT64_MAX ? EVERYWHERE : span_of_pages(address, length);

	share_suspend(pages);

	struct share *share = share_pages(pages, NO_PAGES, NULL);

	share_resume();
	return share;
}

void share_release(struct share *share)
{
	uint64_t mask;

	if (!share)
		return;
	share_lock(&mask);
	if (share->generation == generation) {
		intervals_remove(&pins, &share->pin);
		give_back_around(share->pin.span);
	}
	slab_give(&shares, share);
	share_unlock(&mask);
}

static bool ring_may_move(struct span pages)
{
	return started && ring_count < RINGS_MAX && has_room_for(pages) &&
	       !intervals_first(&pins, pages) && !pins_may_overlap(pages) &&
	       !extents_next(&(struct span){ pages.start, pages.end }) &&
	       span_bytes(movable_first(pages)) == span_bytes(pages);
}

uint64_t share_ring(uint64_t address, uint64_t length)
{
	struct span pages = span_of_pages(address, length);
	const int saved_errno = errno;
	uint64_t mask, offset = 0;

	if (pages.start != address || !length)
		return 0;
	share_lock(&mask);

	struct share *share = ring_may_move(pages) ? slab_take(&shares, sizeof(*share)) : NULL;

	if (share && extent_create(pages, false, NO_FREEZER)) {
		*share = (struct share){ .pin.span = pages, .ring.span = pages };
		intervals_add(&pins, &share->pin);
		intervals_add(&rings, &share->ring);
		ring_count++;
		offset = extents_next(&pages)->offset;
	} else if (share) {
		slab_give(&shares, share);
	}
	share_unlock(&mask);
	errno = saved_errno;
	return offset;
}

void share_end_ring(uint64_t address)
{
	const int saved_errno = errno;
	uint64_t mask;

	share_lock(&mask);

	struct interval *ring = intervals_first(&rings, (struct span){ address, address + 1 });

	if (ring) {
		struct share *share = container_of(ring, struct share, ring);

		intervals_remove(&rings, ring);
		intervals_remove(&pins, &share->pin);
		ring_count--;
		/* The program may have registered the ring since. */
		if (!pins_may_overlap(ring->span))
			give_back(ring->span, true);
		slab_give(&shares, share);
	}
	share_unlock(&mask);
	errno = saved_errno;
}

bool share_has_lost_pages(const struct share *share)
{
	return share && share->has_lost_pages;
}

static void note_on_demand(struct interval *pin, void *found)
{
	*(bool *)found |= container_of(pin, struct share, pin)->is_on_demand;
}

static void note_loss(struct interval *pin, void *context UNUSED)
{
	container_of(pin, struct share, pin)->has_lost_pages = true;
}

bool share_take_back(struct span pages)
{
	uint64_t mask;

	share_lock(&mask);

	const bool alone = process_is_alone();
	bool stays = must_stay(pages, alone) || !copies_exclude(URGENT_TRIES);

	/* Nothing can hold such a region. */
	intervals_visit(&pins, pages, note_on_demand, &stays);
	extents_cut(pages);
	stays = stays || !extents_verify(pages);
	if (!stays)
		intervals_visit(&pins, pages, note_loss, NULL);
	for (struct extent *extent; !stays && (extent = extents_next(&pages));)
		if (extent->state == EXTENT_SHARED)
			make_private(extent, alone);
	share_unlock(&mask);
	return !stays;
}

/* Takes the next extent from `*rest` that is shared and no ring. Empty if there is none. */
static struct span next_shared(struct span *rest)
{
	struct span found = { 0, 0 };
	uint64_t mask;

	share_lock(&mask);
	for (const struct extent *extent; span_empty(found) && (extent = extents_next(rest));)
		if (extent->state == EXTENT_SHARED &&
		    !intervals_first(&rings, extent->interval.span))
			found = extent->interval.span;
	share_unlock(&mask);
	return found;
}

/* A move that has missed the count is over once next_shared has the lock. */
void share_suspend(struct span rest)
{
	const int saved_errno = errno;
	uint64_t outer_mask, mask;

	suspensions++;
	if (!share_is_started() || span_empty(rest))
		return;
	share_exclude_forks(&outer_mask);
	pins_lock(&mask);
	for (struct span pages; !span_empty(pages = next_shared(&rest));) {
		struct move move = { 0 };

		move_add(&move, &(struct mapping){ .span = pages }, KEEP_FOLLOWING, LOSS_NONE);
		move.is_unshared = move_prepare(&move) && share_take_back(pages);
		move_finish(&move, move.is_prepared);
	}
	pins_unlock(&mask);
	share_admit_forks(&outer_mask);
	errno = saved_errno;
}

void share_resume(void)
{
	suspensions--;
}

void share_stop(void)
{
	share_suspend(EVERYWHERE);
}

void share_forget(void)
{
	extents_forget();
	page_store_close();
	pins = rings = (struct intervals){ 0 };
	ring_count = 0;
	suspensions = 0;
	started = false;
	generation++;
}
