/* Decides whether the kernel could pin a range, while touching as little of it as possible. */
#include "preload/region.h"

#include "preload/maps.h"

#include <errno.h>

/* Faulting pages in commits them, so it is kept for ranges where that beats a look-up. */
#define POPULATE_MAX_BYTES (UINT64_C(16) << 10)
#define POPULATE_MAX_BYTES_UNINDEXED (UINT64_C(1) << 20)

static int check_mappings(int fd, struct span pages, int protection)
{
	struct mapping mapping;
	struct maps maps;

	maps_begin(&maps, fd);
	for (; !span_empty(pages); pages.start = mapping.span.end) {
		if (maps_find(&maps, pages.start, &mapping) || mapping.span.start > pages.start ||
		    !(mapping.protection & protection))
			return -EFAULT;
		/* If any page lies beyond the end of its file, the last one does. */
		if (mapping.inode &&
		    !page_readable(MIN(mapping.span.end, pages.end) - page_bytes()))
			return -EFAULT;
		/* A pin for writing takes private copies, which later changes of the file miss. */
		if (mapping.inode && !mapping.shared && protection == PROT_WRITE)
			span_advise(span_common(mapping.span, pages), MADV_POPULATE_WRITE);
	}
	return 0;
}

/* For a process that has no descriptor left, or no /proc. */
static int check_without_maps(struct span pages, int populate)
{
	const struct span first = { pages.start, pages.start + page_bytes() };
	const struct span last = { pages.end - page_bytes(), pages.end };
	const bool can_populate = !sys_madvise(NULL, 0, populate);

	for (uint64_t page = pages.start; page < pages.end; page += page_bytes())
		if (!page_readable(page))
			return -EFAULT;
	if (can_populate && (span_advise(first, populate) || span_advise(last, populate)))
		return -EFAULT;
	return 0;
}

int region_check(uint64_t address, uint64_t length, bool writable)
{
	const struct span pages = span_of_pages(address, length);
	const int populate = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;

	if (span_empty(pages))
		return length ? -EFAULT : 0;
	if (span_bytes(pages) <=
	    (maps_are_indexed() ? POPULATE_MAX_BYTES : POPULATE_MAX_BYTES_UNINDEXED)) {
		if (!span_advise(pages, populate))
			return 0;
		/* Other errors also mean an old kernel, or a shortage of memory. */
		if (errno == EFAULT)
			return -EFAULT;
	}

	const int protection = writable ? PROT_WRITE : PROT_READ;

	/* Threads can share a descriptor for queries, but not for reading text. */
	if (maps_are_indexed() && !check_mappings(MAPS_SHARED, pages, protection))
		return 0;

	const int fd = sys_open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);

	if (fd < 0)
		return check_without_maps(pages, populate);

	const int status = check_mappings(fd, pages, protection);

	sys_close(fd);
	return status;
}

int region_prefetch(uint64_t address, uint64_t length, bool writable)
{
	const int populate = writable ? MADV_POPULATE_WRITE : MADV_POPULATE_READ;

	return span_advise(span_of_pages(address, length), populate)
		       ? region_check(address, length, writable)
		       : 0;
}
