/* Decides whether the kernel could pin a range, while touching as little of it as possible. */
#include "preload/memory/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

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

/* Since 6.5, Linux refuses to pin shared pages for writing if their file system must learn of each
 * that gets dirty. These are the ones that have no block device. */
static const char *const writing_back[] = { " - btrfs ", " - overlay ", " - nfs",      " - fuse",
					    " - zfs ",	 " - ceph ",	" - lustre ",  " - cifs ",
					    " - smb3 ",	 " - 9p ",	" - virtiofs " };

static bool writes_back(dev_t device)
{
	FILE *mounts = major(device) ? NULL : fopen("/proc/self/mountinfo", "re");
	bool found = major(device);
	char *line = NULL, number[32];
	size_t room = 0;

	if (!mounts)
		return found;
	(void)snprintf(number, sizeof(number), " 0:%u /", minor(device));
	while (!found && getline(&line, &room, mounts) > 0)
		for (size_t i = 0; i < ARRAY_SIZE(writing_back); i++)
			found |= strstr(line, number) && strstr(line, writing_back[i]);
	free(line);
	(void)fclose(mounts);
	return found;
}

/* Takes the next shared mapping of a file from `*rest`. */
static bool next_shared(struct span *rest, struct mapping *mapping)
{
	bool found = false;
	struct maps maps;
	uint64_t mask;

	pins_lock(&mask);
	maps_begin(&maps, MAPS_SHARED);
	while (!found && !span_empty(*rest) && !maps_find(&maps, rest->start, mapping) &&
	       span_overlaps(mapping->span, *rest)) {
		rest->start = mapping->span.end;
		found = mapping->shared && mapping->inode;
	}
	pins_unlock(&mask);
	return found;
}

bool region_tracks_dirty_pages(uint64_t address, uint64_t length)
{
	/* Reading the mounts is slow, and a program's shared memory is mostly of one kind. */
	static _Atomic dev_t harmless;
	struct span rest = span_of_pages(address, length);
	struct mapping mapping;

	while (next_shared(&rest, &mapping)) {
		if (mapping.device != harmless && writes_back(mapping.device))
			return true;
		harmless = mapping.device;
	}
	return false;
}
