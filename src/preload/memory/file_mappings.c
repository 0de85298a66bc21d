/* Finds the mappings that Linux refuses to pin for writing since 6.5: shared ones of a file whose
 * file system must learn of each page that gets dirty. */
#include "preload/memory/internal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>

/* Those that have no block device. tmpfs, ramfs and hugetlbfs never write pages back. */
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
