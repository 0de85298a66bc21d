/* preload/pin/hiding.h: memory that is ours and out of the program's way: for pages that it lets go
 * of, and for our records of them. Threads: the caller serialises the use of a slab. */
#pragma once

#include "preload/span.h"

/* Each returns the hidden address of `pages`, which lie in one mapping, or 0. */

/* Moves private pages, and leaves their mapping in place but empty. */
uint64_t hide_pages(struct span pages);
/* Maps shared pages a second time. */
uint64_t hide_alias(struct span pages);
/* For pages that are lost already. */
uint64_t hide_zeros(struct span pages);
/* `protection` is that of the mapping. */
uint64_t hide_copy(struct span pages, int protection);

/* Records of one size. They are never unmapped, and a free one loses only its first word. */
struct slab {
	void *first_free;
	struct span unused;
};

/* NULL when out of memory. */
void *slab_take(struct slab *slab, size_t bytes);
void slab_give(struct slab *slab, void *record);
