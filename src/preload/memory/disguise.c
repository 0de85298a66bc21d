#include "preload/memory/internal.h"

/* Whether any of `pages` are shared or detached. With `discarding`, they cease to be. */
static bool find_our_pages(struct span pages, bool discarding)
{
	struct span rest = pages;
	struct mapping mapping;
	bool found = false;
	struct maps maps;
	uint64_t mask;

	share_lock_to_read(&mask);
	maps_begin(&maps, MAPS_SHARED);
	for (const struct extent *extent; (extent = extents_next(&rest));) {
		struct span part = span_common(extent->interval.span, pages);

		for (; !span_empty(part) && !maps_find(&maps, part.start, &mapping);
		     part.start = mapping.span.end) {
			const struct span ours = span_common(part, mapping.span);

			if (span_empty(ours) ||
			    !page_store_backs(&mapping, ours.start,
					      extent_offset_of(extent, ours.start)))
				continue;
			found = true;
			if (discarding) {
				extent_discard(extent, ours, mapping.protection);
				maps_begin(&maps, MAPS_SHARED);
			}
		}
	}
	share_unlock_after_reading(&mask);
	return found;
}

bool disguise_is_needed(void)
{
	return extents_count();
}

static bool touches_our_pages(uint64_t address, uint64_t length)
{
	return length && disguise_is_needed() && address % page_bytes() == 0 &&
	       find_our_pages(span_of_pages(address, length), false);
}

bool disguise_before_protecting(struct span pages)
{
	return touches_our_pages(pages.start, span_bytes(pages)) && share_take_back(pages);
}

/* Whether the advice stays with a mapping, and so belongs on the parked one too. */
static bool is_lasting(int advice)
{
	switch (advice) {
	case MADV_NORMAL:
	case MADV_RANDOM:
	case MADV_SEQUENTIAL:
	case MADV_DONTFORK:
	case MADV_DOFORK:
	case MADV_WIPEONFORK:
	case MADV_KEEPONFORK:
	case MADV_MERGEABLE:
	case MADV_UNMERGEABLE:
	case MADV_HUGEPAGE:
	case MADV_NOHUGEPAGE:
	case MADV_DONTDUMP:
	case MADV_DODUMP:
		return true;
	default:
		return false;
	}
}

/* Applies the advice to the program's own mappings, whether parked or in place. */
static int advise_originals(struct span pages, int advice)
{
	struct span rest = pages;
	int error = 0;
	uint64_t mask;

	share_lock(&mask);
	extents_cut(pages);
	extents_verify(pages);
	for (const struct extent *extent; (extent = extents_next(&rest));) {
		if (!extent_is_mapped(extent))
			continue;
		if (span_advise((struct span){ pages.start, extent->interval.span.start }, advice))
			error = errno;
		if (span_advise(extent_parked(extent), advice))
			error = errno;
		pages.start = extent->interval.span.end;
	}
	if (span_advise(pages, advice))
		error = errno;
	share_unlock(&mask);
	return -error;
}

static bool is_discarding(int advice)
{
	return advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED || advice == MADV_FREE;
}

static long advise(uint64_t address, uint64_t length, int advice)
{
	return sys_trap(SYS_madvise, (long)address, (long)length, advice, 0, 0, 0);
}

long disguise_madvise(uint64_t address, uint64_t length, int advice)
{
	if (!(is_discarding(advice) || is_lasting(advice) || advice == MADV_REMOVE) ||
	    !touches_our_pages(address, length))
		return advise(address, length, advice);

	const struct span pages = span_of_pages(address, length);

	if (advice == MADV_REMOVE)
		return -EINVAL;
	if (is_lasting(advice)) {
		const int status = advise_originals(pages, advice);

		/* A file's pages refuse this one. */
		return advice == MADV_WIPEONFORK ? status : advise(address, length, advice);
	}

	/* They refuse MADV_FREE too, which allows freeing at once. */
	const long status = advise(address, length, advice == MADV_FREE ? MADV_DONTNEED : advice);

	/* ENOMEM reports a hole, and the kernel has still done the rest. */
	if (!status || status == -ENOMEM)
		find_our_pages(pages, true);
	return status;
}

/* Regions keep working across growth in place, so their pages must stay shared. */
static bool grow_in_place(struct span pages, uint64_t added)
{
	const struct span last = { pages.end - page_bytes(), pages.end };
	struct extent *extent = extents_next(&(struct span){ last.start, last.end });

	if (extent && extent_is_mapped(extent))
		return extent_append(extent, added);
	return !sys_error(span_remap(last, page_bytes() + added, 0, 0));
}

/* Restoring ends the sharing, so it is not for a move that is bound to fail. */
static bool can_allocate(uint64_t length)
{
	void *trial =
		sys_mmap(NULL, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	return trial != MAP_FAILED && !sys_munmap(trial, length);
}

/* Pages that are about to move are the caller's alone, whatever other threads there are. */
static bool restore_for_move(struct span pages)
{
	for (struct extent *extent; (extent = extents_next(&pages));)
		if (extent_is_mapped(extent) && !extent_restore(extent))
			return false;
	return true;
}

enum remap_outcome {
	REMAP_DONE,
	REMAP_FOR_KERNEL,
	REMAP_NO_MEMORY
};

static enum remap_outcome prepare_remap(struct span pages, uint64_t added, int flags,
					bool *unshared)
{
	extents_cut(pages);
	if (!extents_verify(pages))
		return REMAP_NO_MEMORY;
	if (!(flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) && grow_in_place(pages, added))
		return REMAP_DONE;
	if (!(flags & MREMAP_MAYMOVE) || (added && !can_allocate(added)))
		return REMAP_NO_MEMORY;
	*unshared = true;
	return restore_for_move(pages) ? REMAP_FOR_KERNEL : REMAP_NO_MEMORY;
}

/* False for a call that only shrinks, or that the kernel will refuse before it changes anything. */
static bool grows_or_moves(struct span from, struct span to, int flags)
{
	const bool moves = flags & (MREMAP_FIXED | MREMAP_DONTUNMAP);

	if (span_empty(to) || (flags & ~(MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP)) ||
	    (moves && !(flags & MREMAP_MAYMOVE)) || !span_mapped(from))
		return false;
	if ((flags & MREMAP_FIXED) && (to.start % page_bytes() || span_overlaps(from, to)))
		return false;
	if ((flags & MREMAP_DONTUNMAP) && span_bytes(to) != span_bytes(from))
		return false;
	return moves || span_bytes(to) > span_bytes(from);
}

long disguise_mremap(uint64_t address, uint64_t old_length, uint64_t new_length, int flags,
		     uint64_t target, bool *unshared)
{
	enum remap_outcome outcome = REMAP_FOR_KERNEL;
	uint64_t mask;

	if (touches_our_pages(address, MAX(old_length, 1))) {
		const struct span from = span_of_pages(address, old_length);
		const uint64_t new_bytes = align_up(new_length, page_bytes());

		if (!old_length) /* would duplicate a shared mapping */
			return -EINVAL;
		if (grows_or_moves(from, (struct span){ target, target + new_bytes }, flags)) {
			share_lock(&mask);
			outcome = prepare_remap(from, new_bytes - MIN(new_bytes, span_bytes(from)),
						flags, unshared);
			share_unlock(&mask);
		}
	}
	if (outcome == REMAP_FOR_KERNEL)
		return span_remap((struct span){ address, address + old_length }, new_length, flags,
				  target);
	return outcome == REMAP_DONE ? (long)address : -ENOMEM;
}
