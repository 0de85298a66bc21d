/* datapath/umem.h: the pages that a region was given, and where they can be reached just now. */
#pragma once

#include "datapath/view.h"

/* Pages of a region that lie together. A region's translations ascend, and leave no gap. */
struct translation {
	uint64_t start, end; /* the addresses that were registered */
	uint64_t address;    /* where `start` is now, in the umem's process */
	uint64_t shared;     /* where it also lies in that process's page file, or 0 */
};

enum umem_state {
	UMEM_IN_PLACE, /* the translations would change nothing */
	UMEM_TRANSLATED,
	UMEM_MOVING,
};

/* The service writes. It changes the translations only in UMEM_MOVING, once no worker holds the
 * region's key. A window has a copy, of which only the first three fields stay true. */
struct umem {
	uint32_t process;
	shm_ref original; /* the region's own umem */
	bool on_demand;	  /* nothing is pinned, so the pages' protection counts at each access */
	_Atomic uint8_t state;
	shm_ref table; /* the adapter's translations */
	uint32_t first, count;
};

/* Bytes of a umem that lie together. If the program has protected private pages since it
 * registered them, only its /proc/PID/mem reaches `address`. */
struct umem_run {
	uint64_t address; /* in the umem's process */
	uint64_t shared;  /* where they also lie in that process's page file, or 0 */
	uint32_t length;
};

/* Finds at most `length` bytes, from the one that was registered at `address` on. The caller holds
 * a key to the umem. False while the pages are on the move: the access is to be tried again. */
bool umem_locate(struct view *view, const struct umem *umem, uint64_t address, uint32_t length,
		 struct umem_run *run);

/* The translation that holds `address`, with its index, or NULL. `umem` is a region's own. */
struct translation *umem_search(struct view *view, const struct umem *umem, uint64_t address,
				uint32_t *index);
