/* Decides when pages move: onto the page file before their first region, back after their last,
 * and into a private copy for a forked child. */
#include "preload/share/share.h"

#include "base/error.h"
#include "preload/forks.h"
#include "preload/pin/hiding.h"
#include "preload/pin/pieces.h"
#include "preload/share/extent.h"
#include "preload/share/lock.h"
#include "preload/share/movable.h"
#include "preload/share/page_store.h"

#include <pthread.h>

struct share {
	struct interval pin; /* every page that the region touches */
	uint32_t generation;
};

/* Not malloc: ThreadSanitizer cannot see our locks, and would take another thread's free for a
 * race. */
static struct slab shares;
static struct intervals pins;
static bool started;
static bool may_hold_detached;
static uint32_t generation; /* rises in a forked child */
static uint64_t mask_before_fork;

int share_start(void)
{
	uint64_t mask;

	share_lock(&mask);

	const int fd = page_store_open();

	started = fd >= 0;
	share_unlock(&mask);
	return fd;
}

static bool on_live_stack(const struct extent *extent)
{
	return span_overlaps(extent->interval.span, movable_live_stack());
}

/* Gives back the extents in `pages`, which no region covers. */
static void give_back(struct span pages)
{
	if (!extents_next(&(struct span){ pages.start, pages.end }))
		return;
	extents_cut(pages);
	if (!extents_verify(pages))
		return;

	const bool alone = movable_process_is_alone();

	for (struct extent *extent; (extent = extents_next(&pages));) {
		if (extent_is_mapped(extent) &&
		    (!alone || on_live_stack(extent) || !extent_restore(extent)))
			extent_detach(extent);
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
		if (span_bytes(gap) < span_bytes(extent) && !movable_has_room(extents_count()))
			return;
		give_back(gap);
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
	return span_bytes(pages) <= extents_bytes_left() && movable_has_room(extents_count());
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

/* Returns how many extents it made, `wanted` at most. No region covers `pages`. */
static uint32_t move_gap(struct span pages, uint32_t wanted)
{
	uint32_t made = 0;

	give_back(pages);
	while (made < wanted && !span_empty(pages)) {
		const struct span part = movable_first(pages);
		struct span taken = part;

		if (span_empty(part) || extents_next(&taken) || !extent_create(part))
			break;
		pages.start = part.end;
		made++;
	}
	return made;
}

static void move_unpinned(struct span pages)
{
	uint32_t made = 0;

	for (uint32_t tried = 0; tried < SHARED_RUNS_MAX && made < SHARED_RUNS_MAX; tried++) {
		const struct span gap = intervals_first_gap(&pins, pages);

		if (span_empty(gap) || !movable_process_is_alone() || !make_room_for(gap))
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

/* Moves what it can of `whole`, then pins `touched`. */
static struct share *share_pages(struct span touched, struct span whole, struct shared_runs *runs)
{
	uint64_t mask;

	share_lock(&mask);

	struct share *share = slab_take(&shares, sizeof(*share));

	if (share && started && !span_empty(whole)) {
		move_unpinned(whole);
		collect_runs(whole, runs);
	}
	if (share) {
		*share = (struct share){ .pin.span = touched, .generation = generation };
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
	return share_pages(length == UINT64_MAX ? EVERYWHERE : span_of_pages(address, length),
			   (struct span){ 0 }, &(struct shared_runs){ 0 });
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

/* The child's copy is taken before the fork, so that the parent need not wait for the child. */
static void before_fork(void)
{
	struct span rest = EVERYWHERE;

	share_lock_for_fork(&mask_before_fork);
	if (extents_count())
		extents_verify(EVERYWHERE);
	for (struct extent *extent; (extent = extents_next(&rest));) {
		if (extent->state != EXTENT_SHARED)
			continue;
		if (on_live_stack(extent)) {
			log_warning("fork was called on a stack in registered memory, which peers "
				    "now no longer reach; run without --share-memory");
			extent_detach(extent);
		} else {
			extent_copy_to_parked(extent);
		}
	}
	share_lock_admit_readers();
}

static void after_fork_in_parent(void)
{
	struct span rest = EVERYWHERE;

	for (const struct extent *extent; (extent = extents_next(&rest));)
		if (extent->state == EXTENT_SHARED)
			span_advise(extent_parked(extent), MADV_DONTNEED);
	share_unlock_in_parent(&mask_before_fork);
}

static void make_private_in_child(struct extent *extent)
{
	const struct span pages = extent->interval.span;
	const struct span parked = extent_parked(extent);

	if (!span_mapped(parked) || !span_mapped(pages)) { /* MADV_DONTFORK */
		sys_munmap(span_pointer(pages), span_bytes(pages));
	} else if (extent->state == EXTENT_SHARED) {
		if (extent_unpark(extent))
			return;
		page_store_map(extent->offset, pages, extent->protection, MAP_PRIVATE);
		span_advise(pages, MADV_POPULATE_WRITE);
	} else if (!on_live_stack(extent) && extent_restore(extent)) {
		return;
	}
	sys_munmap(span_pointer(parked), span_bytes(parked));
}

static void after_fork_in_child(void)
{
	struct span rest = EVERYWHERE;

	for (struct extent *extent; (extent = extents_next(&rest));)
		if (extent_is_mapped(extent))
			make_private_in_child(extent);
	extents_forget();
	page_store_close();
	pins = (struct intervals){ 0 };
	started = false;
	generation++;
	share_unlock_in_child(&mask_before_fork);
}

/* Ours run closest to the fork, so that other handlers see private memory. */
WATCHES_FORKS(FORK_SHARED_MEMORY) static void watch_forks(void)
{
	pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}
