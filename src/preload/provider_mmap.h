/* preload/provider_mmap.h: keeps a provider's mmap of its device coming to us, since the kernel has
 * nothing to map on our descriptor. A sanitizer's mmap calls libc's directly, and so does a memory
 * hook that rewrites the provider's table of imports, as UCX's can. */
#pragma once

#include "datapath/hca.h"
#include "preload/descriptors.h"
#include "preload/next.h"

/* When a device is opened: looks for its provider's entries for mmap. */
void provider_mmap_find(enum adapter_kind kind);
/* Before a provider maps: gets in front of a hook that has taken an entry. Costs a few loads. */
void provider_mmap_reclaim(void);

/* The library's own mmap, whatever else has that name in the program. */
INTERPOSE void *own_mmap(void *address, size_t length, int protection, int flags, int fd,
			 off_t offset);
