#include "preload/pin/hiding.h"

#include "preload/quiet.h"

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

/* The kernel would unlock the whole mapping. */
uint64_t hide_pages(struct span pages)
{
	return span_locked(pages) ? 0 : remap(pages, span_bytes(pages), MREMAP_DONTUNMAP);
}

uint64_t hide_alias(struct span pages)
{
	return remap((struct span){ pages.start, pages.start }, span_bytes(pages), 0);
}

uint64_t hide_zeros(struct span pages)
{
	return reserve(span_bytes(pages), PROT_READ | PROT_WRITE).start;
}

uint64_t hide_copy(struct span pages, int protection)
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
