/* datapath/page_move.h: what a process tells the service when it moves pages that regions hold.
 * It first has the regions held, then moves the pages, and then says where they are. */
#pragma once

#include <stdint.h>

/* Whole pages of one region. */
struct page_move {
	uint64_t start, end; /* the addresses that were registered */
	uint64_t address;    /* where `start` is afterwards */
	uint32_t key;
	uint16_t device;
	uint16_t flags;
};

enum page_move_flag {
	PAGES_UNSHARED = 1 << 0, /* the page file no longer has them */
	PAGES_UNMAPPED = 1 << 1, /* the program no longer has them */
	PAGES_LAST = 1 << 2,	 /* of this region, which may then be used again */
};
