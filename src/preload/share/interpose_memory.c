/* Makes madvise and mremap treat shared pages as the private memory that they stand for.
 * libc is called without our lock, since libraries hook these calls to deregister memory. */
#include "preload/next.h"
#include "preload/share/extent.h"
#include "preload/share/lock.h"
#include "preload/share/page_store.h"

#include <errno.h>
#include <stdarg.h>

static int refuse(int error)
{
	errno = error;
	return -1;
}

/* Calls `visit`, which may be NULL, on each shared or detached stretch. False if there is none. */
static bool visit_our_pages(struct span pages, void (*visit)(uint64_t offset, uint64_t length))
{
	const int saved_errno = errno;
	struct span rest = pages;
	struct mapping mapping;
	bool found = false;
	struct maps maps;
	sigset_t mask;

	share_lock_to_read(&mask);
	page_store_begin_maps(&maps);
	for (const struct extent *extent; (extent = extents_next(&rest));) {
		struct span part = span_common(extent->interval.span, pages);

		for (; !span_empty(part) && !maps_find(&maps, part.start, &mapping);
		     part.start = mapping.span.end) {
			const struct span ours = span_common(part, mapping.span);
			const uint64_t offset = extent_offset_of(extent, ours.start);

			if (span_empty(ours) || !page_store_backs(&mapping, ours.start, offset))
				continue;
			found = true;
			if (visit)
				visit(offset, span_bytes(ours));
		}
	}
	share_unlock_after_reading(&mask);
	errno = saved_errno;
	return found;
}

static bool touches_our_pages(const void *address, size_t length)
{
	return extents_count() && (uintptr_t)address % page_bytes() == 0 &&
	       visit_our_pages(span_of_pages((uintptr_t)address, length), NULL);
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
	sigset_t mask;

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
	return error ? refuse(error) : 0;
}

static bool is_discarding(int advice)
{
	return advice == MADV_DONTNEED || advice == MADV_DONTNEED_LOCKED || advice == MADV_FREE;
}

INTERPOSE int madvise(void *address, size_t length, int advice)
{
	if (!(is_discarding(advice) || is_lasting(advice) || advice == MADV_REMOVE) ||
	    !touches_our_pages(address, length))
		return NEXT(madvise)(address, length, advice);

	const struct span pages = span_of_pages((uintptr_t)address, length);

	if (advice == MADV_REMOVE)
		return refuse(EINVAL);
	if (is_lasting(advice)) {
		const int status = advise_originals(pages, advice);

		/* A file's pages refuse this one. */
		return advice == MADV_WIPEONFORK ? status : NEXT(madvise)(address, length, advice);
	}

	/* They refuse MADV_FREE too, which allows freeing at once. */
	const int status =
		NEXT(madvise)(address, length, advice == MADV_FREE ? MADV_DONTNEED : advice);

	/* ENOMEM reports a hole, and the kernel has still done the rest. */
	if (!status || errno == ENOMEM)
		visit_our_pages(pages, page_store_discard);
	return status;
}

/* Regions keep working across growth in place, so their pages must stay shared. */
static bool grow_in_place(struct span pages, uint64_t added)
{
	const struct span last = { pages.end - page_bytes(), pages.end };
	struct extent *extent = extents_next(&(struct span){ last.start, last.end });

	if (extent && extent_is_mapped(extent))
		return extent_append(extent, added);
	return syscall(SYS_mremap, last.start, page_bytes(), page_bytes() + added, 0) != -1;
}

/* Restoring cuts the pages off from their regions, so it is not for a move that is bound to fail.
 */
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

static enum remap_outcome prepare_remap(struct span pages, uint64_t added, int flags)
{
	extents_cut(pages);
	if (!extents_verify(pages))
		return REMAP_NO_MEMORY;
	if (!(flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) && grow_in_place(pages, added))
		return REMAP_DONE;
	if (!(flags & MREMAP_MAYMOVE) || (added && !can_allocate(added)) ||
	    !restore_for_move(pages))
		return REMAP_NO_MEMORY;
	return REMAP_FOR_KERNEL;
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

INTERPOSE void *mremap(void *address, size_t old_length, size_t new_length, int flags, ...)
{
	void *target = NULL;
	sigset_t mask;

	if (flags & (MREMAP_FIXED | MREMAP_DONTUNMAP)) {
		va_list arguments;

		va_start(arguments, flags);
		target = va_arg(arguments, void *);
		va_end(arguments);
	}
	if (!touches_our_pages(address, MAX(old_length, 1)))
		return NEXT(mremap)(address, old_length, new_length, flags, target);
	if (!old_length) { /* would duplicate a shared mapping */
		errno = EINVAL;
		return MAP_FAILED;
	}

	const struct span from = span_of_pages((uintptr_t)address, old_length);
	const uint64_t new_bytes = align_up(new_length, page_bytes());
	const struct span to = { (uintptr_t)target, (uintptr_t)target + new_bytes };
	enum remap_outcome outcome = REMAP_FOR_KERNEL;

	if (grows_or_moves(from, to, flags)) {
		share_lock(&mask);
		outcome = prepare_remap(from, new_bytes - MIN(new_bytes, span_bytes(from)), flags);
		share_unlock(&mask);
	}
	if (outcome == REMAP_FOR_KERNEL)
		return NEXT(mremap)(address, old_length, new_length, flags, target);
	if (outcome == REMAP_DONE)
		return address;
	errno = ENOMEM;
	return MAP_FAILED;
}
