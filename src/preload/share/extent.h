/* preload/share/extent.h: moves stretches of the program's pages onto the page file, and back.
 *
 * The program's own mapping is not destroyed but emptied and parked at another address. It thus
 * keeps what the kernel does not tell us, such as MADV_DONTFORK, and merges with its neighbours
 * again when it returns.
 *
 * Threads: the caller serialises every call, and has blocked signals. Nothing here calls malloc,
 * since allocators call madvise. */
#pragma once

#include "preload/intervals.h"
#include "preload/maps.h"

/* Each fork copies all that is shared. */
#define EXTENT_BYTES_MAX (UINT64_C(1) << 30)

enum extent_state {
	EXTENT_SHARED,	 /* the program and its peers see the file's pages */
	EXTENT_DETACHED, /* a private mapping of the file, until it is safe to restore */
	EXTENT_RESTORED, /* the program has its own mapping back */
	EXTENT_VANISHED, /* the program unmapped or replaced it */
};

/* Extents never overlap. One that has lost its mapping stays while peers may use its offsets. */
struct extent {
	struct interval interval;
	uint64_t offset;
	uint64_t parked;
	int protection; /* as last verified */
	enum extent_state state;
	struct extent *next_free;
};

static inline bool extent_is_mapped(const struct extent *extent)
{
	return extent->state == EXTENT_SHARED || extent->state == EXTENT_DETACHED;
}

static inline uint64_t extent_offset_of(const struct extent *extent, uint64_t address)
{
	return extent->offset + (address - extent->interval.span.start);
}

static inline struct span extent_parked(const struct extent *extent)
{
	return (struct span){ extent->parked, extent->parked + span_bytes(extent->interval.span) };
}

/* This one needs no lock. */
uint32_t extents_count(void);
uint64_t extents_bytes_left(void);

/* Takes the lowest extent that overlaps `*rest`, and moves the start of `*rest` past it. */
struct extent *extents_next(struct span *rest);

/* Makes `pages` begin and end between extents. */
void extents_cut(struct span pages);

/* Compares the extents that overlap `pages` with the mappings, and cuts them until each has one
 * state and one protection. False when the mappings cannot be read. */
bool extents_verify(struct span pages);

/* Nothing else may write to `pages` meanwhile. They are as they were if this fails. */
bool extent_create(struct span pages);

/* Gives the program empty private pages in place of `pages`, which the extent backs. Regions keep
 * the file's. It changes no extent: that part has vanished when it is next verified. */
void extent_discard(const struct extent *extent, struct span pages, int protection);

/* The following take an extent that is mapped and has just been verified. */

/* Ends the sharing without losing another thread's stores. */
void extent_detach(struct extent *extent);

/* Fills the parked mapping. */
void extent_copy_to_parked(const struct extent *extent);

/* Puts the parked mapping, as it is, back in place. */
bool extent_unpark(struct extent *extent);

/* Both of those. Nothing else may write to the extent meanwhile. */
bool extent_restore(struct extent *extent);

/* Grows the program's mapping, which ends with this extent, in place. */
bool extent_append(struct extent *extent, uint64_t length);

/* Frees an extent that is not mapped, and its part of the file. */
void extent_destroy(struct extent *extent);

/* For a forked child: drops the table, and touches neither mappings nor file. */
void extents_forget(void);
