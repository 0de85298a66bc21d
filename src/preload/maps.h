/* preload/maps.h: reads this process's mappings, without allocating. */
#pragma once

#include "preload/span.h"

#define MAPS_SHARED (-2) /* as a descriptor: the one of preload/own_proc.h */

struct mapping {
	struct span span;
	uint64_t offset;
	uint64_t inode; /* 0 when no file backs it */
	dev_t device;
	int protection; /* PROT_* */
	bool shared;
	bool plain; /* private anonymous memory, and not the kernel's stack or vDSO */
};

/* One pass up the address space. Begin anew after changing a mapping. */
struct maps {
	int fd;
	bool as_text; /* the kernel has no PROCMAP_QUERY, so a look-up reads every lower mapping */
	struct mapping current;
	uint64_t file_offset;
	uint32_t used, filled;
	char text[1024];
};

/* `fd` is an open /proc/self/maps, which serves one pass at a time. */
void maps_begin(struct maps *maps, int fd);

/* Finds the mapping that holds `address`, or else the next above. Within a pass, `address` must
 * not fall. Returns 0, -ENOENT above the last mapping, or another -errno. */
int maps_find(struct maps *maps, uint64_t address, struct mapping *mapping);

/* Whether the kernel answers look-ups directly, as Linux does from 6.11 on. */
bool maps_are_indexed(void);
