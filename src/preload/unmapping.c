#include "preload/unmapping.h"

#include "preload/attachment.h"
#include "preload/next.h"

#include <sys/mman.h>
#include <unistd.h>

#define WATCHED_MAX 16384

/* Entries never move or go away, so a slot is free again once its entry is not our region. */
static _Atomic(struct key_entry *) watched[WATCHED_MAX];
static _Atomic uint32_t watched_end;

static bool is_ours(const struct key_entry *entry)
{
	return entry && entry->valid_key && entry->kind == KEY_REGION &&
	       !entry->range.umem.on_demand && entry->range.umem.process == attachment.view.self;
}

void unmapping_watch(struct key_entry *entry)
{
	for (uint32_t slot = 0; slot < WATCHED_MAX; slot++) {
		struct key_entry *old = watched[slot];

		if (old != entry &&
		    (is_ours(old) || !atomic_compare_exchange_strong(&watched[slot], &old, entry)))
			continue;
		for (uint32_t end = watched_end; end <= slot;)
			if (atomic_compare_exchange_weak(&watched_end, &end, slot + 1))
				break;
		return;
	}
}

/* A region remembers one stretch, so that no byte that is still mapped is taken for unmapped. */
static void mark(struct key_entry *entry, uint64_t start, uint64_t end)
{
	if (end <= entry->range.address || start >= entry->range.address + entry->range.length)
		return;
	if (start <= entry->unmapped_end && end >= entry->unmapped_start) {
		start = MIN(start, entry->unmapped_start);
		end = MAX(end, entry->unmapped_end);
	}
	entry->unmapped_start = start;
	entry->unmapped_end = end;
}

/* It marks first: afterwards, another thread may already have registered new memory there. */
INTERPOSE int munmap(void *address, size_t length)
{
	const uint64_t start = (uintptr_t)address;
	const uint32_t end = attachment.attached ? watched_end : 0;

	for (uint32_t slot = 0; slot < end && start % (uint64_t)getpagesize() == 0; slot++) {
		struct key_entry *entry = watched[slot];

		if (length && is_ours(entry))
			mark(entry, start, start + align_up(length, (uint64_t)getpagesize()));
	}
	return NEXT(munmap)(address, length);
}
