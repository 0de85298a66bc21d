/* Judges which pages can be moved without harm. In doubt, none can. */
#include "preload/memory/internal.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

#define LIVE_STACK_BELOW 8192
#define LIVE_STACK_ABOVE 2048

/* An extent takes up to three mappings, so this many keep us under a tenth of the limit. */
#define MAP_LIMIT_PER_EXTENT 32
/* Beyond this many, reading the mappings as text costs more than sharing gains. */
#define UNINDEXED_MAPPINGS_MAX 1024
#define RECOUNT_INTERVAL 256
#define MAPPINGS_TRIED_MAX 32

/* Valgrind keeps its own record of every byte, which a move would falsify. */
static bool under_valgrind(void)
{
	const char *preloaded = getenv("LD_PRELOAD");

	return preloaded && strstr(preloaded, "/vgpreload_");
}

static bool has_fewer_mappings_than(uint64_t limit)
{
	struct mapping mapping = { 0 };
	struct maps maps;

	maps_begin(&maps, MAPS_SHARED);
	for (uint64_t count = 0; count < limit; count++) {
		const int status = maps_find(&maps, mapping.span.end, &mapping);

		if (status)
			return status == -ENOENT;
	}
	return false;
}

static uint64_t count_extents_allowed(void)
{
	char text[32];

	if (under_valgrind() || !read_text("/proc/sys/vm/max_map_count", text, sizeof(text)))
		return 0;

	const uint64_t limit = strtoull(text, NULL, 10);
	const uint64_t crowded =
		maps_are_indexed() ? limit / 4 * 3 : MIN(limit / 4 * 3, UNINDEXED_MAPPINGS_MAX);

	return has_fewer_mappings_than(crowded) ? limit / MAP_LIMIT_PER_EXTENT : 0;
}

bool movable_has_room(void)
{
	static uint64_t allowed;
	static uint32_t calls;

	if (calls++ % RECOUNT_INTERVAL == 0)
		allowed = count_extents_allowed();
	return extents_count() < allowed;
}

bool is_live_stack(struct span pages)
{
	const uint64_t frame = (uintptr_t)__builtin_frame_address(0);

	return span_overlaps(pages, span_of_pages(frame - LIVE_STACK_BELOW,
						  LIVE_STACK_BELOW + LIVE_STACK_ABOVE));
}

/* madvise and mprotect cut a stack into mappings that nothing marks as a stack. */
static bool joined_to(struct span pages, uint64_t address)
{
	const struct span page = span_of_pages(address, 1);

	return span_mapped((struct span){ MIN(pages.start, page.start), MAX(pages.end, page.end) });
}

static bool may_be_stack(struct span pages)
{
	stack_t alternate;

	/* AT_RANDOM points into the first stack, which matters when we run on another. */
	return joined_to(pages, (uintptr_t)__builtin_frame_address(0)) ||
	       joined_to(pages, getauxval(AT_RANDOM)) || sigaltstack(NULL, &alternate) ||
	       span_overlaps(pages, span_of_pages((uintptr_t)alternate.ss_sp, alternate.ss_size));
}

static struct span movable_part(const struct mapping *mapping, struct span pages)
{
	const struct span none = { 0, 0 };

	pages = span_common(pages, mapping->span);
	pages.end = MIN(pages.end, pages.start + PAGE_FILE_MAPPING_BYTES);
	if (!mapping->plain || mapping->protection != (PROT_READ | PROT_WRITE) ||
	    may_be_stack(pages) ||
	    holds_thread_state(pages, (uintptr_t)pthread_self(), (uintptr_t)&errno) ||
	    span_locked(pages))
		return none;
	/* This finds guard pages before we read them. Kernels that refuse the advice have none. */
	if (span_advise(pages, MADV_POPULATE_READ) && errno != EINVAL)
		return none;
	return pages;
}

struct span movable_first(struct span pages)
{
	struct span found = { 0, 0 };
	struct mapping mapping;
	struct maps maps;

	maps_begin(&maps, MAPS_SHARED);
	for (uint32_t tried = 0; tried < MAPPINGS_TRIED_MAX && span_empty(found); tried++) {
		if (maps_find(&maps, pages.start, &mapping) || !span_overlaps(mapping.span, pages))
			break;
		found = movable_part(&mapping, pages);
		pages.start = mapping.span.end;
	}
	return found;
}
